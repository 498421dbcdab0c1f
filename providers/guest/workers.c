/* Work that may block is done by a worker, a process of its own, and never by the supervisor. */
#include "common/descriptors.h"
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

static void worker_free(struct worker *worker)
{
    watch_close(&worker->verdict);
    close_at(&worker->run_ends);
    buf_free(&worker->said);
    free(worker);
}

static void free_if_gone(struct worker *worker)
{
    if (worker->has_channel || worker->process.pid)
        return;
    DL_DELETE(workers, worker);
    worker_free(worker);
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

/* `data` is the worker's end of the socket that carries its bytes. */
static int start_process(struct worker *worker, int data, struct reader *args, worker_fn *work)
{
    int verdict[2] = { -1, -1 }, run_ends[2] = { -1, -1 };
    pid_t pid = -1;
    if (make_pair(verdict) == 0 && make_pair(run_ends) == 0)
        pid = fork_clean((int[]){ data, verdict[THEIRS], run_ends[THEIRS], guest.dir }, 4);
    if (pid == 0) {
        guest.run_ends = run_ends[THEIRS];
        be_worker(data, verdict[THEIRS], args, work);
    }
    close_at(&verdict[THEIRS]);
    close_at(&run_ends[THEIRS]);
    worker->verdict.fd = verdict[OURS];
    worker->run_ends = run_ends[OURS];
    if (pid < 0)
        return -1;
    worker->process = (struct guest_child){ pid, on_process_ended };
    child_watch(&worker->process);
    return 0;
}

static int make_data_pair(int *ours, int *theirs)
{
    int ends[2] = { -1, -1 }, result = make_pair(ends);
    for_each_row (end, ends)
        widen_socket(*end);
    *ours = ends[OURS];
    *theirs = ends[THEIRS];
    return result;
}

/* `data` is our end of the worker's socket, or -1 if the daemon has that end. */
static void join_channel(struct worker *worker, struct channel *channel, int data)
{
    static const struct channel_ops with_bytes = BRIDGE_CHANNEL(MAX(WORKER_WINDOW, MUX_FLIGHT_MAX)),
                                    without_bytes = BRIDGE_CHANNEL(0);
    static const struct bridge_ops ops = { on_socket_ended, on_channel_gone };
    worker->has_channel = true;
    worker->bridge.conduit.withholds_eof = true;
    bridge_accept(&worker->bridge, &ops, channel, data < 0 ? &without_bytes : &with_bytes);
    if (data < 0)
        watch_set(&worker->verdict, EPOLLIN);
    else
        bridge_open(&worker->bridge, data);
}

void start_worker(struct channel *channel, struct reader *args, worker_fn *work,
                  const struct worker_options *spec)
{
    struct worker *worker = NEW(struct worker);
    *worker = (struct worker){ *spec, .verdict = { -1, on_verdict }, .run_ends = -1 };
    cleanup_close int ours = -1;
    cleanup_close int theirs = channel ? take_offered_socket(channel) : -1;
    if ((theirs < 0 && make_data_pair(&ours, &theirs) < 0) ||
        start_process(worker, theirs, args, work) < 0) {
        struct error err;
        error_errno(&err, "the helper cannot start a worker process");
        tell_end(worker, &err);
        if (channel)
            channel_close(channel, &err, NO_BYTES);
        worker_free(worker);
        return;
    }
    DL_APPEND(workers, worker);
    if (channel)
        join_channel(worker, channel, steal_fd(&ours));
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
