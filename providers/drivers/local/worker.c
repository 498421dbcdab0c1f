#include "providers/drivers/local/worker.h"

#include "common/file.h"
#include "providers/drivers/local/process.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* In memory that the two processes share. */
struct worker_report {
    bool is_finished, made_nothing, used_template, leaves_trash;
    struct error error;
    size_t result_len;
    char result[MIB];
};

struct box_worker {
    struct job *job; /* NULL once nobody awaits it */
    job_fn *then, *next;
    pid_t pid;
    int pidfd;
    struct watch ended;
    struct worker_report *report;
};

static struct worker_report *own_report;

void worker_will_leave_trash(void)
{
    own_report->leaves_trash = true;
}

static void leave_daemon(void)
{
    setsid();
    reset_signals();
    close_others(NULL, 0);
    cleanup_close int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    umask(022);
}

/* A system call's errno means something else to the core: EACCES, there, is about credentials. */
static int code_for_core(int code)
{
    static const int understood[] = { EINVAL, EOPNOTSUPP, ENODEV, ETIMEDOUT,
                                      EEXIST, EHOSTDOWN,  EDQUOT };
    for_each_row (row, understood)
        if (*row == code)
            return code;
    return code == EAGAIN || code == EMFILE || code == ENFILE ? EDQUOT : EREMOTEIO;
}

static _Noreturn void work_and_report(struct job *job, work_fn *work, struct worker_report *report)
{
    leave_daemon();
    own_report = report;
    struct error err;
    if (work(job, &err) < 0)
        error_format(&report->error, code_for_core(err.code), "%s", err.text);
    else if (job->result.len > sizeof report->result)
        error_format(&report->error, EFBIG, "the answer is over %zu bytes", sizeof report->result);
    else
        memcpy(report->result, buf_span(&job->result).data, report->result_len = job->result.len);
    report->made_nothing = job->made_nothing;
    report->used_template = job->used_template;
    report->is_finished = true;
    _exit(0);
}

static void finish_job(const struct box_worker *worker, struct job *job, int status)
{
    const struct worker_report *report = worker->report;
    if (worker->next) {
        if (report->error.code)
            sandbox_set_error(job->sandbox, &report->error);
        job->cancel = NULL;
        worker->next(job);
        return;
    }
    if (!report->is_finished) {
        job_done(job, ERROR(EREMOTEIO, "the process that was doing it ended with status %d",
                            exit_status(status)));
        return;
    }
    job->made_nothing = report->made_nothing;
    job->used_template = report->used_template;
    buf_add(&job->result, report->result, report->result_len);
    if (!report->error.code && worker->then)
        worker->then(job);
    job_done(job, report->error.code ? &report->error : NULL);
}

static void worker_free(struct box_worker *worker)
{
    watch_stop(&worker->ended);
    close_at(&worker->pidfd);
    if (worker->report != MAP_FAILED)
        munmap(worker->report, sizeof *worker->report);
    free(worker);
}

/* The worker may not have made its process group yet. Its pid is not recycled until it is reaped.
 */
static void kill_group(pid_t leader)
{
    kill(leader, SIGKILL);
    kill(-leader, SIGKILL);
}

static void on_ended(struct watch *watch, int events)
{
    struct box_worker *worker = container_of(watch, struct box_worker, ended);
    int status = 0;
    struct job *job = worker->job;
    if (!worker->report->is_finished) {
        kill_group(worker->pid);
        if (job) /* someone else has killed it, which leaves as much undone as a cancel does */
            job->cancel(job);
    }
    waitpid(worker->pid, &status, 0);
    if (job)
        finish_job(worker, job, status);
    if (worker->report->leaves_trash)
        mount_empty_trash();
    worker_free(worker);
}

static struct box_worker *worker_new(struct job *job, work_fn *work, struct error *err)
{
    struct box_worker *worker = NEW(struct box_worker);
    worker->report = mmap(NULL, sizeof *worker->report, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    worker->pid = worker->report == MAP_FAILED ? -1 : fork();
    if (worker->pid == 0)
        work_and_report(job, work, worker->report);
    worker->pidfd = worker->pid < 0 ? -1 : open_pidfd(worker->pid);
    if (worker->pidfd >= 0) {
        watch_start(&worker->ended, worker->pidfd, UV_READABLE, on_ended);
        return worker;
    }
    job->made_nothing = worker->pid < 0;
    explain_fork(err);
    err->code = code_for_core(err->code);
    if (worker->pid > 0) {
        kill_group(worker->pid);
        waitpid(worker->pid, NULL, 0);
    }
    worker_free(worker);
    return NULL;
}

void worker_cancel(struct job *job)
{
    struct box_worker *worker = job->data;
    kill_group(worker->pid);
    worker->job = NULL;
}

void worker_start(struct job *job, work_fn *work, job_fn *then)
{
    struct error err;
    struct box_worker *worker = worker_new(job, work, &err);
    if (!worker) {
        job_done(job, &err);
        return;
    }
    worker->job = job;
    worker->then = then;
    job->data = worker;
    if (!job->cancel)
        job->cancel = worker_cancel;
}

static void let_worker_finish(struct job *job)
{
    struct box_worker *worker = job->data;
    worker->job = NULL;
}

void worker_start_before(struct job *job, work_fn *work, job_fn *next)
{
    struct box_worker *worker = worker_new(job, work, &(struct error){ 0 });
    if (!worker) {
        next(job);
        return;
    }
    worker->job = job;
    worker->next = next;
    job->data = worker;
    job->cancel = let_worker_finish;
}

void worker_start_detached(struct job *job, work_fn *work)
{
    struct error ignored;
    worker_new(job, work, &ignored);
}
