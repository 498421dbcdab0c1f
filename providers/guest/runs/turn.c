#include "providers/guest/runs/turn.h"

#include "common/checkpoint_name.h"
#include "providers/guest/checkpoints/checkpoints.h"
#include "providers/guest/runs/shell.h"

enum {
    QUEUED_AFTER_MS = 5000 /* well within the time that a mount waits for the answer to a start */
};

static struct store_job *add_checkpoint_job(struct guest_run *run, worker_fn *work,
                                            store_job_fn *done)
{
    cleanup_free char *name = xasprintf(RUN_CHECKPOINT_PREFIX "%s", run->spec.id);
    cleanup_buf struct buf args = { 0 };
    put_string(&args, name);
    put_u64(&args, run->spec.token);
    return store_job_add(run->spec.flags & RUN_CHECKPOINT ? work : NULL, buf_span(&args), done,
                         run);
}

static void stop_waiting(struct guest_run *run)
{
    if (run->turn.job)
        store_job_disown(steal(&run->turn.job));
    timer_stop(&run->turn.timer);
}

static void start_alone(struct guest_run *run)
{
    struct error err;
    run->runner = NULL;
    if (solo_start(run, &err) < 0) {
        run_not_started(run, &err);
        run_gone(run);
    }
}

static void on_turn(void *context, const struct error *err)
{
    struct guest_run *run = context;
    run->turn.job = NULL;
    if (run->kill_signal)
        return; /* its runner is already ending it */
    timer_stop(&run->turn.timer);
    if (err)
        run_not_started(run, ERROR(err->code,
                                   "its checkpoint " RUN_CHECKPOINT_PREFIX "%s cannot be taken: %s",
                                   run->spec.id, err->text));
    if (run->shell && err)
        run_kill(run, OUTCOME_FAILED, NULL, 0);
    else if (run->shell)
        shell_review(run->shell);
    else if (err)
        run_gone(run);
    else
        start_alone(run);
}

static void on_long_wait(struct guest_timer *timer)
{
    run_queued(container_of(timer, struct guest_run, turn.timer));
}

bool turn_has_come(struct guest_run *run)
{
    if (!run->turn.has_asked && ((run->spec.flags & RUN_CHECKPOINT) || is_restoring())) {
        run->turn.has_asked = true;
        run->turn.job = add_checkpoint_job(run, run_start_worker, on_turn);
        timer_start(&run->turn.timer, QUEUED_AFTER_MS, on_long_wait);
    }
    return !run->turn.job;
}

static void on_killed(struct guest_timer *timer)
{
    start_alone(container_of(timer, struct guest_run, turn.timer));
}

/* As in a shell's queue, it gets a process to be killed, so that its exit status is a real one. */
static void kill_waiting(struct guest_run *run)
{
    timer_start(&run->turn.timer, 0, on_killed);
}

static bool signal_waiting(struct guest_run *run, int number)
{
    return false;
}

static struct tree_usage measure_waiting(struct guest_run *run)
{
    return (struct tree_usage){ 0 };
}

int turn_start_solo(struct guest_run *run, struct error *err)
{
    static const struct runner waiting = { kill_waiting, signal_waiting, measure_waiting };
    if (run->kill_signal || turn_has_come(run))
        return solo_start(run, err);
    run->runner = &waiting;
    return 0;
}

void turn_end(struct guest_run *run)
{
    stop_waiting(run);
    if (run->turn.has_asked && (run->spec.flags & RUN_CHECKPOINT))
        add_checkpoint_job(run, run_end_worker, NULL);
}
