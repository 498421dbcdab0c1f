/*
 * Processes, as /proc shows them. Nothing here forks or allocates, so it works in a sandbox that
 * has run out of both, and nothing needs group kills, pidfds or a list of children.
 */
#pragma once

#include "common/base.h"

struct guest_process {
    pid_t pid, parent, group, session;
    uint64_t born;               /* clock ticks since boot; 0 where the kernel does not say */
    uint64_t user_us, system_us; /* with the children that it has waited for */
    uint64_t resident_bytes;
    bool is_dead;
    bool is_working; /* it is running, or waits only for a processor or a disk */
};

bool read_process(pid_t pid, struct guest_process *process);
/* The time now, as `born` counts it. */
uint64_t ticks_since_boot(void);
/* Stops when `visit` gives false. Takes in the processes that are born meanwhile. */
void each_pid(bool (*visit)(pid_t pid, void *context), void *context);

/* The descendants of `root`, or some of them. */
struct process_tree {
    pid_t root;
    pid_t inner; /* a child of the root whose own children count as ancestors too, or 0 */
    /* `ancestor` is the root's child that `process` descends from, or is. NULL includes them all.
     */
    bool (*includes)(void *context, const struct guest_process *process,
                     const struct guest_process *ancestor);
    void *context;
};

struct tree_usage {
    uint64_t user_us, system_us, resident_bytes;
    uint32_t processes;
};

/* Of its living members, now. */
struct tree_usage process_tree_usage(const struct process_tree *tree);
/* Each gives the number of living members. Signal 0 only counts them. */
size_t process_tree_signal(const struct process_tree *tree, int number);
size_t process_tree_visit(const struct process_tree *tree,
                          void (*visit)(void *context, const struct guest_process *process),
                          void *context);
/* Signals them with all of them held still, so that none forks, or acts on the death of another. */
size_t process_tree_signal_at_once(const struct process_tree *tree, int number);

/* How long to wait before looking again at a tree that has been killed `rounds` times. */
static inline int kill_pause_ms(unsigned rounds)
{
    return rounds < 32 ? 1 : rounds < 128 ? 10 : 250;
}
