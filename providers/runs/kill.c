/* A kill is over when the guest has confirmed it and the journals here show it. */
#include "providers/runs/kill.h"

#include "providers/link/link.h"
#include "providers/runs/follow.h"
#include "providers/runs/index.h"
#include "providers/runs/roster.h"
#include "providers/runs/start.h"
#include "providers/sandbox/job.h"

#include <signal.h>

/* Beyond the grace and the link's timeout: how long a kill may go without any sign of progress. */
enum {
    PATIENCE_MS = 15000,
    CHECK_MS = 250
};

struct killing {
    struct sandbox *sandbox;
    const char *service;
    char *target; /* a run or a shell; "" for every run */
    uint64_t grace_ms;
    struct op *op; /* NULL once it has been answered */
    unsigned holders;

    struct run **victims;
    size_t victim_count, dead_count;
    bool is_confirmed;
    struct timer check;
    uint64_t progress, progress_at;
};

static void release(struct killing *killing)
{
    if (--killing->holders > 0)
        return;
    for (size_t i = 0; i < killing->victim_count; i++)
        run_unref(killing->victims[i]);
    sandbox_unref(killing->sandbox);
    free(killing->victims);
    free(killing->target);
    free(killing);
}

static void answer(struct killing *killing, const struct error *err)
{
    if (!killing->op)
        return;
    timer_stop(&killing->check);
    op_finish(steal(&killing->op), err);
    release(killing);
}

static struct op *step(struct killing *killing, then_fn *then)
{
    killing->holders++;
    return op_then(then, killing);
}

static void await_journals(void *context, const struct error *err, struct span result)
{
    struct killing *killing = context;
    while (killing->dead_count < killing->victim_count) {
        struct run *run = killing->victims[killing->dead_count];
        if (!run->is_listed && run->phase != RUN_DONE && killing->sandbox->state != SB_GONE)
            answer(killing, ERROR(ETIMEDOUT, "%s was let go before run %s had ended",
                                  killing->sandbox->path, run->id));
        if (run->end_retry.handle)
            answer(killing, ERROR(EIO, "%s", run->last_error));
        if (run->is_listed && phase_is_live(run->phase))
            break;
        killing->dead_count++;
    }
    if (killing->dead_count == killing->victim_count)
        answer(killing, NULL);
    else if (killing->op)
        op_wait(&killing->victims[killing->dead_count]->watchers, step(killing, await_journals));
    release(killing);
}

static void on_check(struct timer *timer)
{
    struct killing *killing = container_of(timer, struct killing, check);
    struct sandbox *sandbox = killing->sandbox;
    uint64_t now = monotonic_ms();
    if (killing->is_confirmed && killing->progress != roster_of(sandbox)->progress)
        killing->progress_at = now;
    killing->progress = roster_of(sandbox)->progress;
    uint64_t patience_ms =
        link_timeout_ms + (killing->is_confirmed ? 0 : killing->grace_ms + PATIENCE_MS);
    if (now - killing->progress_at <= patience_ms)
        timer_start(timer, CHECK_MS, on_check);
    else
        answer(killing, ERROR(ETIMEDOUT, "%s has not %s", sandbox->path,
                              killing->is_confirmed ? "sent the end of every killed run"
                                                    : "confirmed the kill"));
}

static void on_confirmed(void *context, const struct error *err, struct span result)
{
    struct killing *killing = context;
    const struct sandbox *sandbox = killing->sandbox;
    killing->is_confirmed = true;
    killing->progress_at = monotonic_ms();
    /*
     * No process can be left if the guest does not know the run, or if the sandbox has stopped or
     * gone.
     */
    bool is_lifeless = sandbox->state == SB_STOPPED || sandbox->state == SB_GONE;
    if (err && err->code != ENOENT && !is_lifeless)
        answer(killing, err);
    await_journals(killing, NULL, NO_BYTES);
}

static bool is_in_shell(const struct run *run, const char *shell)
{
    return run->shell && streq(run->shell, shell);
}

static void add_victim(struct killing *killing, struct run *run)
{
    killing->victims =
        xrealloc(killing->victims, (killing->victim_count + 1) * sizeof(struct run *));
    killing->victims[killing->victim_count++] = run_ref(run);
}

static void choose_victims(struct killing *killing)
{
    bool is_of_shell = streq(killing->service, SERVICE_KILL_SHELL);
    const char *target = killing->target;
    for (struct run *run = roster_of(killing->sandbox)->live; run; run = run->next_live)
        if (is_of_shell ? is_in_shell(run, target) : !*target || streq(run->id, target))
            add_victim(killing, run);
    for (size_t i = 0; i < killing->victim_count; i++) {
        run_start_killed(killing->victims[i]);
        run_follow(killing->victims[i]);
    }
}

static void send_kill(void *context, const struct error *err, struct span result)
{
    struct killing *killing = context;
    cleanup_buf struct buf args = { 0 };
    put_string(&args, killing->target);
    put_u64(&args, killing->grace_ms);
    put_string(&args, "");
    if (err) {
        on_confirmed(killing,
                     ERROR(err->code == ETIMEDOUT ? EHOSTUNREACH : err->code, "%s", err->text),
                     NO_BYTES);
        return;
    }
    choose_victims(killing);
    link_call(killing->sandbox->link, killing->service, buf_span(&args),
              op_then(on_confirmed, killing));
}

