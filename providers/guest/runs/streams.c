/* The pipes or the terminal of a run, and the way from them to its spool. */
#include "common/file.h"
#include "providers/guest/guest.h"
#include "providers/guest/runs/run.h"
#include "providers/guest/runs/shell.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>

#define READ_MAX (MUX_CHUNK - OUTPUT_HEADER)
#define BUSY_READ (32 * KIB)

enum {
    PAUSE_MS = 3
};

/* The number of bytes read, or 0 if there are none for now. */
static size_t collect(struct output *output)
{
    static char record[OUTPUT_HEADER + READ_MAX];
    struct guest_run *run = output->run;
    struct spool *spool = run->entry->spool;
    ssize_t got = read(output->pipe.fd, record + OUTPUT_HEADER, READ_MAX);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        watch_set(&output->pipe, 0);
    if (got <= 0 || run->failure || spool->is_erased)
        return (size_t)MAX(got, 0);

    uint64_t limit = run->spec.output_limit ? run->spec.output_limit : UINT64_MAX;
    uint64_t room = limit - spool->totals.size[STDOUT] - spool->totals.size[STDERR];
    size_t len = MIN((size_t)got, room);
    if (len && spool_output(spool, (int)(output - run->output), record, len) < 0)
        run_fail(run, "cannot store its output in the sandbox, in %s: %s", guest.path,
                 strerror(errno));
    else if (len < (size_t)got)
        run_fail(run, "it printed more than its output-limit of %" PRIu64 " bytes", limit);
    return (size_t)got;
}

/* A run's end comes behind its output, so a flood that outran its reader would delay a kill. */
static void keep_pace(struct guest_timer *timer)
{
    struct output *output = container_of(timer, struct output, pause);
    bool must_wait = feeds_lag(output->run->entry->spool);
    watch_set(&output->pipe, must_wait ? 0 : EPOLLIN);
    if (must_wait)
        timer_start(timer, PAUSE_MS, keep_pace);
}

static void on_output(struct guest_watch *watch, uint32_t events)
{
    struct output *output = container_of(watch, struct output, pipe);
    /*
     * Only a run that prints a lot gets a larger pipe, since the kernel limits the total size of
     * one user's pipes.
     */
    if (collect(output) >= BUSY_READ && !output->is_widened) {
        fcntl(watch->fd, F_SETPIPE_SZ, MIB);
        output->is_widened = true;
    }
    if (watch->events)
        keep_pace(&output->pause);
    else if (output->run->shell)
        shell_review(output->run->shell);
}

void streams_listen(struct guest_run *run)
{
    for_each_row (output, run->output) {
        output->pipe.ready = on_output;
        if (output->pipe.fd >= 0)
            watch_set(&output->pipe, EPOLLIN);
    }
}

/*
 * This is bounded, since what was left behind may never stop writing. A terminal holds more than
 * FIONREAD says.
 */
void streams_drain(struct guest_run *run)
{
    for_each_row (output, run->output) {
        int waiting = 0;
        if (output->pipe.fd < 0)
            continue;
        ioctl(output->pipe.fd, FIONREAD, &waiting);
        size_t most = run_has_terminal(run) ? READ_MAX : (size_t)waiting;
        for (size_t total = 0, got = 1; got && total < most; total += got)
            got = collect(output);
    }
}

bool streams_have_writers(const struct guest_run *run)
{
    for_each_row (output, run->output) {
        struct pollfd pipe = { output->pipe.fd };
        if (pipe.fd >= 0 && poll(&pipe, 1, 0) == 0)
            return true;
    }
    return false;
}

int streams_resize(struct guest_run *run, uint32_t rows, uint32_t columns)
{
    struct winsize size = { .ws_row = MIN(rows, UINT16_MAX), .ws_col = MIN(columns, UINT16_MAX) };
    return ioctl(run->output[STDOUT].pipe.fd, TIOCSWINSZ, &size);
}

static int open_terminal(struct guest_run *run)
{
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    char name[64];
    int master = run->output[STDOUT].pipe.fd = posix_openpt(flags | O_NONBLOCK);
    if (master < 0 || unlockpt(master) < 0 || ptsname_r(master, name, sizeof name) != 0 ||
        streams_resize(run, run->spec.rows, run->spec.columns) < 0)
        return -1;
    for_each_row (end, run->stdio)
        if ((*end = open(name, flags)) < 0)
            return -1;
    struct termios modes;
    if (tcgetattr(master, &modes) == 0) {
        modes.c_iflag |= IUTF8;
        tcsetattr(master, TCSANOW, &modes);
    }
    int input = fcntl(master, F_DUPFD_CLOEXEC, 0);
    if (input >= 0)
        input_open(run, input);
    return input;
}

static int open_pipes(struct guest_run *run)
{
    int ends[2];
    bool is_merged = run->spec.flags & RUN_MERGED;
    for (int stream = 0; stream < (is_merged ? 1 : STREAMS); stream++) {
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -1;
        set_nonblocking(ends[0]);
        run->output[stream].pipe.fd = ends[0];
        run->stdio[STDOUT_FILENO + stream] = ends[1];
    }
    if (is_merged && (run->stdio[STDERR_FILENO] = fcntl(ends[1], F_DUPFD_CLOEXEC, 0)) < 0)
        return -1;
    if (!(run->spec.flags & RUN_STDIN_PIPE))
        return 0;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    struct stat input = { 0 };
    fstat(ends[0], &input);
    run->input_inode = input.st_ino;
    set_nonblocking(ends[1]);
    run->stdio[STDIN_FILENO] = ends[0];
    input_open(run, ends[1]);
    return 0;
}

int streams_open(struct guest_run *run, struct error *err)
{
    if (run_has_terminal(run))
        return open_terminal(run) < 0 ? error_errno(err, "the sandbox gives no terminal") : 0;
    return open_pipes(run) < 0 ? error_errno(err, "cannot make the run's pipes") : 0;
}

/*
 * The helper keeps one descriptor of a terminal open, since a run may close all of its own and then
 * open /dev/tty again.
 */
void streams_hand_over(struct guest_run *run)
{
    for (int fd = run_has_terminal(run); fd <= STDERR_FILENO; fd++)
        close_at(&run->stdio[fd]);
}

void streams_close(struct guest_run *run)
{
    for_each_row (end, run->stdio)
        close_at(end);
    for_each_row (output, run->output) {
        timer_stop(&output->pause);
        watch_close(&output->pipe);
    }
}
