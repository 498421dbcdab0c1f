/*
 * A run, inside the sandbox. A runner gives it processes and tells run.c what becomes of them;
 * run.c alone decides what the spool says.
 */
#pragma once

#include "common/interpreter_line.h"
#include "providers/guest/runs/awake.h"
#include "providers/guest/runs/keeper.h"
#include "providers/guest/runs/limits.h"
#include "providers/guest/runs/process_tree.h"
#include "providers/guest/runs/spool.h"
#include "providers/guest/runs/turn.h"

/* Of the file in GUEST_RUNS that holds a long script, or one with a "#!" line. */
#define SCRIPT_PREFIX "script-"

/* What is kept of every run until it is removed. */
struct index_item {
    char *id;
    uint64_t token, order;
    uint32_t flags; /* those of its run_spec */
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
    struct process_tree (*processes)(struct guest_run *run);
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
    char *script_path;       /* if its script had to go in a file */

    struct run_turn turn;
    const struct runner *runner;
    struct keeper *keeper;     /* if it is on its own */
    struct guest_shell *shell; /* if it is in one */
    pid_t pid;                 /* 0 until it has started */
    struct limit_counts limits_at_start;
    uint64_t peak_together; /* see peaks.c */

    int stdio[3]; /* the processes' ends, until they have their own */
    struct output output[STREAMS];
    struct guest_watch input;
    uint64_t input_inode; /* of the pipe that it is given as standard input */
    struct input_piece *pending_input;
    bool is_input_ended, is_mid_line;

    int kill_signal; /* 0, then perhaps SIGTERM, then SIGKILL */
    enum outcome kill_outcome;
    struct awake_timer timeout;
    struct guest_timer grace, filter_wait;
    char *kill_reason, *failure, *loss;
    struct process_exit first_exit;
    uint64_t exited_at;
    bool has_exited, died_of_kill, has_end;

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
struct index_item *roster_add(const struct run_spec *spec);
/* The order of the latest run. */
uint64_t roster_last(void);
/* Sends index_entry messages to everyone who follows the index. */
void roster_announce(struct span messages);

/* run.c. `request` is a well-formed run_spec; `starter` is answered. */
void run_begin(struct index_item *entry, struct span request, struct channel *starter);
/* The first cause is the one that is told. With no grace it is SIGKILL at once. */
void run_kill(struct guest_run *run, enum outcome outcome, const char *reason, uint64_t grace_ms);
/* Its journal cannot be whole: it is killed, and ends as failed. */
void run_fail(struct guest_run *run, const char *format, ...) printf_like(2, 3);
/* The caller of a transient run has gone, so its first process is treated as by a closed terminal.
 */
void run_hang_up(struct guest_run *run);

/* For runners. */
void run_queued(struct guest_run *run);
void run_started(struct guest_run *run, pid_t pid);
void run_not_started(struct guest_run *run, const struct error *err);
void run_exited(struct guest_run *run, const struct process_exit *ended);
void run_lost(struct guest_run *run, const char *why);
/* It has no process, and will have none. Frees it. */
void run_gone(struct guest_run *run);

/* filters.c: waits for what still owes a run output, and then calls run_output_complete. */
void filters_await(struct guest_run *run);
void run_output_complete(struct guest_run *run);

/* peaks.c: samples the memory of the runs, for as long as any is running. */
void peaks_note_start(void);

/* script.c. Adds a text for a shell: the script and `ending`, or a command that reads them. */
int script_for_shell(struct guest_run *run, const char *ending, struct buf *script,
                     struct error *err);
/* Adds to the list `argv` the command that the script's "#!" line stands for. */
int script_for_interpreter(struct guest_run *run, const struct interpreter_line *line,
                           struct buf *argv, struct error *err);

/* solo.c: the runner of a run that has a keeper to itself. */
int solo_start(struct guest_run *run, struct error *err);

/* streams.c: the pipes, or the terminal. */
int streams_open(struct guest_run *run, struct error *err);
/* The processes have their own ends now. */
void streams_hand_over(struct guest_run *run);
void streams_listen(struct guest_run *run);
/* Spools all that has been written until now. */
void streams_drain(struct guest_run *run);
/* Whether any process could still write to them. */
bool streams_have_writers(const struct guest_run *run);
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