static struct killing *killing_new(struct sandbox *sandbox, const char *service, const char *target,
                                   uint64_t grace_ms, struct op *op)
{
    struct killing *killing = NEW(struct killing);
    *killing = (struct killing){ sandbox_ref(sandbox), service, xstrdup(target), grace_ms, op, 1 };
    killing->progress_at = monotonic_ms();
    if (sandbox->state != SB_CREATING)
        timer_start(&killing->check, CHECK_MS, on_check);
    return killing;
}

/* The index comes first, so that runs which another mount started are waited for too. */
static void kill_in_guest(struct sandbox *sandbox, const char *service, const char *target,
                          uint64_t grace_ms, struct op *op)
{
    roster_sync(sandbox, step(killing_new(sandbox, service, target, grace_ms, op), send_kill));
}

static void on_signalled(void *context, struct job *job, const struct error *err)
{
    op_finish(context, err);
}

static void signal_main(struct sandbox *sandbox, int signal, struct op *op)
{
    job_fn *deliver = sandbox->provider->driver->signal_main;
    if (!deliver) {
        op_finish(op, ERROR(EOPNOTSUPP, "%s cannot signal runs/main", sandbox->provider->name));
        return;
    }
    struct job *job = job_new(sandbox->provider, sandbox, on_signalled, op);
    job->signal = signal;
    job_run(job, deliver, "signal", link_timeout_ms);
}

struct grace {
    struct timer timer;
    struct run *run;
};

static void on_grace_over(struct timer *timer)
{
    cleanup_free struct grace *grace = container_of(timer, struct grace, timer);
    if (grace->run->is_listed && !phase_knows_end(grace->run->phase))
        signal_main(grace->run->sandbox, SIGKILL, op_then(NULL, NULL));
    run_unref(grace->run);
}

static void on_main_signalled(void *context, const struct error *err, struct span result)
{
    struct killing *killing = context;
    struct run *run = killing->victims[0];
    if (err && !phase_knows_end(run->phase) && run->sandbox->state != SB_STOPPED) {
        run->flags &= ~RUN_KILLED;
        answer(killing, err);
    } else if (killing->grace_ms) {
        struct grace *grace = NEW(struct grace);
        grace->run = run_ref(run);
        timer_start(&grace->timer, killing->grace_ms, on_grace_over);
    }
    await_journals(killing, NULL, NO_BYTES);
}

static void kill_main(struct run *run, uint64_t grace_ms, struct op *op)
{
    struct killing *killing = killing_new(run->sandbox, SERVICE_KILL, run->id, grace_ms, op);
    add_victim(killing, run);
    run_follow(run);
    if (phase_knows_end(run->phase) || run->sandbox->state == SB_STOPPED) {
        op_finish(step(killing, await_journals), NULL);
        return;
    }
    run->flags |= RUN_KILLED;
    signal_main(run->sandbox, grace_ms ? SIGTERM : SIGKILL, step(killing, on_main_signalled));
}

void run_kill(struct run *run, uint64_t grace_ms, struct op *op)
{
    /* A run whose journal failed here may have survived the kill that was sent at the time. */
    bool is_unwatched = run->phase == RUN_DONE && run->end.outcome == OUTCOME_FAILED &&
                        run->sandbox->state != SB_STOPPED && run->sandbox->state != SB_GONE;
    if (run->phase == RUN_NEW || (run->phase == RUN_DONE && !is_unwatched))
        op_finish(op, NULL);
    else if (run_is_main(run) && is_unwatched)
        op_finish(op, ERROR(EIO, "the journal of runs/main has failed, so a kill could not be "
                                 "confirmed: use ctl/stop"));
    else if (run_is_main(run))
        kill_main(run, grace_ms, op);
    else
        kill_in_guest(run->sandbox, SERVICE_KILL, run->id, grace_ms, op);
}

void roster_drain(struct sandbox *sandbox, uint64_t grace_ms, struct op *op)
{
    /* A sandbox made elsewhere that has never had the helper has no runs, so do not install it. */
    if (!sandbox->workspace && !sandbox_has_live_runs(sandbox) &&
        !sandbox_label(sandbox, OWNER_LABEL))
        op_finish(op, NULL);
    else
        kill_in_guest(sandbox, SERVICE_KILL, "", grace_ms, op);
}

struct main_next {
    struct sandbox *sandbox;
    uint64_t grace_ms;
    struct op *op;
};

/* runs/main goes last, since the helper would go with it. */
static void kill_main_next(void *context, const struct error *err, struct span result)
{
    cleanup_free struct main_next *next = context;
    struct run *run = err ? NULL : roster_main(next->sandbox);
    if (run)
        run_kill(run, next->grace_ms, next->op);
    else
        op_finish(next->op, err);
    sandbox_unref(next->sandbox);
}

void roster_kill(struct sandbox *sandbox, uint64_t grace_ms, struct op *op)
{
    struct main_next *next = NEW(struct main_next);
    *next = (struct main_next){ sandbox_ref(sandbox), grace_ms, op };
    roster_drain(sandbox, grace_ms, op_then(kill_main_next, next));
}

void shell_kill(struct sandbox *sandbox, const char *shell, uint64_t grace_ms, struct op *op)
{
    kill_in_guest(sandbox, SERVICE_KILL_SHELL, shell, grace_ms, op);
}

void run_signal(struct run *run, int signal, struct op *op)
{
    cleanup_buf struct buf args = { 0 };
    put_u32(&args, (uint32_t)signal);
    if (run_is_main(run))
        signal_main(run->sandbox, signal, op);
    else
        run_call(run, SERVICE_SIGNAL, buf_span(&args), op);
}
