#include "providers/runs/ending.h"

#include "providers/link/link.h"
#include "providers/runs/follower.h"
#include "providers/runs/quota.h"
#include "providers/runs/record.h"
#include "providers/runs/roster.h"
#include "providers/runs/transient.h"
#include "providers/sandbox/journal.h"
#include "providers/sandbox/part.h"

enum {
    END_RETRY_MS = 1000
};

void run_take_start(struct run *run, int64_t time, uint32_t pid)
{
    bool is_main = run_is_main(run);
    bool shows_command = !is_main && !(run->flags & RUN_TRANSIENT) &&
                         journal_room(run->sandbox, &(struct error){ 0 });
    run->started_at = is_main ? time : MAX(time, 1); /* 0 would mean that it has not started */
    run->pid = pid;
    run_advance(run, ON_STARTED);
    run->unannounced[ANNOUNCE_START] =
        EVERY_JOURNAL_FILE & ~IN_RUN_INFO & ~(shows_command ? 0 : IN_OUTPUT);
    run_keep(run);
}

/* The guest knows only that a kill was ordered, and not which verb or limit was behind it. */
static const char *explain_kill(const struct sandbox *sandbox)
{
    if (sandbox->intent == INTENT_DESTROY)
        return sandbox_is_past_ttl(sandbox) ? "its sandbox reached its ttl"
                                            : "its sandbox was destroyed";
    return lifecycle_is_stopping(sandbox) ? "its sandbox was stopped" : NULL;
}

static void set_end(struct run *run, const struct run_end *end)
{
    const char *given = end->reason && *end->reason ? end->reason : NULL;
    if (!given && end->outcome == OUTCOME_KILLED)
        given = explain_kill(run->sandbox);
    /* An error's text is one bounded line of printable text, whatever the guest sent. */
    char *reason = given ? xstrdup(ERROR(EIO, "%s", given)->text) : NULL;
    free((char *)run->end.reason);
    run->end = *end;
    run->end.reason = reason;
}

void run_take_end(struct run *run, const struct run_end *end)
{
    set_end(run, end);
    run->usage.measured_at = 0; /* that was of processes which may have ended */
    run_advance(run, ON_END_KNOWN);
}

static void tell_watchers(struct run *run)
{
    if (!sandbox_has_live_runs(run->sandbox))
        journal_rest(run->sandbox->journal);
    run_changed(run);
    transient_remove_if_over(run);
}

static void on_end_retry(struct timer *timer);

/* An end that is not on record could read differently after a remount, so it is not shown. */
static void show_end(struct run *run)
{
    enum run_phase next = phase_after(run->phase, ON_END_RECORDED);
    struct error err;
    if (!run->is_listed || next == run->phase)
        return;
    run->ended_here_at = realtime_ns();
    run->unannounced[ANNOUNCE_END] =
        EVERY_JOURNAL_FILE & ~(run->flags & RUN_TRANSIENT ? IN_OUTPUT : 0);
    if (run_commit_as(run, next, &err) < 0) {
        run->unannounced[ANNOUNCE_END] = 0;
        run_set_error(run,
                      ERROR(err.code,
                            "run %s has ended, but its exit waits until that can be recorded: %s",
                            run->id, err.text));
        timer_start(&run->end_retry, END_RETRY_MS, on_end_retry);
        run_changed(run);
        return;
    }
    timer_stop(&run->end_retry);
    run_advance(run, ON_END_RECORDED);
    run_weigh(run);
    if (run->end.outcome >= OUTCOME_FAILED && run->end.reason)
        run_set_error(run, ERROR(EIO, "run %s %s: %s", run->id,
                                 run->end.outcome == OUTCOME_LOST ? "was lost" : "failed",
                                 run->end.reason));
    tell_parts(run_ended, run->sandbox, run->id);
    tell_watchers(run);
}

static void on_settled(void *context, const struct error *err, struct span result)
{
    show_end(context);
    run_unref(context);
}

static void on_end_retry(struct timer *timer)
{
    on_settled(run_ref(container_of(timer, struct run, end_retry)), NULL, NO_BYTES);
}

void run_settle(struct run *run)
{
    if (!run_has_ended(run))
        sandbox_settle(run->sandbox, run->token, op_then(on_settled, run_ref(run)));
}

void run_close(struct run *run)
{
    run_unfollow(run);
    if (!run_advance(run, ON_SOURCE_CLOSED) || run->phase != RUN_DONE)
        return;
    run->unannounced[ANNOUNCE_END] |= IN_RUN_INFO; /* it has no processes left now */
    run_keep(run);
    tell_watchers(run);
}

void run_abandon(struct run *run, enum outcome outcome, const char *reason)
{
    if (run->phase == RUN_DONE || !run->is_listed)
        return;
    struct error err;
    run_ref(run);
    if (run->follower && run->follower->capture &&
        capture_show_held(run->follower->capture, true, &err) < 0)
        run_set_error(run, &err);
    buf_free(&run->draft[DRAFT_ENV]);
    if (!phase_knows_end(run->phase))
        run_take_end(run, &(struct run_end){ realtime_ns(), outcome, .reason = reason });
    run_close(run);
    /* There may be no workspace left to wait for, or the run may never have touched it. */
    if (outcome == OUTCOME_LOST || !run_has_started(run))
        show_end(run);
    else
        run_settle(run);
    run_unref(run);
}

static void on_failure_killed(void *context, const struct error *err, struct span result)
{
    struct run *run = context;
    if (err && run->follower) { /* it has failed, but is not done: its processes may live */
        run->follower->owes_kill = true;
        if (run_advance(run, ON_END_KNOWN))
            run_settle(run);
    } else {
        run_abandon(run, OUTCOME_FAILED, NULL);
    }
    run_unref(run);
}

/* The guest is told why, so that every mount gives the same reason. */
void run_fail(struct run *run, const struct error *why)
{
    run_set_error(run, why);
    if (run_advance(run, ON_JOURNAL_FAILED))
        set_end(run, &(struct run_end){ realtime_ns(), OUTCOME_FAILED, .reason = why->text });
    if (run->follower) {
        run->follower->is_failing = true;
        follower_stop(run->follower);
    }
    cleanup_buf struct buf args = { 0 };
    put_string(&args, run->id);
    put_u64(&args, 0);
    put_string(&args, why->text);
    put_u64(&args, run->token);
    struct op *killed = op_then(on_failure_killed, run_ref(run));
    if (run_is_main(run))
        op_finish(killed, NULL);
    else
        link_call(run->sandbox->link, SERVICE_KILL, buf_span(&args), killed);
}
