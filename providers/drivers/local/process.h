/* Host processes, known by more than their number, which the kernel recycles. */
#pragma once

#include "providers/drivers/local/box.h"

struct host_process {
    pid_t pid;
    uint64_t started; /* in clock ticks since the boot */
};

struct process_status {
    struct host_process process;
    pid_t parent;
    char state; /* as ps(1) shows it */
    bool is_exiting;
};

int open_pidfd(pid_t pid);
int signal_pidfd(int pidfd, int signal);
/* 128+N for signal N. */
int exit_status(int wait_status);

/* False if there is no such process or thread. */
bool process_look(pid_t pid, struct process_status *status);
/* Whether it is there and has not begun to exit. */
bool process_is_alive(struct host_process process);
/* A pidfd for exactly that process; or -1, with ESRCH if it is gone. */
int process_open(struct host_process process);
/* SIGTERM, unless `grace_ms` is 0, then SIGKILL. Returns once it is gone. */
int process_end(struct host_process process, int grace_ms, struct error *err);
/* The next number in a directory of /proc, or 0. */
pid_t next_pid(DIR *dir);

/* A line that differs after each restart of the machine. */
const char *boot_id(void);

int process_save(const struct box *box, const char *file, pid_t pid, struct error *err);
/* Fails with ENOENT if none was saved, with ESTALE if that was before this boot, and with EXDEV if
 * the box is a copy of the one whose process it is. */
int process_load(const struct box *box, const char *file, struct host_process *process);
/* Ends the processes that were started for the box but never saved. */
int end_unsaved_processes(const struct box *box, struct error *err);

#define NO_MORE_PROCESSES                                                                          \
    "no more processes are allowed: end some, or raise ulimit -u, the cgroup's pids.max "          \
    "(systemd's TasksMax) or the sysctl kernel.pid_max"

/* Says why, from errno, a process could not be started. Gives -1. */
int explain_fork(struct error *err);

/* In a new child whose output goes to the box's log: replaces the process, or fails. */
typedef int become_fn(const struct box *box, void *context, struct error *err);
/* Gives the child's pid once it has become the program. */
pid_t spawn(const struct box *box, become_fn *become, void *context, struct error *err);
/* Spawns it and waits. Unless it succeeds, the error quotes the end of the log. */
int run_to_end(const struct box *box, become_fn *become, void *context, struct error *err);
/* Lets a program inherit `fd`, and gives its number as a word that lasts until the next call. */
const char *pass_fd(int fd);
