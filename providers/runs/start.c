#include "providers/runs/start.h"

#include "common/interpreter_line.h"
#include "providers/link/link.h"
#include "providers/runs/draft.h"
#include "providers/runs/ending.h"
#include "providers/runs/follow.h"
#include "providers/runs/record.h"
#include "providers/runs/remove.h"
#include "providers/runs/transient.h"
#include "providers/sandbox/helper.h"
#include "providers/sandbox/part.h"

struct starting {
    struct run *run;
    struct op *op;
    unsigned holders;      /* the preparation, and the call */
    feature_set unchecked; /* what it needs of the helper, and has yet to ask for */
    bool is_sent, is_resent, is_overdue;
    uint64_t link_mark;
    struct error outcome;
    struct timer deadline; /* for its spool to confirm the answer to the call */
};

static void release(struct starting *starting)
{
    if (--starting->holders > 0)
        return;
    run_unref(starting->run);
    free(starting);
}

static void on_deadline(struct timer *timer)
{
    struct starting *starting = container_of(timer, struct starting, deadline);
    /* One that waits for a large checkpoint is queued, as one in a busy shell is. */
    if (!starting->outcome.code && !(starting->run->flags & RUN_CHECKPOINT))
        error_format(&starting->outcome, ETIMEDOUT,
                     "the helper in %s has not said whether run %s started",
                     starting->run->sandbox->path, starting->run->id);
    starting->is_overdue = true;
    run_changed(starting->run);
}

/*
 * The caller is answered only when the spool has confirmed the start or the failure, so that
 * `status` and `exit` agree with the answer.
 */
static void finish(void *context, const struct error *unused, struct span result)
{
    struct starting *starting = context;
    struct run *run = starting->run;
    const struct error *outcome = starting->outcome.code ? &starting->outcome : NULL;
    bool is_awaited = outcome ? !run_has_ended(run) && phase_knows_end(run->phase)
                              : run->phase == RUN_SUBMITTED && !run->shell && run_is_followed(run);
    if (is_awaited && run->is_listed && !starting->is_overdue) {
        if (!starting->deadline.handle)
            timer_start(&starting->deadline, link_timeout_ms + ANSWER_GRACE_MS, on_deadline);
        op_wait(&run->watchers, op_then(finish, starting));
        return;
    }
    timer_stop(&starting->deadline);
    run->starting = NULL;
    run_changed(run);
    op_finish(starting->op, outcome);
    release(starting);
}

/* This start has certainly not arrived, so a named run can be tried again. */
static void not_sent(struct starting *starting, const struct error *why)
{
    struct run *run = starting->run;
    starting->outcome = *why;
    starting->is_sent = true;
    if (starting->is_resent) { /* the first one may have arrived; the guest will say */
        run_follow(run);
    } else if (run->origin == ORIGIN_NUMBERED || (run->flags & RUN_KILLED)) {
        run_abandon(run, OUTCOME_FAILED, why->text);
    } else if (run->phase == RUN_SUBMITTED) {
        run_unfollow(run);
        transient_close(run);
        run_advance(run, ON_WITHDRAWN);
        run_keep(run);
    }
    finish(starting, NULL, NO_BYTES);
}

static void on_answer(void *context, const struct error *err, struct span result)
{
    struct starting *starting = context;
    struct run *run = starting->run;
    starting->is_sent = true;
    if (err && !link_was_up_since(run->sandbox->link, starting->link_mark)) {
        not_sent(starting, err);
        return;
    }
    if (err)
        starting->outcome = *err;
    bool is_in_doubt = err && (err->code == ETIMEDOUT || !link_is_up(run->sandbox->link));
    if (!is_in_doubt)
        buf_free(&run->draft[DRAFT_ENV]);
    if (err && !is_in_doubt && err->code != EALREADY)
        run_abandon(run, OUTCOME_FAILED, err->text);
    finish(starting, NULL, NO_BYTES);
}

static void send_start(struct starting *starting)
{
    struct run *run = starting->run;
    cleanup_buf struct buf spec = { 0 };
    struct error err;
    if (draft_pack(run, &spec, &err) < 0) {
        not_sent(starting, &err);
        return;
    }
    starting->holders++;
    starting->link_mark = link_mark(run->sandbox->link);
    if (run->origin != ORIGIN_NUMBERED && !starting->is_resent)
        run_resend_removal(run->sandbox, run->id, NULL);
    link_call(run->sandbox->link, SERVICE_START, buf_span(&spec), op_then(on_answer, starting));
    /*
     * If this were set before the call, a session that the call begins would ask for the spool of a
     * run that the guest has not heard of.
     */
    starting->is_sent = true;
    run_follow(run);
    release(starting);
}

