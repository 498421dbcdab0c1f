/*
 * After `exec > >(tee log)`, a run's last lines are still in a filter when its first process ends.
 * The run's end waits for such a process, but must not wait for a server that was left behind.
 *
 * They differ in their input. A filter reads a pipe that the run made, and while it owes output it
 * is either running, or has input that it has not read. Anything else is never waited for.
 */
#include "providers/guest/runs/run.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

enum {
    WORKING_MAX_MS = 2000,
    /* One that sleeps although its input has ended may as well be a server fed a here-document. */
    SLEEPING_MAX_MS = 300,
    PAUSE_MAX_MS = 20,
};

struct filter_search {
    const struct guest_run *run;
    uint64_t patience_ms; /* the most that any process deserves */
};

/* A named pipe is left alone, since to open it would wake a writer that waits for a reader. */
static int open_input_pipe(const struct guest_run *run, pid_t pid)
{
    char path[40], target[40] = { 0 };
    snprintf(path, sizeof path, "/proc/%d/fd/0", pid);
    if (readlink(path, target, sizeof target - 1) < 0)
        return -1;
    const char *inode = after_prefix(target, "pipe:[");
    if (!inode || strtoull(inode, NULL, 10) == run->input_inode)
        return -1;
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static void examine(void *context, const struct guest_process *process)
{
    struct filter_search *search = context;
    cleanup_close int fd = open_input_pipe(search->run, process->pid);
    struct pollfd input = { fd, POLLIN };
    if (fd < 0 || poll(&input, 1, 0) < 0)
        return;
    if (process->is_working || (input.revents & POLLIN))
        search->patience_ms = WORKING_MAX_MS;
    else if (input.revents & POLLHUP)
        search->patience_ms = MAX(search->patience_ms, SLEEPING_MAX_MS);
}

static bool is_worth_waiting(struct guest_run *run, uint64_t waited_ms)
{
    struct filter_search search = { run };
    struct process_tree tree = run->runner->processes(run);
    run->first_exit.processes_left = (uint32_t)process_tree_visit(&tree, examine, &search);
    return waited_ms < search.patience_ms && streams_have_writers(run);
}

static void look_again(struct guest_timer *timer)
{
    struct guest_run *run = container_of(timer, struct guest_run, filter_wait);
    uint64_t waited_ms = monotonic_ms() - run->exited_at;
    /* A search takes time, in which work can pass to a filter that was already seen to be idle. */
    int idle_searches = 0;
    while (idle_searches < 2 && !is_worth_waiting(run, waited_ms))
        idle_searches++;
    if (idle_searches == 2)
        run_output_complete(run);
    else
        timer_start(timer, MIN(1 + waited_ms / 2, PAUSE_MAX_MS), look_again);
}

void filters_await(struct guest_run *run)
{
    run->exited_at = monotonic_ms();
    look_again(&run->filter_wait);
}
