/*
 * After `exec > >(tee log)`, a run's last lines are still in a filter when its first process ends.
 * The run's end waits for such a process, but must not wait for a server that was left behind.
 *
 * They differ in their input. A filter reads a pipe that the run made, and while it owes output it
 * is either running, or has input that it has not read. Anything else is never waited for.
 */
#include "common/file.h"
#include "providers/guest/runs/run.h"

#include <poll.h>

enum {
    WORKING_MAX_MS = 2000,
    /* One that sleeps although its input has ended may as well be a server fed a here-document. */
    SLEEPING_MAX_MS = 300,
    PAUSE_MAX_MS = 20,
    DESCRIPTORS_MAX = 32,
};

struct filter_search {
    const struct guest_run *run;
    uint64_t patience_ms; /* the most that any process deserves */
};

/*
 * What poll says of a process's descriptor, if that reads a pipe of the run's making, or else -1.
 * A named pipe is left alone, since to open it would wake a writer that waits for a reader.
 */
static int poll_input_pipe(const struct guest_run *run, int descriptors, const char *number)
{
    char target[40] = { 0 };
    struct stat link;
    if (readlinkat(descriptors, number, target, sizeof target - 1) < 0)
        return -1;
    const char *inode = after_prefix(target, "pipe:[");
    if (!inode || strtoull(inode, NULL, 10) == run->input_inode ||
        fstatat(descriptors, number, &link, AT_SYMLINK_NOFOLLOW) < 0 || !(link.st_mode & S_IRUSR))
        return -1;
    cleanup_close int fd = openat(descriptors, number, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct pollfd input = { fd, POLLIN };
    return fd < 0 || poll(&input, 1, 0) < 0 ? -1 : input.revents;
}

/* A filter that was forked a moment ago has yet to make its pipe its standard input. */
static bool has_unread_pipe(const struct guest_run *run, DIR *descriptors)
{
    int seen = 0;
    for (struct dirent *entry; seen++ < DESCRIPTORS_MAX && (entry = next_entry(descriptors));) {
        int events = poll_input_pipe(run, dirfd(descriptors), entry->d_name);
        if (events > 0 && (events & POLLIN))
            return true;
    }
    return false;
}

static void examine(void *context, const struct guest_process *process)
{
    struct filter_search *search = context;
    cleanup_free char *path = xasprintf("/proc/%d/fd", process->pid);
    cleanup_dir DIR *descriptors = open_dir(AT_FDCWD, path);
    if (!descriptors)
        return;
    int input = poll_input_pipe(search->run, dirfd(descriptors), "0");
    if (input < 0 ? process->is_working && has_unread_pipe(search->run, descriptors)
                  : process->is_working || (input & POLLIN))
        search->patience_ms = WORKING_MAX_MS;
    else if (input > 0 && (input & POLLHUP))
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
