/* From a run's name to its first process. */
#include "providers/runs/run.h"
#include "providers/sandbox/journal.h"
#include "providers/sandbox/lifecycle.h"
#include "providers/sandbox/part.h"

#include <inttypes.h>

static int check_has_room(struct sandbox *sandbox, struct error *err)
{
    if (roster_of(sandbox)->unfinished >= LIVE_RUNS_MAX)
        return error_set(err, EDQUOT, "%s has %d runs that have not finished: wait, or kill some",
                         sandbox->path, LIVE_RUNS_MAX);
    return journal_room(sandbox, err) ? 0 : -1;
}

static int check_takes_runs(struct sandbox *sandbox, struct error *err)
{
    if (sandbox->intent == INTENT_DESTROY)
        return error_set(err, ENODEV, "%s is being destroyed", sandbox->path);
    if (sandbox->roster && sandbox->roster->restores)
        return error_set(err, EBUSY, "%s is restoring a checkpoint", sandbox->path);
    if (lifecycle_is_stopping(sandbox))
        return error_set(err, EHOSTDOWN, "%s is being stopped", sandbox->path);
    return lifecycle_reach(sandbox, err) < 0 ? -1 : check_has_room(sandbox, err);
}

static struct run *add_recorded(struct sandbox *sandbox, const char *id, enum run_phase phase,
                                struct error *err)
{
    struct run *run = roster_check_room(sandbox, err) < 0 ? NULL : run_add(sandbox, id, err);
    if (!run)
        return NULL;
    run_enter(run, phase);
    if (run_commit(run, err) == 0)
        return run;
    run_unlist(run);
    return NULL;
}

struct run *run_make(struct sandbox *sandbox, const char *id, struct error *err)
{
    if (check_name("run", id, err) < 0)
        return NULL;
    if (lifecycle_reach(sandbox, err) < 0 && err->code == ENODEV)
        return NULL;
    return add_recorded(sandbox, id, RUN_NEW, err);
}

struct admission {
    struct sandbox *sandbox;
    admitted_fn *admitted;
    void *context;
    int tries;
};

static void on_reserved(void *context, const struct error *failure, struct span result);

/* The guest gives the numbers, since another mount may be starting runs too. */
static void reserve(struct admission *admission)
{
    cleanup_buf struct buf args = { 0 };
    struct error err;
    put_u64(&args, roster_of(admission->sandbox)->last_number + 1);
    if (check_takes_runs(admission->sandbox, &err) < 0)
        on_reserved(admission, &err, NO_BYTES);
    else
        link_call(admission->sandbox->link, SERVICE_RESERVE, buf_span(&args),
                  op_then(on_reserved, admission));
}

static void on_reserved(void *context, const struct error *failure, struct span result)
{
    struct admission *admission = context;
    struct sandbox *sandbox = admission->sandbox;
    uint64_t number = get_u64(&(struct reader){ .rest = result });
    cleanup_free char *id = xasprintf("%" PRIu64, number);
    struct error err;
    struct run *run = NULL;
    if (failure) {
        /* A number is all that may have been taken. */
        error_format(&err, failure->code == ETIMEDOUT ? EHOSTUNREACH : failure->code, "%s",
                     failure->text);
    } else if (!number) {
        error_format(&err, EREMOTEIO, "the helper gave no run number");
    } else if (run_find(sandbox, id) && admission->tries++ < 3) {
        reserve(admission); /* mkdir took it meanwhile */
        return;
    } else if (run_find(sandbox, id)) {
        error_format(&err, EREMOTEIO, "the helper keeps giving run numbers that are in use");
    } else if (check_takes_runs(sandbox, &err) == 0 &&
               (run = add_recorded(sandbox, id, RUN_ADMITTED, &err))) {
        run->is_numbered = true;
    }
    admission->admitted(admission->context, run ? run_ref(run) : NULL, run ? NULL : &err);
    sandbox_unuse(sandbox);
    sandbox_unref(sandbox);
    free(admission);
}

