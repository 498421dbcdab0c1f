/* Runs, on the daemon's side. They belong to the guest; this is their mirror. */
#pragma once

#include "journal/capture.h"
#include "providers/sandbox/journal.h"

#define COMMAND_MAX MIB
#define TTY_MAX 10000 /* rows, or columns */
#define OUTPUT_LIMIT (4 * GIB)

/* In one sandbox. */
#define RUNS_MAX 100000
#define LIVE_RUNS_MAX 4096 /* that this mount starts */
#define COMMANDS_MAX (128 * MIB)

enum run_phase {
    RUN_NEW,       /* made by mkdir, and being filled in */
    RUN_ADMITTED,  /* numbered, with its script still being written */
    RUN_SUBMITTED, /* the guest has been asked, or is about to be */
    RUN_RUNNING,
    RUN_ENDED, /* `exit` has appeared */
};

enum draft {
    DRAFT_CMD,
    DRAFT_ARGV,
    DRAFT_ENV,
    DRAFT_OPTIONS,
    DRAFTS
};

/* Of the host's, in bytes. */
struct share {
    uint64_t disk, memory;
};

struct run {
    struct sandbox *sandbox;
    char *id;
    unsigned references;
    uint64_t token;
    uint64_t order; /* of its start among the sandbox's; 0 until then */
    enum run_phase phase;
    bool is_done;                 /* it has ended, every process is gone and its journal is whole */
    bool is_settling, is_settled; /* the workspace shows its changes, so its end may appear */
    bool is_over;                 /* nothing more will come from the guest */
    bool is_listed, is_main, is_numbered;

    struct buf draft[DRAFTS]; /* DRAFT_ENV only until the guest has it */
    struct buf env_names;     /* a line each */
    bool is_env_lost;         /* its values were written before the last mount */
    bool is_doomed;
    char *shell; /* the one that it runs in */
    struct starting *starting;
    uint64_t output_limit;
    uint64_t output_size, record_size;
    struct share share; /* as last weighed */

    int64_t started_at, ended_here_at;
    uint32_t pid;
    struct run_end end;            /* outcome 0 until it is known; owns its reason */
    uint64_t size_at_end[STREAMS]; /* what follows is from processes left behind */
    char *last_error;
    struct usage {
        int64_t measured_at;
        uint64_t user_us, system_us, memory;
    } usage;
    bool is_measuring;

    struct follower *follower;
    struct event_log events;
    struct timer resave;
    struct op *watchers; /* finished at every change: output, start, end, removal */
    UT_hash_handle hh;
};

struct shell {
    char *name, *cwd;
    enum shell_status status;
    struct buf env_names; /* a line each */
    UT_hash_handle hh;
};

struct roster {
    struct run *runs, *last;
    struct shell *shells;
    size_t unfinished; /* admitted, and not done; never counts runs/main */
    size_t restores;   /* under way; no run may start meanwhile */
    uint64_t last_order, last_number;
    uint64_t progress; /* grows with every record from the guest */

    struct share listed;
    uint64_t archives, archived_bytes; /* journals that were moved to ID~N */
    size_t gathering;                  /* bytes of records that have begun to come */
    size_t removals;                   /* that the guest has yet to confirm */

    struct channel *index;
    struct buf partial;
    size_t owed; /* credit */
    struct soon repay;
    bool is_current, is_attaching;
    struct op *awaiting_index;
    struct timer second_look; /* runs were passed over, until there is room for them */
    bool is_behind;           /* only since too many others are being fetched */
};

/* run.c */

struct run *run_add(struct sandbox *sandbox, const char *id, struct error *err);
struct run *run_find(struct sandbox *sandbox, const char *id);
struct run *run_ref(struct run *run);
void run_unref(struct run *run);
void run_enter(struct run *run, enum run_phase phase);
void run_mark_done(struct run *run);
void run_changed(struct run *run);
void run_set_error(struct run *run, const struct error *err);
/* A step of its own. Takes the reference to `details`. */
void run_event(struct run *run, const char *type, json_t *details);
void run_unlist(struct run *run);
/* Asks what a running one has used so far, for the next look at its `info`. Opens no link. */
void run_measure(struct run *run);

extern const char *const outcome_names[OUTCOME_LOST + 1];
const char *run_status(const struct run *run);
json_t *run_exit_json(const struct run *run);
/* The line in `exit`, without its newline; nothing until the end. */
void run_render_exit(const struct run *run, struct buf *out);
json_t *run_info(const struct run *run);
/* Its script, or its arguments quoted, for people. */
void run_describe(const struct run *run, struct buf *out);

