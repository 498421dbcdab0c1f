/* runs/main, whose output and end the provider reports. */
#include "providers/runs/ending.h"
#include "providers/runs/follower.h"
#include "providers/sandbox/job.h"

enum {
    LOG_RETRY_MS = 1000,
    LOG_CATCH_UP_MS = 300, /* a provider does not say when its log's backlog is over */
};

static void on_log_failure(struct timer *timer)
{
    struct follower *follower = container_of(timer, struct follower, log_timer);
    run_fail(follower->run, &follower->log_failure);
}

void main_output(struct job *job, int stream, struct span bytes)
{
    struct follower *follower = job_context(job);
    if (follower->is_failing)
        return;
    uint64_t offset = follower->log_offset[stream];
    follower->log_offset[stream] += bytes.len;
    follower->is_failing =
        follower_store(follower, stream, offset, bytes, NULL, &follower->log_failure) < 0;
    /* Ending the job from within the driver's own call would pull its state from under it. */
    if (follower->is_failing)
        timer_start(&follower->log_timer, 1, on_log_failure);
    run_changed(follower->run);
}

void main_ended(struct job *job, int exit, const char *reason)
{
    struct run *run = ((struct follower *)job_context(job))->run;
    enum outcome outcome = exit < 0                    ? OUTCOME_LOST
                           : (run->flags & RUN_KILLED) ? OUTCOME_KILLED
                                                       : OUTCOME_EXITED;
    if (!phase_knows_end(run->phase))
        run_take_end(run,
                     &(struct run_end){ realtime_ns(), outcome, (uint8_t)exit, .reason = reason });
}

static void listen_again(struct timer *timer)
{
    follower_listen(container_of(timer, struct follower, log_timer));
}

static void on_log_end(void *context, struct job *job, const struct error *err)
{
    struct follower *follower = context;
    struct run *run = follower->run;
    follower->log = NULL;
    if (follower->is_failing)
        return;
    if (phase_knows_end(run->phase) || (err && err->code == ENODEV)) {
        run_abandon(run, OUTCOME_LOST, err ? err->text : NULL);
        return;
    }
    if (err)
        run_set_error(run, err);
    timer_start(&follower->log_timer, LOG_RETRY_MS, listen_again);
    run_changed(run);
}

static void on_caught_up(struct timer *timer)
{
    run_changed(container_of(timer, struct follower, log_timer)->run);
}

void listen_to_log(struct follower *follower)
{
    struct sandbox *sandbox = follower->run->sandbox;
    if (follower->run->phase == RUN_SUBMITTED)
        run_take_start(follower->run, 0, 0);
    memset(follower->log_offset, 0, sizeof follower->log_offset);
    timer_start(&follower->log_timer, LOG_CATCH_UP_MS, on_caught_up);
    follower->log = job_new(sandbox->provider, sandbox, on_log_end, follower);
    job_run(follower->log, sandbox->provider->driver->follow_main, "log", 0);
}
