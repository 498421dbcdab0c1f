/* Stays with a run: a thread for each of its streams, while the first forwards signals. */
#include "common/file.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/run.h"
#include "tools/sbxfs/terminal.h"
#include "tools/sbxfs/tree.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

enum {
    CHUNK = 128 * KIB,
    UNREAD_GRACE_MS = 1000,
    DETACH_KEY = 0x1d, /* Ctrl-] */
};

enum direction {
    INPUT = STDIN_FILENO,
    OUTPUT = STDOUT_FILENO,
    ERRORS = STDERR_FILENO,
    DIRECTIONS,
};

struct stream_copier {
    const char *file, *job;
    enum direction ours;
    int theirs;
    struct error failure;
};

/* Static, since a copier that waits for input outlives attend_run. */
static struct stream_copier copiers[DIRECTIONS] = {
    { "stdin", "read standard input", INPUT },
    { "follow", "write standard output", OUTPUT },
    { "follow-stderr", "write standard error", ERRORS },
};
static char run_dir[PATH_MAX];
static bool can_detach;

/* A byte each: a signal's number, or COPIER_ENDED and a direction. */
static int news[2] = { -1, -1 };
static volatile sig_atomic_t first_signal;
enum {
    COPIER_ENDED = 128
};

static const int forwarded[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM };

static void tell(int what)
{
    int saved = errno;
    write_all(news[1], (struct span){ &(char){ (char)what }, 1 });
    errno = saved;
}

static void on_signal(int signal)
{
    first_signal = first_signal ? first_signal : signal;
    tell(signal);
}

static void open_news(void)
{
    if (pipe2(news, O_CLOEXEC | O_NONBLOCK) < 0)
        exit(fail(ERROR(errno, "cannot make a pipe: %s", strerror(errno))));
}

void signals_catch(void)
{
    open_news();
    struct sigaction before, interrupts = { .sa_handler = on_signal };
    for_each_row (number, forwarded)
        if (sigaction(*number, NULL, &before) == 0 && before.sa_handler != SIG_IGN) /* nohup */
            sigaction(*number, &interrupts, NULL);
    signal(SIGPIPE, SIG_IGN);
}

int signal_caught(void)
{
    return first_signal;
}

/* Our standard streams may be shared with a program that has made them non-blocking. */
static bool worth_retrying(int fd, short event)
{
    return errno == EINTR ||
           (errno == EAGAIN && poll(&(struct pollfd){ .fd = fd, .events = event }, 1, -1) > 0);
}

/* Gives -1 at end of file, or else the descriptor that failed. */
static int copy(int from, int to)
{
    char chunk[CHUNK];
    for (ssize_t got; (got = read(from, chunk, sizeof chunk)) != 0;) {
        if (got < 0 && !worth_retrying(from, POLLIN))
            return from;
        if (can_detach && from == STDIN_FILENO && got == 1 && *chunk == DETACH_KEY) {
            errno = ECANCELED;
            return from;
        }
        for (ssize_t done = 0, wrote; done < got; done += MAX(wrote, 0))
            if ((wrote = write(to, chunk + done, (size_t)(got - done))) < 0 &&
                !worth_retrying(to, POLLOUT))
                return to;
    }
    return -1;
}

static void *copier_main(void *context)
{
    struct stream_copier *copier = context;
    int ours = (int)copier->ours;
    int failed = ours == INPUT ? copy(ours, copier->theirs) : copy(copier->theirs, ours);
    if (failed == ours)
        error_format_errno(&copier->failure, "cannot %s", copier->job);
    else if (failed >= 0)
        explain_failure(run_dir, copier->file, &copier->failure);
    else if (ours == INPUT)
        control(run_dir, "ctl/eof", "", NULL, &copier->failure);
    tell(COPIER_ENDED + ours);
    return NULL;
}

static int start_copiers(enum direction first, struct error *err)
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGTTIN); /* job control goes on working */
    sigdelset(&all, SIGTTOU);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = 0;
    for (struct stream_copier *copier = &copiers[first]; copier < copiers + DIRECTIONS && !code;
         copier++) {
        pthread_t thread;
        if ((code = pthread_create(&thread, NULL, copier_main, copier)) == 0)
            pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code ? error_set(err, code, "cannot start a thread: %s", strerror(code)) : 0;
}

static bool has_ended(void)
{
    struct error err;
    cleanup_free char *exit = read_value(run_dir, "exit", &err);
    return exit ? *exit : err.code == ENOENT;
}

/* The run may end at any moment, and then nothing more needs to reach it. */
static int deliver(const char *verb, const char *command, struct error *err)
{
    while (control(run_dir, verb, command, NULL, err) < 0 && !has_ended())
        if (err->code != EINTR)
            return -1;
        else if (streq(verb, "ctl/signal"))
            break; /* it is on its way, and to give it again would send two */
    return 0;
}

