/*
 * A run, inside the sandbox. A runner gives it processes and tells run.c what becomes of them;
 * run.c alone decides what the spool says.
 */
#pragma once

#include "providers/guest/runs/keeper.h"
#include "providers/guest/runs/process_tree.h"
#include "providers/guest/runs/spool.h"

/* Of the file in GUEST_RUNS that holds a long script. */
#define SCRIPT_PREFIX "script-"

/* What is kept of every run until it is removed. */
struct index_item {
    char *id;
    uint64_t token, order;
    struct spool *spool;
    struct guest_run *run; /* NULL once its spool is done */
    UT_hash_handle hh;
};

struct guest_run;

struct runner {
    /* Sends run->kill_signal to all its processes. Never finishes the run before it returns. */
    void (*kill)(struct guest_run *run);
    /* Whether any process got it. */
    bool (*signal)(struct guest_run *run, int number);
    struct tree_usage (*measure)(struct guest_run *run);
};

struct output {
    struct guest_watch pipe;
    struct guest_run *run;
    struct guest_timer pause;
    bool is_widened;
};

struct guest_run {
    struct index_item *entry;
    struct run_spec spec; /* points into `request` */
    struct buf request;
    struct channel *starter; /* waits to hear that it has started */
    char *script_path;       /* of a script that is too long for an argument */

    const struct runner *runner;
    struct keeper *keeper;     /* if it is on its own */
    struct guest_shell *shell; /* if it is in one */
    pid_t pid;                 /* 0 until it has started */
    uint64_t oom_kills;        /* at its start */

    int stdio[3]; /* the processes' ends, until they have their own */
    struct output output[STREAMS];
    struct guest_watch input;
    struct parcel *parcels; /* input that waits */
    bool is_input_ended, is_mid_line;

    int kill_signal; /* 0, then perhaps SIGTERM, then SIGKILL */
    enum outcome kill_outcome;
    struct guest_timer timeout, grace;
    char *kill_reason, *failure, *loss;
    struct demise demise;
    bool has_exited, has_end;

    struct guest_run *prev, *next;

    /* Its shell's. */
    struct guest_run *shell_prev, *shell_next;
    uint32_t processes;
    bool was_asked;
};

/* Those whose spools are not done, in order. */
extern struct guest_run *live_runs;

static inline bool run_has_terminal(const struct guest_run *run)
{
    return run->spec.rows && run->spec.columns;
}

/* roster.c */
struct index_item *roster_find(const char *id);
struct index_item *roster_add(const char *id, uint64_t token);
/* The order of the latest run. */
uint64_t roster_last(void);
/* Sends index_entry messages to everyone who follows the index. */
void roster_announce(struct span messages);

/* run.c. `request` is a well-formed run_spec; `starter` is answered. */
void run_begin(struct index_item *entry, struct span request, struct channel *starter);
/* Makes `script` a text that a shell can be handed: the run's script, or a command to read it. */
int run_script(struct guest_run *run, struct buf *script, struct error *err);
/* The first cause is the one that is told. With no grace it is SIGKILL at once. */
void run_kill(struct guest_run *run, enum outcome outcome, const char *reason, uint64_t grace_ms);
/* Its journal cannot be whole: it is killed, and ends as failed. */
void run_fail(struct guest_run *run, const char *format, ...) printf_like(2, 3);

/* For runners. */
void run_queued(struct guest_run *run);
void run_started(struct guest_run *run, pid_t pid);
void run_not_started(struct guest_run *run, const struct error *err);
void run_exited(struct guest_run *run, const struct demise *demise);
void run_lost(struct guest_run *run, const char *why);
/* It has no process, and will have none. Frees it. */
void run_gone(struct guest_run *run);

/* solo.c: the runner of a run that has a keeper to itself. */
int solo_start(struct guest_run *run, struct error *err);

/* streams.c: the pipes, or the terminal. */
int streams_open(struct guest_run *run, struct error *err);
/* The processes have their own ends now. */
void streams_hand_over(struct guest_run *run);
void streams_listen(struct guest_run *run);
/* Spools all that has been written until now. */
void streams_drain(struct guest_run *run);
void streams_close(struct guest_run *run);
int streams_resize(struct guest_run *run, uint32_t rows, uint32_t columns);

/* input.c. These two answer the channel. */
void input_add(struct guest_run *run, struct channel *channel, struct span bytes);
void input_end(struct guest_run *run, struct channel *channel);
/* Takes the descriptor that standard input is written to. */
void input_open(struct guest_run *run, int fd);
void input_close(struct guest_run *run);

/* kill.c */
void kills_review(void);
bool is_shutting_down(void);

/* memory.c: how often the kernel has killed for want of memory. */
uint64_t count_oom_kills(void);
/* What to say of a process that has ended badly since that count, or NULL. */
const char *out_of_memory_reason(uint64_t earlier_count, bool was_sigkill);
