/* A run, on the daemon's side. It belongs to the guest, and this is the copy that the files show.
 */
#pragma once

#include "common/protocol.h"
#include "journal/events.h"
#include "providers/runs/phase.h"
#include "providers/sandbox/sandbox.h"

enum run_origin {
    ORIGIN_NAMED,    /* by mkdir, or by another mount, or loaded from its record */
    ORIGIN_NUMBERED, /* by ctl/run */
    ORIGIN_MAIN,     /* runs/main, the sandbox's own process, which its provider reports */
};

/* The files that describe a run before it starts. */
enum draft {
    DRAFT_CMD,
    DRAFT_ARGV,
    DRAFT_ENV,
    DRAFT_OPTIONS,
    DRAFTS
};

/* What the journals say of a run, once each. */
enum announcement {
    ANNOUNCE_START,
    ANNOUNCE_END,
    ANNOUNCEMENTS
};

/* What runs take of the host, in bytes. */
struct footprint {
    uint64_t disk, memory;
};

struct run {
    struct sandbox *sandbox;
    char *id;
    unsigned references;
    bool is_listed; /* an open file keeps a run that has left the listing */
    enum run_origin origin;
    enum run_phase phase; /* only run_advance and run_resume change it */
    uint64_t token;       /* tells it from other runs that have had its name */
    uint64_t order;       /* of its start among the sandbox's; 0 until then */

    struct buf draft[DRAFTS]; /* DRAFT_ENV only until the guest has it */
    struct buf env_names;     /* a line each */
    uint32_t flags;           /* of enum run_flag, once it is started */
    char *shell;              /* the one that it runs in */
    uint64_t output_limit;
    struct starting *starting; /* while a start is under way */

    int64_t made_at, started_at;
    uint32_t pid;
    struct run_usage {
        int64_t measured_at;
        uint64_t user_us, system_us, memory;
        bool is_asked_for;
    } usage;
    struct follower *follower;
    unsigned readers;                   /* open `follow` files */
    struct transient_output *transient; /* see transient.h */

    struct run_end end;            /* once its phase knows it; owns its reason */
    int64_t ended_here_at;         /* by the host's clock */
    uint64_t size_at_end[STREAMS]; /* what follows is from processes left behind */
    uint64_t missing_output; /* bytes that were pruned in the sandbox before they were fetched */
    struct timer end_retry;  /* runs while the state directory refuses its end */

    unsigned unannounced[ANNOUNCEMENTS]; /* the journal_files that have yet to take each */
    struct event_log events;
    struct timer resave;
    uint64_t output_size, record_size;
    struct footprint footprint; /* as last weighed */

    char *last_error;
    int64_t error_at;
    struct op *watchers; /* finished at every change: output, start, end, removal */
    struct run *prev_live, *next_live;
    UT_hash_handle hh;
};

static inline bool run_is_main(const struct run *run)
{
    return run->origin == ORIGIN_MAIN;
}

/* Its `exit` has appeared, and will never change. */
static inline bool run_has_ended(const struct run *run)
{
    return phase_shows_exit(run->phase);
}

/* It has had a process. The provider does not say when runs/main began. */
static inline bool run_has_started(const struct run *run)
{
    return run->started_at || (run_is_main(run) && run->phase != RUN_SUBMITTED);
}

/* Lists a new run, with empty journal files. The listing owns the first reference. */
struct run *run_add(struct sandbox *sandbox, const char *id, struct error *err);
struct run *run_find(struct sandbox *sandbox, const char *id);
struct run *run_ref(struct run *run);
void run_unref(struct run *run);
/* Takes it out of the listing, in memory alone. */
void run_unlist(struct run *run);

/* Moves it to its next phase, and says whether the trigger led to one. */
bool run_advance(struct run *run, enum run_trigger trigger);
/* Puts a run that has just been added in the phase that its record gives. */
void run_resume(struct run *run, enum run_phase phase);

/* Wakes its watchers. */
void run_changed(struct run *run);
/* Puts the sentence in its `error` file, and in those above it. */
void run_set_error(struct run *run, const struct error *err);
/* Writes an event, in a step of its own. Takes the reference to `details`. */
void run_event(struct run *run, const char *type, json_t *details);
