/*
 * Persistent shells. A shell has one keeper, and takes its runs one at a time over a socket. Each
 * run has pipes of its own, and owns the processes that it starts.
 */
#pragma once

#include "providers/guest/runs/run.h"

/* Holds a script's status for a moment; see errexit.c. */
#define STATUS_VARIABLE "_sbxfs_status"

struct guest_shell {
    char *name;
    char *program;         /* such as "bash" */
    uint64_t order;        /* of its first run */
    struct keeper *keeper; /* NULL once every process is gone */
    pid_t pid;             /* 0 until it has started */
    bool is_dead;
    bool is_replaced;  /* a later shell has its name */
    bool is_resumable; /* it was killed only to end a run, so the next one carries on from it */

    struct guest_run *queue;
    struct guest_run *members; /* those that have started and are not gone, the latest last */
    struct guest_run *current;
    struct guest_process at_start; /* of the current run */
    char *directory;
    struct buf exports; /* a list of NAME=VALUE */

    struct guest_watch socket;
    struct buf to_say, heard;
    uint64_t nonce;
    int status; /* of the current run as the shell reported it, or -1 */

    int kill_signal, sent_signal;
    bool is_keeper_killing;
    struct guest_timer review, grace;
    unsigned rounds;
    struct claim *claims;
    struct guest_shell *prev, *next;
};

/* shells.c. Queues the run in its shell, which is started if it is new or dead. */
int shell_submit(struct guest_run *run, struct error *err);
/* The directory and exports that its last run left; valid until the loop's next event. */
int shell_inheritance(const char *name, const char **directory, struct span *exports,
                      struct error *err);
/* For these two, no name means every shell. Later shells of that name are not counted. */
void shell_kill(const char *name, uint64_t grace_ms);
bool shell_has_processes(const char *name, uint64_t last_order);
/* Adds an INDEX_SHELL for each. */
void put_shells(struct buf *out);
void shell_announce(const struct guest_shell *shell);
/* Frees it, if it has no process and no name any more. */
void shell_release(struct guest_shell *shell);

/* shell.c: the life of one. */
int shell_start(struct guest_shell *shell, const struct guest_run *first, struct error *err);
void shell_enqueue(struct guest_shell *shell, struct guest_run *run);
/* Looks at it again soon: some process may have ended, or is to be ended. */
void shell_review(struct guest_shell *shell);

/* dialogue.c. Adds to shell->to_say the command that carries out the run. */
int dialogue_ask(struct guest_shell *shell, struct guest_run *run, struct error *err);
/* 1 once shell->heard has the whole answer, which sets the status, directory and exports. */
int dialogue_answer(struct guest_shell *shell, struct error *err);

/* errexit.c: what to put after the script, so that `set -e` acts as it does at a prompt; or "". */
const char *errexit_guard(struct span script);

/* process_owners.c: which of the shell's processes are whose. Sets `processes` in each member. */
void process_owners_update(struct guest_shell *shell);
/* Whether every process that was counted still lives, so that no member can be gone. */
bool process_owners_are_current(const struct guest_shell *shell);
void process_owners_forget(struct guest_shell *shell);
/* The processes of a member. */
struct process_tree process_tree_of_run(struct guest_run *run);
