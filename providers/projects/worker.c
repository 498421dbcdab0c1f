#include "providers/projects/worker.h"

#include "common/conduit.h"
#include "common/descriptors.h"
#include "journal/journal.h"
#include "journal/state.h"
#include "providers/sandbox/records.h"
#include "providers/sandbox/trash.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <utlist.h>

enum {
    PROGRESS_MS = 2000
};

/* In memory that the two processes share. */
struct work_report {
    _Atomic bool is_finished;
    struct error error;
    char progress[128];
    size_t result_len;
    char result[64 * KIB];
};

struct project_worker {
    struct sandbox *sandbox;
    struct op *op;
    const char *what;
    uint64_t timeout_ms;
    char *scratch; /* below the state directory */
    pid_t pid;
    int socket, lifeline; /* the second is a pipe that ends when the process does */
    struct watch traffic, ending;
    struct conduit conduit;
    struct timer deadline, ticker;
    struct error failure; /* why the daemon ended the process */
    struct work_report *report;
    struct project_worker *next;
};

static struct project_worker *workers;

/* The worker's process. */

static struct work_report *own_report;

void work_progress(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(own_report->progress, sizeof own_report->progress, format, args);
    va_end(args);
}

int work_give_up(struct work *work, const struct error *err)
{
    own_report->error = *err;
    own_report->is_finished = true;
    shutdown(work->wire.fd, SHUT_WR);
    wire_await_end(&work->wire, &(struct error){ 0 });
    return -1;
}

static _Noreturn void be_worker(const struct project_worker *worker, const struct worker_spec *spec,
                                int socket, int lifeline)
{
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    reset_signals();
    signal(SIGPIPE, SIG_IGN);
    close_others((int[]){ socket, lifeline, spec->output ? spec->output : socket }, 3);
    umask(022);
    own_report = worker->report;

    struct work work = {
        .wire.fd = socket,
        .scratch = xasprintf("%s/%s", state_path(), worker->scratch),
        .kept = xasprintf("%s/%s", state_path(), project_dir(worker->sandbox)),
        .output = spec->output,
        .argument = spec->argument,
    };
    struct error err;
    if (make_dirs(AT_FDCWD, work.scratch, 0700) < 0 || chdir(work.scratch) < 0)
        error_format_errno(&own_report->error, "cannot make %s", work.scratch);
    else if (spec->work(&work, &err) < 0)
        own_report->error = err;
    else if (work.result.len > sizeof own_report->result)
        error_format(&own_report->error, EFBIG, "%s gave too long an answer", spec->what);
    else
        memcpy(own_report->result, buf_span(&work.result).data,
               own_report->result_len = work.result.len);
    own_report->is_finished = true;
    remove_tree(AT_FDCWD, work.scratch);
    _exit(0);
}

/* The daemon. */

char *project_dir(const struct sandbox *sandbox)
{
    cleanup_free char *records = sandbox_record_dir(sandbox->provider, sandbox->name);
    return xasprintf("%s/project", records);
}

/* It may not have made its group yet. Until it is reaped, its number is no one else's. */
static void end_process(struct project_worker *worker, const struct error *why)
{
    if (worker->report->is_finished && worker->report->error.code)
        why = &worker->report->error;
    if (!worker->failure.code)
        worker->failure = *why;
    kill(worker->pid, SIGKILL);
    kill(-worker->pid, SIGKILL);
}

static void update_traffic(struct project_worker *worker)
{
    const struct conduit *conduit = &worker->conduit;
    if (conduit_has_sent_all(conduit))
        shutdown(worker->socket, SHUT_WR);
    watch_set(&worker->traffic, (conduit_reads(conduit) ? UV_READABLE : 0) |
                                    (conduit->inbound.len ? UV_WRITABLE : 0));
}

/* A socket that fails means that the process has ended, and on_ended hears of that. */
static void on_traffic(struct watch *watch, int events)
{
    struct project_worker *worker = container_of(watch, struct project_worker, traffic);
    if (events & UV_WRITABLE)
        conduit_deliver(&worker->conduit, worker->socket, NO_BYTES);
    if (events & UV_READABLE && conduit_reads(&worker->conduit) &&
        conduit_collect(&worker->conduit, worker->socket) < 0)
        worker->conduit.socket_ended = true;
    update_traffic(worker);
}

static void on_data(struct channel *channel, struct span bytes)
{
    struct project_worker *worker = channel->owner;
    conduit_deliver(&worker->conduit, worker->socket, bytes);
    update_traffic(worker);
}

static void on_writable(struct channel *channel)
{
    struct project_worker *worker = channel->owner;
    worker->conduit.awaits_room = false;
    update_traffic(worker);
}

static void on_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct project_worker *worker = channel->owner;
    worker->conduit.channel = NULL;
    worker->conduit.channel_ended = true;
    link_count_call(worker->sandbox->link, -1);
    if (!err)
        shutdown(worker->socket, SHUT_RD); /* so that a write fails, and does not wait for ever */
    else if (!worker->report->is_finished || worker->report->error.code)
        end_process(worker, err);
    update_traffic(worker);
}