/* record.c */

/* The caller frees it. */
char *run_record_path(const struct run *run, const char *suffix);
/* Commits the current step with the run's record in it. If that fails it is saved again later. */
int run_commit(struct run *run, struct error *err);
void run_keep(struct run *run);
void run_drop_record(struct run *run);
void roster_load(struct sandbox *sandbox);

/* quota.c */

/* After a change to its sizes, its drafts or its being listed. */
void run_weigh(struct run *run);
/* The bytes in stdout and stderr of a run's journal. */
uint64_t stored_output(const struct sandbox *sandbox, const char *run);
void roster_find_archives(struct sandbox *sandbox, struct words *names);
void roster_weigh_archive(struct sandbox *sandbox, const char *name);
/* Afresh, from the disk. */
void roster_weigh_archives(struct sandbox *sandbox);
/* EDQUOT unless it can keep another command, or another run. */
int roster_check_commands(struct sandbox *sandbox, struct error *err);
int roster_check_room(struct sandbox *sandbox, struct error *err);

/* remove.c */

/*
 * Removes one that is new or done, here and now. `op` hears when the sandbox's copy has gone too,
 * if the link is up; otherwise that goes at the next link.
 */
int run_remove(struct run *run, struct op *op, struct error *err);
/* If a run of that name was removed here and the guest may still have it: tells it, and says so. */
bool run_settle_removal(struct sandbox *sandbox, const char *id, const uint64_t *token);

/* draft.c */

/* Puts `bytes` at `offset` of a run that is new; what is wrong is refused, and changes nothing. */
int draft_write(struct run *run, enum draft which, uint64_t offset, struct span bytes,
                struct error *err);
int draft_truncate(struct run *run, enum draft which, uint64_t size, struct error *err);
/* The spec that the drafts make, packed. */
int draft_pack(struct run *run, struct buf *out, struct error *err);
/* The drafts of a run that was started elsewhere. */
void draft_adopt(struct run *run, const struct run_spec *spec);

/* start.c */

struct run *run_make(struct sandbox *sandbox, const char *id, struct error *err);
/* Admits the next numbered run. `admitted` gets it with a reference, or NULL and why not. */
typedef void admitted_fn(void *context, struct run *run, const struct error *err);
void run_admit(struct sandbox *sandbox, admitted_fn *admitted, void *context);
void run_start(struct run *run, struct op *op);
/* Makes one that has not reached the guest go there now, to be killed before it runs anything. */
void run_doom(struct run *run);
bool run_is_unsent(const struct run *run);

/* follow.c and ending.c */

/* Mirrors its spool, or the provider's log for runs/main, unless that is under way or done. */
void run_follow(struct run *run);
void run_unfollow(struct run *run);
bool run_is_followed(const struct run *run);
/* Ends it with a verdict of this side's, unless the guest's has come already. */
void run_abandon(struct run *run, enum outcome outcome, const char *reason);
/* Finishes `op` once its files show what is known of it: no start is in flight, say. */
void run_await_facts(struct run *run, struct op *op);

/* kill.c */

/* A grace of 0 is SIGKILL at once. Each finishes when `exit` is readable and no process is left. */
void run_kill(struct run *run, uint64_t grace_ms, struct op *op);
void roster_kill(struct sandbox *sandbox, uint64_t grace_ms, struct op *op);
void shell_kill(struct sandbox *sandbox, const char *shell, uint64_t grace_ms, struct op *op);
/* As roster_kill, but it spares runs/main. */
void roster_drain(struct sandbox *sandbox, uint64_t grace_ms, struct op *op);
void run_signal(struct run *run, int signal, struct op *op);
/* Calls a service whose arguments are the run's id and then `more`. */
void run_call(struct run *run, const char *service, struct span more, struct op *op);

/* roster.c */

struct roster *roster_of(struct sandbox *sandbox);
/* Whether a run has processes or is about to, as far as is known. */
bool sandbox_has_live_runs(const struct sandbox *sandbox);
/* For a new session: opens the index, and follows every unfinished run. */
void roster_attach(struct sandbox *sandbox);
/* Finishes `op` once every run that the guest has is known here. */
void roster_sync(struct sandbox *sandbox, struct op *op);
/* The sandbox has stopped or gone, and its runs with it. */
void roster_lose(struct sandbox *sandbox);
void roster_close(struct sandbox *sandbox);
struct shell *shell_find(struct sandbox *sandbox, const char *name);
/* runs/main, brought up to date with the provider's word, or NULL if there is none. */
struct run *roster_main(struct sandbox *sandbox);
