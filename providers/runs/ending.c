/* Makes a run's start and end known, each once and in order. */
#include "providers/runs/follow.h"
#include "providers/sandbox/journal.h"
#include "providers/sandbox/part.h"

static void show_held(struct run *run)
{
    struct error err;
    if (run->follower && capture_show_held(run->follower->capture, true, &err) < 0)
        run_set_error(run, &err);
}

void run_tell_start(struct run *run, int64_t time, uint32_t pid)
{
    struct journal *journal = run->sandbox->journal;
    cleanup_buf struct buf command = { 0 };
    run_describe(run, &command);
    run->started_at = time;
    run->pid = pid;
    run_enter(run, RUN_RUNNING);
    if (!run->is_main && journal_room(run->sandbox, &(struct error){ 0 }))
        journal_say(journal, run->id, '$', buf_span(&command));
    journal_event(journal, run->id, &run->events, "run.started", NULL);
    run_keep(run);
}

static void tell_end(struct run *run)
{
    struct journal *journal = run->sandbox->journal;
    cleanup_buf struct buf line = { 0 };
    run->ended_here_at = realtime_ns();
    run_enter(run, RUN_ENDED);
    buf_puts(&line, "exit ");
    run_render_exit(run, &line);
    journal_say(journal, run->id, '=', buf_span(&line));
    journal_event(journal, run->id, &run->events, "run.ended",
                  json_pack("{s:o, s:s, s:s*}", "exit", run_exit_json(run), "status",
                            run_status(run), "reason", run->end.reason));
    if (run->end.outcome >= OUTCOME_FAILED && run->end.reason)
        run_set_error(run, ERROR(EIO, "run %s %s: %s", run->id,
                                 run->end.outcome == OUTCOME_LOST ? "was lost" : "failed",
                                 run->end.reason));
}

/* Publishes whatever is due: the end, once the workspace has settled, and that all is over. */
void run_publish(struct run *run)
{
    bool ends = run->end.outcome && run->is_settled && run->phase != RUN_ENDED;
    bool completes = run->is_over && !run->is_done && (ends || run->phase == RUN_ENDED);
    if (!run->is_listed || (!ends && !completes))
        return;
    if (ends)
        tell_end(run);
    if (completes) {
        run_unfollow(run);
        run_mark_done(run);
    }
    run_keep(run);
    if (!sandbox_has_live_runs(run->sandbox))
        journal_rest(run->sandbox->journal);
    if (ends)
        tell_parts(run_ended, run->sandbox, run->id);
    run_changed(run);
}

static void on_settled(void *context, const struct error *err, struct span result)
{
    struct run *run = context;
    run->is_settled = true;
    run_publish(run);
    run_unref(run);
}

void run_take_end(struct run *run, const struct run_end *end)
{
    struct error reason; /* one line, and text */
    error_format(&reason, EIO, "%s", end->reason ? end->reason : "");
    run->end = *end;
    run->end.reason = reason.text[0] ? xstrdup(reason.text) : NULL;
}

void run_settle(struct run *run)
{
    if (run->phase == RUN_ENDED || run->is_settling)
        return;
    run->is_settling = true;
    sandbox_settle(run->sandbox, run->token, op_then(on_settled, run_ref(run)));
}

void run_abandon(struct run *run, enum outcome outcome, const char *reason)
{
    if (run->is_done || !run->is_listed)
        return;
    run_ref(run);
    show_held(run);
    run_unfollow(run);
    buf_free(&run->draft[DRAFT_ENV]);
    if (!run->end.outcome)
        run_take_end(run, &(struct run_end){ realtime_ns(), outcome, .reason = reason });
    /* There is no workspace left to wait for, or the run never touched it. */
    run->is_settled |= outcome == OUTCOME_LOST || run->phase < RUN_RUNNING;
    run->is_over = true;
    run_publish(run);
    run_settle(run);
    run_unref(run);
}

struct failing {
    struct run *run;
    struct error why;
};

static void on_stopped(void *context, const struct error *err, struct span result)
{
    cleanup_free struct failing *failing = context;
    struct run *run = failing->run;
    if (err && run->follower) { /* it has failed, but is not done: its processes may live */
        run->follower->owes_kill = true;
        run_settle(run);
    } else {
        run_abandon(run, OUTCOME_FAILED, failing->why.text);
    }
    run_unref(run);
}

/* Its journal cannot be kept, so it must not run on unseen. The guest notes why, for any mount. */
void run_fail(struct run *run, const struct error *why)
{
    struct failing *failing = NEW(struct failing);
    *failing = (struct failing){ run_ref(run), *why };
    run_set_error(run, why);
    if (run->phase != RUN_ENDED) { /* an end that is not yet published does not count */
        free((char *)run->end.reason);
        run_take_end(run, &(struct run_end){ realtime_ns(), OUTCOME_FAILED, .reason = why->text });
    }
    if (run->follower) {
        run->follower->is_failing = true;
        follower_stop(run->follower);
    }
    cleanup_buf struct buf args = { 0 };
    put_string(&args, run->id);
    put_u64(&args, 0);
    put_string(&args, why->text);
    if (run->is_main)
        on_stopped(failing, NULL, NO_BYTES);
    else
        link_call(run->sandbox->link, SERVICE_KILL, buf_span(&args), op_then(on_stopped, failing));
}