void run_admit(struct sandbox *sandbox, admitted_fn *admitted, void *context)
{
    struct admission *admission = NEW(struct admission);
    *admission = (struct admission){ sandbox_ref(sandbox), admitted, context };
    sandbox_use(sandbox);
    reserve(admission);
}

struct starting {
    struct run *run;
    struct op *op;
    unsigned holders; /* the flush, and the call */
    bool is_sent, is_resent, is_overdue;
    uint64_t link_mark;
    struct error outcome;
    struct timer deadline; /* for its spool to say what the answer has */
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
    if (!starting->outcome.code)
        error_format(&starting->outcome, ETIMEDOUT,
                     "the helper in %s has not said whether run %s started",
                     starting->run->sandbox->path, starting->run->id);
    starting->is_overdue = true;
    run_changed(starting->run);
}

/* The caller hears last, so that the run's files are ready for it. */
static void finish(void *context, const struct error *unused, struct span result)
{
    struct starting *starting = context;
    struct run *run = starting->run;
    const struct error *outcome = starting->outcome.code ? &starting->outcome : NULL;
    bool is_awaited = outcome ? run->phase != RUN_ENDED && run->end.outcome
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
    } else if (run->is_numbered || run->is_doomed) {
        run_abandon(run, OUTCOME_FAILED, why->text);
    } else if (run->phase == RUN_SUBMITTED && !run->end.outcome) {
        run_unfollow(run);
        run_enter(run, RUN_NEW);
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
    if (!run->is_numbered && !starting->is_resent)
        run_settle_removal(run->sandbox, run->id, NULL);
    link_call(run->sandbox->link, SERVICE_START, buf_span(&spec), op_then(on_answer, starting));
    starting->is_sent = true; /* only now, or a new session would ask for its spool first */
    run_follow(run);
    release(starting);
}

static void on_flushed(void *context, const struct error *err, struct span result)
{
    struct starting *starting = context;
    if (!starting->is_sent && starting->run->end.outcome)
        not_sent(starting, ERROR(EHOSTDOWN, "%s", starting->run->end.reason));
    else if (!starting->is_sent && err)
        not_sent(starting, err);
    else if (!starting->is_sent)
        send_start(starting);
    release(starting);
}

static int check_startable(struct run *run, struct error *err)
{
    cleanup_buf struct buf spec = { 0 };
    /* After a start that timed out the same one may be sent again: its token makes that safe. */
    bool is_in_doubt = run->phase == RUN_SUBMITTED && !run->starting && !run_is_followed(run);
    if (!run->is_listed)
        return error_set(err, ENODEV, "run %s has been removed", run->id);
    if (run->phase >= RUN_SUBMITTED && !is_in_doubt)
        return error_set(err, EALREADY, "run %s has been started already", run->id);
    if (run->phase == RUN_ADMITTED)
        return 0;
    return check_takes_runs(run->sandbox, err) < 0 ? -1 : draft_pack(run, &spec, err);
}

void run_start(struct run *run, struct op *op)
{
    struct error err;
    if (check_startable(run, &err) < 0) {
        op_finish(op, &err);
        return;
    }
    enum run_phase before = run->phase;
    struct starting *starting = run->starting = NEW(struct starting);
    *starting = (struct starting){ run_ref(run), op, 2, .is_resent = before == RUN_SUBMITTED };
    run_enter(run, RUN_SUBMITTED);
    if (before == RUN_NEW && run_commit(run, &err) < 0)
        on_flushed(starting, &err, NO_BYTES);
    else if (run->is_doomed)
        on_flushed(starting, NULL, NO_BYTES);
    else
        sandbox_flush(run->sandbox, op_then(on_flushed, starting));
}

bool run_is_unsent(const struct run *run)
{
    return run->phase <= RUN_ADMITTED || (run->starting && !run->starting->is_sent);
}

void run_doom(struct run *run)
{
    if (run->phase == RUN_NEW || !run_is_unsent(run))
        return;
    run->is_doomed = true;
    if (run->starting)
        send_start(run->starting);
    else
        run_start(run, op_then(NULL, NULL));
}
