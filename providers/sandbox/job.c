/* Calls to drivers: each has a deadline, ends once, and ends outside the driver's own stack. */
#include "providers/sandbox/job.h"
#include "common/log.h"

struct managed_job {
    struct job job;
    job_end_fn *end; /* NULL once nobody waits for it */
    void *context;
    const char *what;
    uint64_t deadline_ms, began;
    struct timer deadline;
    struct soon ending;
    struct error outcome;
};

static struct managed_job *managed(struct job *job)
{
    return container_of(job, struct managed_job, job);
}

struct job *job_new(struct provider *provider, struct sandbox *sandbox, job_end_fn *end,
                    void *context)
{
    struct managed_job *self = NEW(struct managed_job);
    self->job.provider = provider;
    self->job.sandbox = sandbox ? sandbox_ref(sandbox) : NULL;
    self->end = end;
    self->context = context;
    return &self->job;
}

void *job_context(struct job *job)
{
    return managed(job)->context;
}

static const char *subject_of(const struct job *job)
{
    return job->sandbox ? job->sandbox->path : job->provider->name;
}

static void finish(struct soon *soon)
{
    struct managed_job *self = container_of(soon, struct managed_job, ending);
    if (self->end)
        steal (&self->end)(self->context, &self->job, self->outcome.code ? &self->outcome : NULL);
    if (self->job.sandbox)
        sandbox_unref(self->job.sandbox);
    buf_free(&self->job.result);
    free(self);
}

void job_done(struct job *job, const struct error *err)
{
    struct managed_job *self = managed(job);
    if (err)
        self->outcome = *err;
    log_action("%s: provider call (%s) took %d ms: %s", subject_of(job), self->what,
               (int)(monotonic_ms() - self->began), self->end ? log_outcome(err) : "cancelled");
    job->cancel = NULL;
    timer_stop(&self->deadline);
    soon_start(&self->ending, finish);
    /* A stream may speak at any moment, so its user must have it now. */
    if (job->stream && self->end)
        steal (&self->end)(self->context, job, NULL);
}

static void abandon(struct job *job, const struct error *why)
{
    if (job->cancel)
        steal (&job->cancel)(job);
    job->stream = NULL;
    job_done(job, why);
}

static void on_deadline(struct timer *timer)
{
    struct managed_job *self = container_of(timer, struct managed_job, deadline);
    abandon(&self->job,
            ERROR(ETIMEDOUT, "%s did not confirm the %s within %g s", self->job.provider->name,
                  self->what, (double)self->deadline_ms / 1000));
}

void job_run(struct job *job, job_fn *run, const char *what, uint64_t deadline_ms)
{
    struct managed_job *self = managed(job);
    self->what = what;
    self->began = monotonic_ms();
    log_action("%s: provider call (%s) begins", subject_of(job), what);
    self->deadline_ms = deadline_ms;
    if (deadline_ms)
        timer_start(&self->deadline, deadline_ms, on_deadline);
    if (job->provider->is_open)
        run(job);
    else
        job_done(job, &job->provider->trouble);
}

void job_cancel(struct job **slot)
{
    struct job *job = steal(slot);
    if (!job)
        return;
    managed(job)->end = NULL;
    abandon(job, NULL);
}
