/* The supervisor's end of a keeper. */
#include "providers/guest/runs/keeper.h"

#include "providers/guest/guest.h"
#include "providers/guest/runs/process_tree.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <uthash.h>

enum {
    CONTINUE_MS = 1000
};

struct keeper {
    const struct keeper_ops *ops;
    void *owner;
    struct guest_child process;
    struct guest_watch reports;
    struct guest_timer timer;
    uint64_t born;
    unsigned rounds;
    pid_t first; /* the run's first process, once it has started */

    pid_t pid;      /* its key in `signalled`, which outlasts process.pid */
    int due_signal; /* what the next search sends to its processes, or 0 */
    bool was_found, was_asked;
    UT_hash_handle hh;
};

/*
 * A search reads all of /proc, so if each keeper searched for its own processes, a kill of many
 * runs would take quadratic time. The supervisor makes one search for all of these keepers.
 */
static struct keeper *signalled;
static struct guest_timer next_search;
static unsigned search_rounds;

static void set_due_signal(struct keeper *keeper, int number)
{
    if (keeper->due_signal && !number)
        HASH_DEL(signalled, keeper);
    else if (!keeper->due_signal && number)
        HASH_ADD_INT(signalled, pid, keeper);
    keeper->due_signal = number;
}

static void send_order(const struct keeper *keeper, int number)
{
    send(keeper->reports.fd, &(uint8_t){ (uint8_t)number }, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static bool is_due(void *context, const struct guest_process *process,
                   const struct guest_process *ancestor)
{
    const int *number = context;
    struct keeper *keeper;
    HASH_FIND_INT(signalled, &ancestor->pid, keeper);
    if (!keeper || keeper->due_signal != *number || process->pid == keeper->pid)
        return false;
    keeper->was_found = true;
    keeper->was_asked |= *number == SIGTERM && process->pid == keeper->first;
    return true;
}

static void send_due(int number)
{
    struct process_tree tree = { .root = getpid(), .includes = is_due, .context = &number };
    const struct keeper *keeper = signalled;
    while (keeper && keeper->due_signal != number)
        keeper = keeper->hh.next;
    if (keeper)
        process_tree_signal_at_once(&tree, number);
}

/* SIGTERM goes once. Where /proc shows nothing, the keeper can still reach the first process. */
static void send_due_terms(void)
{
    struct keeper *keeper, *next;
    send_due(SIGTERM);
    HASH_ITER (hh, signalled, keeper, next) {
        if (keeper->due_signal != SIGTERM)
            continue;
        if (!keeper->was_found)
            send_order(keeper, SIGTERM);
        set_due_signal(keeper, 0);
    }
}

/*
 * The pause grows with the cost of a search, which leaves most of the processor to the loop and to
 * the processes that are dying.
 */
static void search(struct guest_timer *timer)
{
    uint64_t began = monotonic_ms();
    send_due_terms();
    send_due(SIGKILL);
    uint64_t pause_ms = (uint64_t)kill_pause_ms(search_rounds++) + 3 * (monotonic_ms() - began);
    if (signalled)
        timer_start(timer, MIN(pause_ms, CONTINUE_MS), search);
}

static void finish(struct keeper *keeper)
{
    set_due_signal(keeper, 0);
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
            keeper->first = report.pid;
            keeper->ops->started(keeper->owner, report.pid);
            break;
        case REPORT_FAILED:
            keeper->ops->failed(keeper->owner, &report.failure);
            break;
        case REPORT_EXITED:
            report.exit.was_asked |= keeper->was_asked;
            keeper->ops->exited(keeper->owner, &report.exit);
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

/*
 * A dead keeper's children pass to the supervisor. They differ from the supervisor's own children
 * in having another session.
 */
static bool is_stray(void *context, const struct guest_process *process,
                     const struct guest_process *ancestor)
{
    const struct keeper *keeper = context;
    return ancestor->session != getsid(0) &&
           (!ancestor->born || ancestor->born + 1 >= keeper->born);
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
    set_due_signal(keeper, 0);
    watch_close(&keeper->reports);
    keeper->ops->lost(keeper->owner, why);
    timer_start(&keeper->timer, 0, kill_strays);
}

/* A run can stop its keeper, which would then report nothing and carry out no order. */
static void keep_running(struct guest_timer *timer)
{
    struct keeper *keeper = container_of(timer, struct keeper, timer);
    kill(keeper->process.pid, SIGCONT);
    timer_start(timer, CONTINUE_MS, keep_running);
}

void keeper_kill(struct keeper *keeper, int number)
{
    if (!keeper->process.pid)
        return;
    if (keeper->due_signal == SIGTERM)
        send_due_terms();
    /* The keeper kills the process group, which is usually all. It also knows when a run that has
     * not been reported as started can take a signal. */
    if (number == SIGKILL || !keeper->first)
        send_order(keeper, number);
    if (number == SIGKILL || keeper->first) {
        set_due_signal(keeper, number);
        search_rounds = 0;
        if (!next_search.fire || next_search.due > monotonic_ms() + 1)
            timer_start(&next_search, number == SIGKILL, search);
    }
    keep_running(&keeper->timer);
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
        .pid = pid,
    };
    child_watch(&keeper->process);
    watch_set(&keeper->reports, EPOLLIN);
    timer_start(&keeper->timer, CONTINUE_MS, keep_running);
    return keeper;
}
