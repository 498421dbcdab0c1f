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

struct ward {
    int supervisor; /* -1 once it has died */
    int deaths;
    struct family family;
    pid_t first; /* 0 once it is reaped */
    int order;   /* the last signal that was ordered */
    bool has_asked;
};

static void tell(const struct ward *ward, const struct report *report)
{
    send(ward->supervisor, report, sizeof *report, MSG_NOSIGNAL);
}

/* No signal but SIGKILL ends it, and none that is meant for the supervisor's group reaches it. */
static int take_post(struct ward *ward, struct error *err)
{
    sigset_t set;
    sigfillset(&set);
    sigprocmask(SIG_SETMASK, &set, NULL);
    setpgid(0, 0);
    prctl(PR_SET_NAME, "sbxfs-keeper");
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    ward->deaths = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (ward->deaths < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return error_errno(err, "cannot watch over the run's processes");
    return 0;
}

/* The pipe closes at the exec, or carries the reason why there was none. */
static int start_first(struct ward *ward, const struct launch *launch, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0 || (ward->first = fork()) < 0)
        return error_errno(err, "cannot start a process");
    if (ward->first == 0) {
        launch_become(launch, err);
        _exit(write_all(ends[1], (struct span){ (const char *)err, sizeof *err }) < 0);
    }
    close(ends[1]);
    bool has_failed = read(ends[0], err, sizeof *err) > 0;
    close_others((int[]){ ward->supervisor, ward->deaths }, 2);
    if (has_failed)
        waitpid(ward->first, NULL, 0);
    return has_failed ? -1 : 0;
}

static uint64_t microseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_usec;
}

/* Whether any child is left. */
static bool reap(struct ward *ward)
{
    struct report report = { .type = REPORT_GONE };
    struct rusage usage;
    int status;
    pid_t pid;
    while ((pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0) {
        if (pid != ward->first)
            continue;
        ward->first = 0;
        report.type = REPORT_EXITED;
        report.demise = (struct demise){
            .status = status,
            .was_asked = ward->has_asked,
            .user_us = microseconds(usage.ru_utime),
            .system_us = microseconds(usage.ru_stime),
            .peak_bytes = (uint64_t)usage.ru_maxrss * KIB,
        };
    }
    bool has_children = pid == 0 || errno != ECHILD;
    if (report.type == REPORT_EXITED) {
        if (has_children && ward->order != SIGKILL)
            report.demise.processes_left = (uint32_t)family_signal(&ward->family, 0);
        tell(ward, &report);
    }
    return has_children;
}

/* The direct ways come first: they are quicker than a search, and need no /proc. */
static void kill_all(const struct ward *ward)
{
    if (ward->first && kill(-ward->first, SIGKILL) < 0)
        kill(ward->first, SIGKILL);
    family_signal_at_once(&ward->family, SIGKILL);
}

static void take_order(struct ward *ward)
{
    uint8_t number;
    if (read(ward->supervisor, &number, 1) != 1) {
        close_at(&ward->supervisor);
        number = SIGKILL;
    }
    if (ward->order == SIGKILL)
        return;
    ward->order = number;
    ward->has_asked |= number != SIGKILL;
    if (number != SIGKILL && family_signal_at_once(&ward->family, number) == 0 && ward->first)
        kill(ward->first, number);
}

/* Deaths are collected before each order, so that a kill takes no credit for an earlier end. */
static void watch_over(struct ward *ward)
{
    for (unsigned rounds = 0;;) {
        struct pollfd heard[] = { { ward->supervisor, POLLIN }, { ward->deaths, POLLIN } };
        struct signalfd_siginfo info;
        poll(heard, ARRAY_LEN(heard), ward->order == SIGKILL ? kill_pause_ms(rounds) : -1);
        while (read(ward->deaths, &info, sizeof info) > 0)
            continue;
        if (!reap(ward))
            return;
        if (heard[0].revents)
            take_order(ward);
        if (ward->order == SIGKILL) {
            kill_all(ward);
            rounds++;
        }
    }
}

void keep(int supervisor, const struct launch *launch)
{
    struct ward ward = { .supervisor = supervisor, .family.root = getpid() };
    struct report report = { .type = REPORT_FAILED };
    if (take_post(&ward, &report.failure) < 0 || start_first(&ward, launch, &report.failure) < 0) {
        tell(&ward, &report);
    } else {
        tell(&ward, &(struct report){ REPORT_STARTED, .pid = ward.first });
        watch_over(&ward);
    }
    tell(&ward, &(struct report){ .type = REPORT_GONE });
    _exit(0);
}
