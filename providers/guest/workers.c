/* Work that may block is done by a worker, a process of its own, and never by the supervisor. */
#include "common/file.h"
#include "providers/guest/bridge.h"
#include "providers/guest/guest.h"

#include <signal.h>
#include <sys/socket.h>
#include <utlist.h>

/* It is freed when both its channel and its process have gone. */
struct worker {
    struct worker_options spec;
    struct guest_child process;
    struct bridge bridge;
    bool has_channel;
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

#define WAS_KILLED ERROR(EIO, "the helper's worker process was killed")

static struct worker *workers;

static void tell_end(struct worker *worker, const struct error *err)
{
    if (worker->spec.ended)
        steal (&worker->spec.ended)(worker->spec.context, err);
}

static void free_if_gone(struct worker *worker)
{
    if (worker->has_channel || worker->process.pid)
        return;
    DL_DELETE(workers, worker);
    watch_close(&worker->verdict);
    close_at(&worker->run_ends);
    buf_free(&worker->said);
    free(worker);
}

/* False if more is to come. */
static bool read_verdict(struct worker *worker)
{
    return read_all(worker->verdict.fd, MUX_ARGS_MAX, &worker->said) == 0 || errno != EAGAIN;
}

/* Gives whether the work failed. */
static bool parse_verdict(const struct worker *worker, struct error *err, struct span *result)
{
    struct reader said = { .rest = buf_span(&worker->said) };
    bool has_failed = !said.rest.len || get_error(&said, err);
    if (!worker->said.len)
        *err = *WAS_KILLED;
    *result = has_failed ? NO_BYTES : said.rest;
    return has_failed;
}

static void on_verdict(struct guest_watch *watch, uint32_t events)
{
    struct worker *worker = container_of(watch, struct worker, verdict);
    struct error err;
    struct span result;
    if (!read_verdict(worker))
        return;
    const struct error *failure = parse_verdict(worker, &err, &result) ? &err : NULL;
    tell_end(worker, failure);
    bridge_finish(&worker->bridge, failure, result);
}

static void on_process_ended(struct guest_child *child, int status, const struct rusage *usage)
{
    struct worker *worker = container_of(child, struct worker, process);
    struct error err;
    struct span result;
    read_verdict(worker);
    tell_end(worker, parse_verdict(worker, &err, &result) ? &err : NULL);
    free_if_gone(worker);
}

static void on_channel_gone(struct bridge *bridge)
{
    struct worker *worker = container_of(bridge, struct worker, bridge);
    worker->has_channel = false;
    watch_close(&worker->verdict);
    close_at(&worker->run_ends);
    if (worker->spec.dies_with_channel && worker->process.pid)
        kill(worker->process.pid, SIGKILL);
    free_if_gone(worker);
}

static void on_socket_ended(struct bridge *bridge, int failure)
{
    watch_set(&container_of(bridge, struct worker, bridge)->verdict, EPOLLIN);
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

/* Gives our end of the socket that carries the worker's bytes, or -1. */
static int start_process(struct worker *worker, struct reader *args, worker_fn *work,
                         struct error *err)
{
    int data[2] = { -1, -1 }, verdict[2] = { -1, -1 }, run_ends[2] = { -1, -1 };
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
    close_at(&data[THEIRS]);
    close_at(&verdict[THEIRS]);
    close_at(&run_ends[THEIRS]);
    worker->verdict = (struct guest_watch){ .fd = verdict[OURS], .ready = on_verdict };
    worker->run_ends = run_ends[OURS];
    if (pid < 0) {
        close_at(&data[OURS]);
        return error_errno(err, "the helper cannot start a worker process");
    }
    worker->process = (struct guest_child){ pid, on_process_ended };
    child_watch(&worker->process);
    return data[OURS];
}

void start_worker(struct channel *channel, struct reader *args, worker_fn *work,
                  const struct worker_options *spec)
{
    static const struct channel_ops channel_ops =
        BRIDGE_CHANNEL(MAX(WORKER_WINDOW, MUX_FLIGHT_MAX));
    static const struct bridge_ops ops = { on_socket_ended, on_channel_gone };
    struct worker *worker = NEW(struct worker);
    struct error err;
    worker->spec = *spec;
    DL_APPEND(workers, worker);
    cleanup_close int data = start_process(worker, args, work, &err);
    if (data < 0) {
        tell_end(worker, &err);
        if (channel)
            channel_close(channel, &err, NO_BYTES);
        free_if_gone(worker);
    } else if (channel) {
        worker->has_channel = true;
        worker->bridge.conduit.withholds_eof = true;
        bridge_accept(&worker->bridge, &ops, channel, &channel_ops);
        bridge_open(&worker->bridge, steal_fd(&data));
    }
}

void serve_in_worker(struct channel *channel, struct reader *args, worker_fn *work)
{
    start_worker(channel, args, work, &(struct worker_options){ 0 });
}

void tell_workers_of_end(uint64_t token)
{
    struct worker *worker;
    DL_FOREACH (workers, worker)
        send(worker->run_ends, &token, sizeof token, MSG_NOSIGNAL);
}