static int forward_signal(int signal, const struct run_request *request, struct error *err)
{
    char command[32];
    if (signal == SIGCONT && request->is_interactive)
        terminal_make_raw();
    if (signal == SIGWINCH || signal == SIGCONT) {
        struct winsize size = terminal_size();
        snprintf(command, sizeof command, "%u %u", size.ws_row, size.ws_col);
        deliver("ctl/resize", command, err); /* a stale size is no reason to leave */
        return 0;
    }
    /* An interactive shell ignores SIGTERM. */
    snprintf(command, sizeof command, "%d",
             request->is_shell && signal == SIGTERM ? SIGHUP : signal);
    return deliver("ctl/signal", command, err) < 0 ? error_prefix(err, "cannot signal the run") : 0;
}

/* Nobody reads its output any more, as in `| head`: the run ends as it would here. */
static int end_unread(int wait_fd, struct error *err)
{
    if (deliver("ctl/signal", "PIPE", err) < 0)
        return -1;
    poll(&(struct pollfd){ .fd = wait_fd, .events = POLLIN }, 1, UNREAD_GRACE_MS);
    return has_ended() ? 0 : deliver("ctl/kill", "term", err);
}

static int copier_ended(const struct stream_copier *copier, const struct run_request *request,
                        int wait_fd, struct error *err)
{
    int code = copier->failure.code;
    if (code == 0 || (copier->ours == INPUT && (code == EPIPE || has_ended())))
        return 0;
    if (code == EPIPE && !request->is_attached)
        return end_unread(wait_fd, err);
    *err = copier->failure;
    return -1;
}

static int serve_until_end(const struct run_request *request, int wait_fd, struct error *err)
{
    for (int outputs = 2; outputs > 0;) {
        unsigned char what;
        poll(&(struct pollfd){ .fd = news[0], .events = POLLIN }, 1, -1);
        if (read(news[0], &what, 1) != 1)
            continue;
        /*
         * Our terminal has closed. Exiting makes the daemon close the run's terminal too, whereas a
         * forwarded signal would reach only its foreground job. A run that we only joined goes on.
         */
        if (what == SIGHUP && (request->is_transient || request->is_attached))
            return error_set(err, EINTR, "hung up");
        outputs -= what > COPIER_ENDED + INPUT;
        if ((what < COPIER_ENDED
                 ? forward_signal(what, request, err)
                 : copier_ended(&copiers[what - COPIER_ENDED], request, wait_fd, err)) < 0)
            return -1;
    }
    return 0;
}

/* The files are opened first, so that they outlast a sandbox that someone destroys. */
static int open_streams(int held, enum direction first, struct error *err)
{
    for (struct stream_copier *copier = &copiers[first]; copier < copiers + DIRECTIONS; copier++) {
        copier->theirs =
            open_at(held, run_dir, copier->file, copier->ours == INPUT ? O_WRONLY : O_RDONLY, err);
        if (copier->theirs < 0)
            return -1;
    }
    return 0;
}

static int start(int held, struct error *err)
{
    if (control_at(held, run_dir, "ctl/start", "start", NULL, err) == 0)
        return 0;
    /* A signal ends only our wait for the start, so the run has to be killed. */
    if (err->code == EINTR)
        return deliver("ctl/kill", "kill", err) < 0 ? -1 : error_set(err, EINTR, "interrupted");
    return -1;
}

int attend_run(int held, const char *dir, const struct run_request *request)
{
    struct error err;
    snprintf(run_dir, sizeof run_dir, "%s", dir);
    enum direction first = request->is_interactive ? INPUT : OUTPUT;
    cleanup_run_ending struct run_ending ending;
    if (run_ending_open(&ending, held, dir, &err) < 0 || open_streams(held, first, &err) < 0 ||
        (!request->is_attached && start(held, &err) < 0))
        return err.code == EINTR ? 128 + first_signal : fail(&err);

    if (request->has_terminal) {
        const struct sigaction tells = { .sa_handler = tell, .sa_flags = SA_RESTART };
        sigaction(SIGWINCH, &tells, NULL);
        sigaction(SIGCONT, &tells, NULL);
        if (request->is_interactive)
            terminal_make_raw();
        can_detach = request->is_attached && isatty(STDIN_FILENO);
        if (can_detach) /* now, since what has been typed ahead may depend on the size */
            forward_signal(SIGWINCH, request, &err);
    }
    bool saw_end =
        start_copiers(first, &err) == 0 && serve_until_end(request, ending.wait, &err) == 0;
    terminal_restore();
    if (saw_end)
        return await_status(&ending);
    if ((request->is_transient || request->is_attached) && err.code == EINTR)
        return 128 + SIGHUP;
    if (request->is_attached && err.code == EPIPE)
        return 128 + SIGPIPE;
    if (can_detach && err.code == ECANCELED) {
        say("detached; the run goes on as %s", dir);
        return 0;
    }
    say("%s", err.text);
    if (!request->is_transient && !has_ended())
        say("the run goes on as %s", dir);
    return EXIT_NO_STATUS;
}

int follow_run(const char *dir, struct error *err)
{
    snprintf(run_dir, sizeof run_dir, "%s", dir);
    open_news();
    if (open_streams(-1, OUTPUT, err) < 0 || start_copiers(OUTPUT, err) < 0)
        return -1;
    if (serve_until_end(&(struct run_request){ .is_attached = true }, -1, err) == 0)
        return 0;
    return err->code == EPIPE ? 0 : -1; /* as in `| head` */
}
