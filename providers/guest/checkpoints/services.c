/*
 * The supervisor's share of checkpoints. Workers do the work, and take turns under the store's
 * lock. Only the supervisor sees every mount, so it is here that a restore is kept apart from runs
 * and from copies of the sandbox, and that mounts hear of each other's checkpoints.
 */
#include "providers/guest/checkpoints/checkpoints.h"
#include "providers/guest/runs/runs.h"

#include <utlist.h>

/* A channel that means something for as long as it is open. */
struct open_channel {
    struct channel *channel;
    struct open_channel **list, *prev, *next;
};

struct store_job {
    worker_fn *work; /* NULL if it only waits for its turn */
    struct buf args;
    store_job_fn *done;
    void *context;
    bool has_begun;
    struct store_job *prev, *next;
};

static struct open_channel *watchers, *holds;
static struct store_job *jobs;
static struct guest_timer next_job;
static unsigned restores;

static void on_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct open_channel *open = channel->owner;
    DL_DELETE(*open->list, open);
    free(open);
}

static void keep_open(struct channel *channel, struct open_channel **list)
{
    static const struct channel_ops ops = { .closed = on_closed };
    struct open_channel *open = NEW(struct open_channel);
    *open = (struct open_channel){ channel, list };
    DL_APPEND(*list, open);
    channel_accept(channel, &ops, open);
}

static void announce_change(void)
{
    struct open_channel *watcher;
    DL_FOREACH (watchers, watcher)
        if (!channel_queued(watcher->channel))
            channel_write(watcher->channel, span_of("!"));
}

void watch_checkpoints_service(struct channel *channel, struct reader *args)
{
    keep_open(channel, &watchers);
}

static void on_store_changed(void *context, const struct error *err)
{
    announce_change();
}

void checkpoint_service(struct channel *channel, struct reader *args)
{
    start_worker(channel, args, checkpoint_worker, &(struct worker_options){ on_store_changed });
}

void drop_checkpoint_service(struct channel *channel, struct reader *args)
{
    start_worker(channel, args, drop_checkpoint_worker,
                 &(struct worker_options){ on_store_changed });
}

/* The queue of jobs. */

static void begin_next_job(struct guest_timer *timer);

static void on_job_done(void *context, const struct error *err)
{
    cleanup_free struct store_job *job = context;
    DL_DELETE(jobs, job);
    buf_free(&job->args);
    if (job->work)
        announce_change();
    if (job->done)
        job->done(job->context, err);
    timer_start(&next_job, 0, begin_next_job);
}

static void begin_next_job(struct guest_timer *timer)
{
    struct store_job *job = jobs;
    if (!job || job->has_begun || restores)
        return;
    job->has_begun = true;
    if (job->work)
        start_worker(NULL, &(struct reader){ buf_span(&job->args) }, job->work,
                     &(struct worker_options){ on_job_done, job });
    else
        on_job_done(job, NULL);
}

struct store_job *store_job_add(worker_fn *work, struct span args, store_job_fn *done,
                                void *context)
{
    struct store_job *job = NEW(struct store_job);
    *job = (struct store_job){ .work = work, .done = done, .context = context };
    buf_add_span(&job->args, args);
    DL_APPEND(jobs, job);
    timer_start(&next_job, 0, begin_next_job);
    return job;
}

void store_job_disown(struct store_job *job)
{
    job->done = NULL;
}

static void on_jobs_awaited(void *channel, const struct error *err)
{
    channel_close(channel, NULL, NO_BYTES);
}

static void on_waiter_closed(struct channel *channel, const struct error *err, struct span result)
{
    store_job_disown(channel->owner);
}

void await_checkpoints_service(struct channel *channel, struct reader *args)
{
    static const struct channel_ops ops = { .closed = on_waiter_closed };
    channel_accept(channel, &ops, store_job_add(NULL, NO_BYTES, on_jobs_awaited, channel));
}

/* Restores. */

bool is_restoring(void)
{
    return restores > 0;
}

static void on_restore_ended(void *context, const struct error *err)
{
    restores--;
    announce_change();
    timer_start(&next_job, 0, begin_next_job);
}

static int check_may_restore(struct error *err)
{
    const char *run = runs_first_busy();
    const struct store_job *job;
    if (run)
        return error_set(err, EBUSY, "run %s still has processes: kill it first", run);
    if (holds)
        return error_set(err, EBUSY, "the sandbox is being copied: try again");
    DL_FOREACH (jobs, job)
        if (job->work)
            return error_set(err, EBUSY, "the end of a run is being saved: try again");
    return 0;
}

/* A caller that has lost its channel has been told of a failure, and may go on to other work. */
void restore_service(struct channel *channel, struct reader *args)
{
    struct error err;
    if (check_may_restore(&err) < 0) {
        channel_close(channel, &err, NO_BYTES);
        return;
    }
    restores++;
    start_worker(channel, args, restore_worker,
                 &(struct worker_options){ on_restore_ended, .dies_with_channel = true });
}

void hold_restores_service(struct channel *channel, struct reader *args)
{
    if (restores) {
        channel_close(channel, ERROR(EBUSY, "a checkpoint is being restored"), NO_BYTES);
    } else if (get_u8(args)) {
        keep_open(channel, &holds);
        channel_write(channel, span_of("!"));
    } else {
        channel_close(channel, NULL, NO_BYTES);
    }
}
