/* The supervisor's end of a keeper. */
#include "providers/guest/runs/keeper.h"

#include "providers/guest/guest.h"
#include "providers/guest/runs/process_tree.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    NUDGE_MS = 1000
};

struct keeper {
    const struct keeper_ops *ops;
    void *owner;
    struct guest_child process;
    struct guest_watch reports;
    struct guest_timer timer;
    uint64_t born;
    unsigned rounds;
};

static void finish(struct keeper *keeper)
{
    child_unwatch(&keeper->process);
    watch_close(&keeper->reports);
    keeper->ops->gone(keeper->owner);
    timer_stop(&keeper->timer);
    free(keeper);
}

/* Whether the keeper is still there. */
static bool hear_reports(struct keeper *keeper)
{
    struct keeper_report report;
    ssize_t got;
    /* A keeper that ends with an order unread gives ECONNRESET once, ahead of its last reports. */
    while ((got = recv(keeper->reports.fd, &report, sizeof report, MSG_DONTWAIT)) > 0 ||
           (got < 0 && errno == ECONNRESET)) {
        if (got != sizeof report)
            continue;
        switch (report.type) {
        case REPORT_STARTED:
            keeper->ops->started(keeper->owner, report.pid);
            break;
        case REPORT_FAILED:
            keeper->ops->failed(keeper->owner, &report.failure);
            break;
        case REPORT_EXITED:
            keeper->ops->exited(keeper->owner, &report.demise);
            break;
        case REPORT_GONE:
            finish(keeper);
            return false;
        }
    }
    if (got == 0)
        watch_close(&keeper->reports);
    return true;
}

static void on_reports(struct guest_watch *watch, uint32_t events)
{
    hear_reports(container_of(watch, struct keeper, reports));
}

/* A dead keeper's children pass to the supervisor, whose own never leave its session. */
static bool is_stray(void *context, const struct guest_process *process,
                     const struct guest_process *elder)
{
    const struct keeper *keeper = context;
    return elder->session != getsid(0) && (!elder->born || elder->born + 1 >= keeper->born);
}

static void kill_strays(struct guest_timer *timer)
{
    struct keeper *keeper = container_of(timer, struct keeper, timer);
    struct process_tree strays = { .root = getpid(), .includes = is_stray, .context = keeper };
    if (process_tree_signal_at_once(&strays, SIGKILL) == 0)
        finish(keeper);
    else
        timer_start(timer, (uint64_t)kill_pause_ms(keeper->rounds++), kill_strays);
}

static void on_death(struct guest_child *child, int status, const struct rusage *usage)
{
    struct keeper *keeper = container_of(child, struct keeper, process);
    if (!hear_reports(keeper))
        return;
    cleanup_free char *why =
        xasprintf("the helper's process that watched over it was killed by signal %d",
                  WIFSIGNALED(status) ? WTERMSIG(status) : 0);
    watch_close(&keeper->reports);
    keeper->ops->lost(keeper->owner, why);
    timer_start(&keeper->timer, 0, kill_strays);
}

/* A run can stop its keeper, which would then report nothing and carry out no order. */
static void nudge(struct guest_timer *timer)
{
    struct keeper *keeper = container_of(timer, struct keeper, timer);
    kill(keeper->process.pid, SIGCONT);
    timer_start(timer, NUDGE_MS, nudge);
}

void keeper_kill(struct keeper *keeper, int number)
{
    if (!keeper->process.pid)
        return;
    send(keeper->reports.fd, &(uint8_t){ (uint8_t)number }, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    nudge(&keeper->timer);
}

pid_t keeper_pid(const struct keeper *keeper)
{
    return keeper->process.pid;
}

struct keeper *keeper_start(const struct launch *launch, const struct keeper_ops *ops, void *owner,
                            struct error *err)
{
    const int *stdio = launch->stdio;
    uint64_t born = ticks_since_boot();
    int pair[2] = { -1, -1 };
    pid_t pid = -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0)
        pid = fork_clean((int[]){ pair[1], guest.dir, stdio[0], stdio[1], stdio[2] }, 5);
    if (pid == 0)
        keep(pair[1], launch);
    close_at(&pair[1]);
    if (pid < 0) {
        close_at(&pair[0]);
        error_format_errno(err, "cannot start a process");
        return NULL;
    }
    struct keeper *keeper = NEW(struct keeper);
    *keeper = (struct keeper){
        .ops = ops,
        .owner = owner,
        .process = { .pid = pid, .ended = on_death },
        .reports = { .fd = pair[0], .ready = on_reports },
        .born = born,
    };
    child_watch(&keeper->process);
    watch_set(&keeper->reports, EPOLLIN);
    timer_start(&keeper->timer, NUDGE_MS, nudge);
    return keeper;
}
