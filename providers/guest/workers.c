/* Joins a channel to a process of its own, for work that may block. */
#include "common/file.h"
#include "providers/guest/bridge.h"
#include "providers/guest/guest.h"

#include <signal.h>
#include <sys/socket.h>
#include <utlist.h>

struct worker {
    struct bridge bridge;
    struct guest_watch verdict; /* where it writes its error and result */
    struct buf said;
    int run_ends;
    struct worker *prev, *next;
};

/* Each of a worker's descriptors is one of a pair. */
enum {
    OURS,
    THEIRS
};

static struct worker *workers;

static void worker_free(struct bridge *bridge)
{
    struct worker *worker = container_of(bridge, struct worker, bridge);
    DL_DELETE(workers, worker);
    watch_close(&worker->verdict);
    close_at(&worker->run_ends);
    buf_free(&worker->said);
    free(worker);
}

static void on_socket_ended(struct bridge *bridge, int failure)
{
    watch_set(&container_of(bridge, struct worker, bridge)->verdict, EPOLLIN);
}

static void on_verdict(struct guest_watch *watch, uint32_t events)
{
    struct worker *worker = container_of(watch, struct worker, verdict);
    if (read_all(watch->fd, MUX_ARGS_MAX, &worker->said) < 0 && errno == EAGAIN)
        return;
    struct reader said = { .rest = buf_span(&worker->said) };
    struct error err;
    if (said.rest.len == 0)
        bridge_finish(&worker->bridge, ERROR(EIO, "the helper's worker process was killed"),
                      NO_BYTES);
    else if (get_error(&said, &err))
        bridge_finish(&worker->bridge, &err, NO_BYTES);
    else
        bridge_finish(&worker->bridge, NULL, said.rest);
}

static _Noreturn void be_worker(int fd, int verdict, struct reader *args, worker_fn *work)
{
    struct buf result = { 0 }, said = { 0 };
    struct error err;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    put_error(&said, work(fd, args, &result, &err) < 0 ? &err : NULL);
    buf_add_span(&said, buf_span(&result));
    close(fd);
    _exit(write_all(verdict, buf_span(&said)) < 0);
}

static int make_pair(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    return set_nonblocking(ends[OURS]);
}

void serve_in_worker(struct channel *channel, struct reader *args, worker_fn *work)
{
    static const struct channel_ops channel_ops =
        BRIDGE_CHANNEL(MAX(WORKER_WINDOW, MUX_FLIGHT_MAX));
    static const struct bridge_ops ops = { on_socket_ended, worker_free };
    int data[2] = { -1, -1 }, verdict[2] = { -1, -1 }, run_ends[2] = { -1, -1 };
    struct error err;
    pid_t pid = -1;
    if (make_pair(data) == 0 && make_pair(verdict) == 0 && make_pair(run_ends) == 0) {
        for_each_row (end, data)
            setsockopt(*end, SOL_SOCKET, SO_SNDBUF, &(int){ MIB }, sizeof(int));
        pid = fork_clean((int[]){ data[THEIRS], verdict[THEIRS], run_ends[THEIRS], guest.dir }, 4);
    }
    if (pid == 0) {
        guest.run_ends = run_ends[THEIRS];
        be_worker(data[THEIRS], verdict[THEIRS], args, work);
    }
    if (pid < 0)
        error_format_errno(&err, "the helper cannot start a worker process");
    close_at(&data[THEIRS]);
    close_at(&verdict[THEIRS]);
    close_at(&run_ends[THEIRS]);

    struct worker *worker = NEW(struct worker);
    worker->bridge.conduit.withholds_eof = true;
    worker->verdict = (struct guest_watch){ .fd = verdict[OURS], .ready = on_verdict };
    worker->run_ends = run_ends[OURS];
    DL_APPEND(workers, worker);
    bridge_accept(&worker->bridge, &ops, channel, &channel_ops);
    if (pid > 0) {
        bridge_open(&worker->bridge, data[OURS]);
    } else {
        close_at(&data[OURS]);
        bridge_finish(&worker->bridge, &err, NO_BYTES);
    }
}

void tell_workers_of_end(uint64_t token)
{
    struct worker *worker;
    DL_FOREACH (workers, worker)
        send(worker->run_ends, &token, sizeof token, MSG_NOSIGNAL);
}
