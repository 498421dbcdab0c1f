/* The keeper process. Once its run has started it neither forks nor allocates. */
#include "common/file.h"
#include "providers/guest/runs/keeper.h"
#include "providers/guest/runs/process_tree.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* The supervisor searches for the processes of all killed runs at once; see keeper.c. */
enum {
    OWN_SEARCH_AFTER_MS = 2000
};

struct kept_run {
    int supervisor; /* -1 once it has died */
    int deaths;
    struct process_tree tree;
    pid_t first; /* 0 once it is reaped */
    int order;   /* the last signal that was ordered */
    bool has_asked;
    uint64_t search_at; /* when, after SIGKILL, the keeper stops leaving that to the supervisor */
};

static void tell(const struct kept_run *kept, const struct keeper_report *report)
{
    send(kept->supervisor, report, sizeof *report, MSG_NOSIGNAL);
}

/*
 * The keeper blocks every signal, and leaves the supervisor's process group, so that it outlives
 * its run.
 */
static int become_keeper(struct kept_run *kept, struct error *err)
{
    sigset_t set;
    sigfillset(&set);
    sigprocmask(SIG_SETMASK, &set, NULL);
    setpgid(0, 0);
    prctl(PR_SET_NAME, "sbxfs-keeper");
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    kept->deaths = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (kept->deaths < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return error_errno(err, "cannot watch over the run's processes");
    return 0;
}

/* The pipe closes at the exec, or carries the reason why there was none. */
static int start_first(struct kept_run *kept, const struct launch *launch, struct error *err)
{
    int ends[2];
    if (launch_limit_processes(err) < 0)
        return -1;
    if (pipe2(ends, O_CLOEXEC) < 0 || (kept->first = fork()) < 0)
        return error_errno(err, "cannot start a process");
    if (kept->first == 0) {
        launch_become(launch, err);
        _exit(write_all(ends[1], (struct span){ (const char *)err, sizeof *err }) < 0);
    }
    close(ends[1]);
    bool has_failed = read(ends[0], err, sizeof *err) > 0;
    close_others((int[]){ kept->supervisor, kept->deaths }, 2);
    if (has_failed)
        waitpid(kept->first, NULL, 0);
    return has_failed ? -1 : 0;
}

static uint64_t microseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_usec;
}

/* Whether any child is left. */
static bool reap(struct kept_run *kept)
{
    struct keeper_report report = { .type = REPORT_GONE };
    struct rusage usage;
    int status;
    pid_t pid;
    while ((pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0) {
        if (pid != kept->first)
            continue;
        kept->first = 0;
        report.type = REPORT_EXITED;
        report.exit = (struct process_exit){
            .status = status,
            .was_asked = kept->has_asked,
            .user_us = microseconds(usage.ru_utime),
            .system_us = microseconds(usage.ru_stime),
            .peak_bytes = (uint64_t)usage.ru_maxrss * KIB,
        };
    }
    bool has_children = pid == 0 || errno != ECHILD;
    if (report.type == REPORT_EXITED) {
        report.exit.processes_left = has_children;
        tell(kept, &report);
    }
    return has_children;
}

/* A kill of the process group comes first, since it is quicker than a search and needs no /proc. */
static void kill_all(const struct kept_run *kept)
{
    if (kept->first && kill(-kept->first, SIGKILL) < 0)
        kill(kept->first, SIGKILL);
    if (kept->supervisor < 0 || monotonic_ms() >= kept->search_at)
        process_tree_signal_at_once(&kept->tree, SIGKILL);
}

static int ms_to_next_kill(const struct kept_run *kept, unsigned *rounds)
{
    uint64_t now = monotonic_ms();
    if (kept->order != SIGKILL)
        return -1;
    if (kept->supervisor >= 0 && now < kept->search_at)
        return (int)(kept->search_at - now);
    return kill_pause_ms((*rounds)++);
}

static void take_order(struct kept_run *kept)
{
    uint8_t number;
    if (read(kept->supervisor, &number, 1) != 1) {
        close_at(&kept->supervisor);
        number = SIGKILL;
    }
    if (kept->order == SIGKILL)
        return;
    kept->order = number;
    kept->search_at = monotonic_ms() + OWN_SEARCH_AFTER_MS;
    kept->has_asked |= number != SIGKILL;
    if (number != SIGKILL && process_tree_signal_at_once(&kept->tree, number) == 0 && kept->first)
        kill(kept->first, number);
}

/*
 * Children are reaped before each order, so that one that had already ended is not reported as
 * killed.
 */
static void watch_over(struct kept_run *kept)
{
    for (unsigned rounds = 0;;) {
        struct pollfd heard[] = { { kept->supervisor, POLLIN }, { kept->deaths, POLLIN } };
        struct signalfd_siginfo info;
        poll(heard, ARRAY_LEN(heard), ms_to_next_kill(kept, &rounds));
        while (read(kept->deaths, &info, sizeof info) > 0)
            continue;
        if (!reap(kept))
            return;
        if (heard[0].revents)
            take_order(kept);
        if (kept->order == SIGKILL)
            kill_all(kept);
    }
}

void keep(int supervisor, const struct launch *launch)
{
    struct kept_run kept = { .supervisor = supervisor, .tree.root = getpid() };
    struct keeper_report report = { .type = REPORT_FAILED };
    if (become_keeper(&kept, &report.failure) < 0 ||
        start_first(&kept, launch, &report.failure) < 0) {
        tell(&kept, &report);
    } else {
        tell(&kept, &(struct keeper_report){ REPORT_STARTED, .pid = kept.first });
        watch_over(&kept);
    }
    tell(&kept, &(struct keeper_report){ .type = REPORT_GONE });
    _exit(0);
}
