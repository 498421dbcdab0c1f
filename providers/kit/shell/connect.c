#include "providers/kit/shell/bootstrap.h"

static void cancel(struct job *job)
{
    bootstrap_free(job->data);
}

static void on_greeted(void *context, const struct error *err)
{
    struct job *job = context;
    if (err)
        bootstrap_free(job->data);
    else
        job->stream = bootstrap_stream(job->data);
    job_done(job, err);
}

void bootstrap_connect(struct job *job, struct stream *shell, const char *dir)
{
    job->cancel = cancel;
    job->data = bootstrap_start(shell, &(struct bootstrap_spec){ .dir = dir }, on_greeted, job);
}
