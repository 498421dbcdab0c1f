/* Calls to drivers: each has a deadline, ends once, and ends outside the driver's own stack. */
#include "providers/sandbox/job.h"
#include "common/log.h"
#include "providers/sandbox/home.h"

#include <utlist.h>

enum {
    SECOND_TRY_MS = 250
};

struct managed_job {
    struct job job;
    job_end_fn *end; /* NULL once nobody waits for it */
    void *context;
    job_fn *run;
    const char *what;
    uint64_t deadline_ms, began;
    struct timer deadline, second_try;
    struct soon ending;
    struct error outcome;
    struct managed_job *prev, *next; /* of its provider, from job_run until job_done */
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

static void end_job(struct job *job, const struct error *err)
{
    struct managed_job *self = managed(job);
    if (self->prev)
        DL_DELETE(job->provider->jobs, self);
    self->prev = NULL;
    timer_stop(&self->second_try);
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

int sandbox_create_is_sent(struct sandbox *sandbox, struct error *err)
{
    sandbox->is_create_sent = true;
    return sandbox_save(sandbox, err);
}

void sandbox_create_is_answered(struct sandbox *sandbox)
{
    sandbox->is_create_sent = false;
}

/* The provider may still be at work on a create that it never answered. */
static bool may_appear(struct sandbox *sandbox)
{
    if (!sandbox->is_create_sent || sandbox->id)
        return false;
    if (!sandbox->may_appear_until)
        sandbox->may_appear_until = monotonic_ms() + sandbox->provider->create_doubt_ms;
    return monotonic_ms() < sandbox->may_appear_until;
}

static void try_again(struct timer *timer)
{
    struct managed_job *self = container_of(timer, struct managed_job, second_try);
    self->run(&self->job);
}

void job_done(struct job *job, const struct error *err)
{
    struct managed_job *self = managed(job);
    bool is_deletion = self->run == job->provider->driver->destroy;
    if (is_deletion && err && err->code == ENODEV && may_appear(job->sandbox)) {
        job->cancel = NULL;
        timer_start(&self->second_try, SECOND_TRY_MS, try_again);
    } else {
        end_job(job, err);
    }
}

static void abandon(struct job *job, const struct error *why)
{
    if (job->cancel)
        steal (&job->cancel)(job);
    job->stream = NULL;
    end_job(job, why);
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
    struct error elsewhere;
    DL_APPEND(job->provider->jobs, self);
    self->run = run;
    self->what = what;
    self->began = monotonic_ms();
    log_action("%s: provider call (%s) begins", subject_of(job), what);
    self->deadline_ms = deadline_ms;
    if (deadline_ms)
        timer_start(&self->deadline, deadline_ms, on_deadline);
    if (!job->provider->is_open)
        end_job(job, &job->provider->trouble);
    else if (!job->sandbox || home_check(job->sandbox, &elsewhere) == 0 ||
             (run == job->provider->driver->inspect && home_can_be_probed(job->sandbox)))
        run(job);
    else if (job->sandbox->state == SB_GONE) /* its home said so, and no other has traces of it */
        end_job(job, ERROR(ENODEV, "%s is gone", job->sandbox->path));
    else
        end_job(job, &elsewhere);
}

void job_cancel(struct job **slot)
{
    struct job *job = steal(slot);
    if (!job)
        return;
    managed(job)->end = NULL;
    abandon(job, NULL);
}

void jobs_abandon(struct provider *provider, const struct error *why)
{
    while (provider->jobs)
        abandon(&provider->jobs->job, why);
}