static void worker_finish(struct project_worker *worker, const struct error *err)
{
    LL_DELETE(workers, worker);
    timer_stop(&worker->deadline);
    timer_stop(&worker->ticker);
    watch_stop(&worker->traffic);
    watch_stop(&worker->ending);
    close_at(&worker->socket);
    close_at(&worker->lifeline);
    if (worker->conduit.channel) {
        channel_close(worker->conduit.channel, err, NO_BYTES);
        link_count_call(worker->sandbox->link, -1);
    }
    if (faccessat(state_dir(), worker->scratch, F_OK, 0) == 0 &&
        journal_discard(worker->scratch, &(struct error){ 0 }) == 0)
        empty_trash_soon();

    if (!err)
        buf_add(&worker->op->result, worker->report->result, worker->report->result_len);
    sandbox_unuse(worker->sandbox);
    op_finish(worker->op, err);
    sandbox_unref(worker->sandbox);
    if (worker->report != MAP_FAILED)
        munmap(worker->report, sizeof *worker->report);
    buf_free(&worker->conduit.inbound);
    free(worker->scratch);
    free(worker);
}

static void on_ended(struct watch *watch, int events)
{
    struct project_worker *worker = container_of(watch, struct project_worker, ending);
    const struct work_report *report = worker->report;
    if (!report->is_finished)
        end_process(worker, ERROR(EIO, "the process that was %s ended early", worker->what));
    kill(-worker->pid, SIGKILL); /* One that gave up may have left a git at work. */
    waitpid(worker->pid, NULL, 0);
    worker_finish(worker, worker->failure.code ? &worker->failure
                          : report->error.code ? &report->error
                                               : NULL);
}

static void on_deadline(struct timer *timer)
{
    struct project_worker *worker = container_of(timer, struct project_worker, deadline);
    end_process(worker, ERROR(ETIMEDOUT, "%s took over %g s", worker->what,
                              (double)worker->timeout_ms / 1000));
}

static void on_tick(struct timer *timer)
{
    struct project_worker *worker = container_of(timer, struct project_worker, ticker);
    const char *progress = worker->report->progress;
    if (*progress)
        sandbox_say(worker->sandbox, "%s: %.*s", worker->what, (int)sizeof worker->report->progress,
                    progress);
    timer_start(timer, PROGRESS_MS, on_tick);
}

static int start_process(struct project_worker *worker, const struct worker_spec *spec)
{
    int sockets[2] = { -1, -1 }, lifeline[2] = { -1, -1 };
    if (worker->report != MAP_FAILED && pipe2(lifeline, O_CLOEXEC) == 0 &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0) {
        for_each_row (end, sockets)
            widen_socket(*end);
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        if ((worker->pid = fork()) == 0)
            be_worker(worker, spec, sockets[1], lifeline[1]);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    worker->socket = sockets[0];
    worker->lifeline = lifeline[0];
    close_at(&sockets[1]);
    close_at(&lifeline[1]);
    return worker->pid > 0 ? 0 : -1;
}

void worker_run(struct sandbox *sandbox, const struct worker_spec *spec, struct op *op)
{
    static const struct channel_ops ops = { WORKER_WINDOW, on_data, NULL, on_writable, on_closed };
    cleanup_free char *dir = project_dir(sandbox);
    struct project_worker *worker = NEW(struct project_worker);
    *worker = (struct project_worker){
        sandbox_ref(sandbox),
        op,
        spec->what,
        spec->timeout_ms,
        .scratch = xasprintf("%s/scratch/%016" PRIx64, dir, random_id()),
        .socket = -1,
        .lifeline = -1,
        .report = mmap(NULL, sizeof *worker->report, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0),
    };
    sandbox_use(sandbox);
    LL_PREPEND(workers, worker);

    struct error err;
    /* The process and its git reach the state directory by path, and would make it anew there. */
    if (state_check_unmoved(&err) < 0) {
        worker_finish(worker, &err);
        return;
    }
    if (spec->service) {
        worker->conduit.channel =
            link_open(sandbox->link, spec->service, spec->args, &ops, worker, &err);
        if (!worker->conduit.channel) {
            worker_finish(worker, &err);
            return;
        }
        link_count_call(sandbox->link, +1);
        channel_advance_credit(worker->conduit.channel, WORKER_WINDOW);
    }
    if (start_process(worker, spec) < 0) {
        error_format_errno(&err, "cannot start a process for %s", spec->what);
        worker_finish(worker, &err);
        return;
    }
    watch_start(&worker->traffic, worker->socket, spec->service ? UV_READABLE : 0, on_traffic);
    watch_start(&worker->ending, worker->lifeline, UV_READABLE, on_ended);
    timer_start(&worker->ticker, PROGRESS_MS, on_tick);
    if (spec->timeout_ms)
        timer_start(&worker->deadline, spec->timeout_ms, on_deadline);
}

void workers_cancel(const struct sandbox *sandbox, const struct error *why)
{
    struct project_worker *worker;
    LL_FOREACH (workers, worker)
        if (worker->sandbox == sandbox)
            end_process(worker, why);
}