static void on_prepared(void *context, const struct error *err, struct span result)
{
    struct starting *starting = context;
    if (!starting->is_sent && phase_knows_end(starting->run->phase))
        not_sent(starting, ERROR(EHOSTDOWN, "%s", starting->run->end.reason));
    else if (!starting->is_sent && err)
        not_sent(starting, err);
    else if (!starting->is_sent)
        send_start(starting);
    release(starting);
}

/* What an older helper would ignore. */
static feature_set features_needed(struct run *run)
{
    static const struct {
        enum run_flag flag;
        enum helper_feature feature;
    } flags[] = {
        { RUN_TRANSIENT, FEATURE_TRANSIENT_RUNS },
        { RUN_MERGED, FEATURE_MERGED_OUTPUT },
        { RUN_CHECKPOINT, FEATURE_RUN_CHECKPOINTS },
    };
    cleanup_buf struct buf packed = { 0 };
    struct run_spec spec;
    struct interpreter_line line;
    feature_set needed = 0;
    if (draft_pack(run, &packed, &(struct error){ 0 }) < 0)
        return 0; /* send_start reports that */
    get_run_spec(&(struct reader){ .rest = buf_span(&packed) }, &spec);
    for_each_row (row, flags)
        if (spec.flags & row->flag)
            needed |= FEATURE_BIT(row->feature);
    if (!(spec.flags & RUN_ARGV) && interpreter_line_parse(spec.command, &line))
        needed |= FEATURE_BIT(FEATURE_INTERPRETER_LINE);
    if (*spec.user)
        needed |= FEATURE_BIT(FEATURE_RUN_USER);
    return needed;
}

/* Asks for each feature in turn, and then delivers the workspace's pending writes. */
static void prepare(void *context, const struct error *err, struct span result)
{
    struct starting *starting = context;
    struct sandbox *sandbox = starting->run->sandbox;
    if (err || starting->is_sent) {
        on_prepared(starting, err, NO_BYTES);
    } else if (starting->unchecked) {
        enum helper_feature feature = (enum helper_feature)__builtin_ctzll(starting->unchecked);
        starting->unchecked &= ~FEATURE_BIT(feature);
        helper_require(sandbox, feature, op_then(prepare, starting));
    } else {
        sandbox_flush(sandbox, op_then(on_prepared, starting));
    }
}

static int check_startable(struct run *run, struct error *err)
{
    cleanup_buf struct buf spec = { 0 };
    /* After a start that timed out the same one may be sent again: its token makes that safe. */
    bool is_in_doubt = run->phase == RUN_SUBMITTED && !run->starting && !run_is_followed(run);
    if (!run->is_listed)
        return error_set(err, ENODEV, "run %s has been removed", run->id);
    if (!phase_is_draft(run->phase) && !is_in_doubt)
        return error_set(err, EALREADY, "run %s has been started already", run->id);
    if (run->phase == RUN_ADMITTED)
        return 0;
    if (check_takes_runs(run->sandbox, err) < 0 || draft_pack(run, &spec, err) < 0)
        return -1;
    return run->phase == RUN_NEW && (run->flags & RUN_TRANSIENT) ? transient_open(run, err) : 0;
}

void run_start(struct run *run, struct op *op)
{
    struct error err;
    if (check_startable(run, &err) < 0) {
        op_finish(op, &err);
        return;
    }
    enum run_phase before = run->phase;
    run->flags &= ~(uint32_t)RUN_CHECKPOINT;
    if (streq(options_text(&run->sandbox->options, "checkpoint", ""), "runs"))
        run->flags |= RUN_CHECKPOINT;
    struct starting *starting = run->starting = NEW(struct starting);
    *starting = (struct starting){ run_ref(run), op, 2, .is_resent = before == RUN_SUBMITTED };
    starting->unchecked = features_needed(run);
    run_advance(run, ON_SUBMITTED);
    if (before == RUN_NEW && run_commit(run, &err) < 0)
        on_prepared(starting, &err, NO_BYTES);
    else if (run->flags & RUN_KILLED)
        on_prepared(starting, NULL, NO_BYTES);
    else
        prepare(starting, NULL, NO_BYTES);
}

bool run_is_unsent(const struct run *run)
{
    return phase_is_draft(run->phase) || (run->starting && !run->starting->is_sent);
}

void run_start_killed(struct run *run)
{
    if (run->phase == RUN_NEW || !run_is_unsent(run))
        return;
    run->flags |= RUN_KILLED;
    if (run->starting)
        send_start(run->starting);
    else
        run_start(run, op_then(NULL, NULL));
}
