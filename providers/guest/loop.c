#include "providers/guest/loop.h"

#include "common/file.h"

#include <limits.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <utlist.h>

static int poller = -1;
static struct guest_timer *timers; /* soonest first */
static struct guest_child *children;
static void (*terminate)(void);

void watch_set(struct guest_watch *watch, uint32_t events)
{
    if (events == watch->events)
        return;
    int change = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    struct epoll_event event = { .events = events, .data.ptr = watch };
    if (epoll_ctl(poller, change, watch->fd, &event) == 0 || !events)
        watch->events = events;
}

void watch_close(struct guest_watch *watch)
{
    watch_set(watch, 0);
    close_at(&watch->fd);
}

void timer_stop(struct guest_timer *timer)
{
    if (timer->fire)
        DL_DELETE(timers, timer);
    timer->fire = NULL;
}

void timer_start(struct guest_timer *timer, uint64_t ms, void (*fire)(struct guest_timer *))
{
    timer_stop(timer);
    timer->fire = fire;
    timer->due = monotonic_ms() + ms;
    struct guest_timer *later = timers;
    while (later && later->due <= timer->due)
        later = later->next;
    DL_PREPEND_ELEM(timers, later, timer);
}

void child_watch(struct guest_child *child)
{
    DL_APPEND(children, child);
}

void child_unwatch(struct guest_child *child)
{
    if (child->pid)
        DL_DELETE(children, child);
    child->pid = 0;
}

static void reap_children(void)
{
    int status;
    struct rusage usage;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
        struct guest_child *child;
        DL_SEARCH_SCALAR(children, child, pid, pid);
        if (child) {
            child_unwatch(child);
            child->ended(child, status, &usage);
        }
    }
}

static void on_signal(struct guest_watch *watch, uint32_t events)
{
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof info) != sizeof info)
        return;
    if (info.ssi_signo == SIGCHLD)
        reap_children();
    /* From outside the namespace or from `stop`; a run's `kill -1` or `pkill` is not obeyed. */
    else if (info.ssi_signo == SIGTERM && (info.ssi_pid == 0 || info.ssi_code == SI_QUEUE))
        terminate();
}

pid_t fork_clean(const int *keep, size_t count)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    close_others(keep, count);
    reset_signals();
    return 0;
}

int loop_init(void (*on_terminate)(void), struct error *err)
{
    static struct guest_watch signals = { .ready = on_signal };
    static const int heard[] = { SIGCHLD, SIGTERM, SIGHUP, SIGINT, SIGPIPE, SIGXFSZ };
    sigset_t set;
    sigemptyset(&set);
    for_each_row (number, heard) {
        signal(*number, SIG_DFL);
        sigaddset(&set, *number);
    }
    sigprocmask(SIG_SETMASK, &set, NULL);
    terminate = on_terminate;
    poller = epoll_create1(EPOLL_CLOEXEC);
    signals.fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (poller < 0 || signals.fd < 0)
        return error_errno(err, "cannot make the event loop");
    watch_set(&signals, EPOLLIN);
    return 0;
}

static int ms_to_next_timer(void)
{
    if (!timers)
        return -1;
    uint64_t now = monotonic_ms();
    return timers->due <= now ? 0 : (int)MIN(timers->due - now, INT_MAX);
}

void loop_run(void)
{
    for (;;) {
        if (ms_to_next_timer() == 0) {
            struct guest_timer *timer = timers;
            void (*fire)(struct guest_timer *) = timer->fire;
            timer_stop(timer);
            fire(timer);
        }
        struct epoll_event event;
        if (epoll_wait(poller, &event, 1, ms_to_next_timer()) == 1) {
            struct guest_watch *watch = event.data.ptr;
            watch->ready(watch, event.events);
        }
    }
}
