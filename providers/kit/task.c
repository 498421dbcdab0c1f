/* Follows a plan, one step at a time. */
#include "providers/kit/task_runner.h"

enum {
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 1000,
};

void runner_stop_waiting(struct task_runner *runner)
{
    soon_stop(&runner->go);
    timer_stop(&runner->pause);
    if (runner->call)
        http_cancel(steal(&runner->call));
    if (runner->drop)
        steal (&runner->drop)(runner->what);
}

static void discard(struct soon *soon)
{
    struct task_runner *runner = container_of(soon, struct task_runner, go);
    paged_call_free(&runner->listing);
    words_free(&runner->secrets);
    free(runner);
}

static void let_go(struct task_runner *runner)
{
    runner_stop_waiting(runner);
    while (runner->variables) {
        struct task_variables *newest = runner->variables;
        runner->variables = newest->next;
        newest->type->release(newest->values);
        free(newest->values);
        free(newest);
    }
}

void *task_variables(const struct task *task, const struct variables_type *type)
{
    struct task_runner *runner = runner_of(task);
    for (struct task_variables *each = runner->variables; each; each = each->next)
        if (each->type == type)
            return each->values;
    struct task_variables *added = NEW(struct task_variables);
    *added = (struct task_variables){ type, xcalloc(1, type->size), runner->variables };
    runner->variables = added;
    return added->values;
}

void task_cancel(struct task *task)
{
    struct task_runner *runner = runner_of(task);
    runner->is_cancelled = true;
    if (runner->callbacks)
        return;
    let_go(runner);
    discard(&runner->go);
}

void runner_end_callback(struct task_runner *runner)
{
    if (--runner->callbacks > 0 || !runner->is_cancelled)
        return;
    let_go(runner);
    soon_start(&runner->go, discard);
}

static void finish(struct soon *soon)
{
    struct task_runner *runner = container_of(soon, struct task_runner, go);
    runner->ended(&runner->task, runner->outcome.code ? &runner->outcome : NULL);
    task_cancel(&runner->task);
}

void task_end(struct task *task, const struct error *err)
{
    struct task_runner *runner = runner_of(task);
    if (runner->go.run == finish || runner->is_cancelled)
        return;
    if (err) {
        cleanup_buf struct buf text = { 0 };
        buf_puts(&text, err->text);
        hide_secrets(&text, &runner->secrets);
        if (task->endpoint)
            hide_secrets(&text, &task->endpoint->secrets);
        error_format(&runner->outcome, err->code, "%s", buf_string(&text));
    }
    runner_stop_waiting(runner);
    soon_start(&runner->go, finish);
}

bool runner_is_waiting(const struct task_runner *runner)
{
    return runner->go.run || runner->pause.handle || runner->call || runner->drop;
}

void runner_proceed(struct task_runner *runner)
{
    while (!runner_is_waiting(runner)) {
        if (runner->depth < 0) {
            task_end(&runner->task, NULL);
        } else if (!*runner->plans[runner->depth]) {
            runner->depth--;
        } else {
            runner->step = *runner->plans[runner->depth]++;
            runner->repeats = 0;
            runner->step_began = monotonic_ms();
            CALL_BACK(runner, runner->step(&runner->task));
        }
    }
}

static void on_go(struct soon *soon)
{
    runner_proceed(container_of(soon, struct task_runner, go));
}

struct task *task_background(struct provider *provider, struct endpoint *endpoint,
                             step_fn *const *plan, outcome_fn *ended)
{
    struct task_runner *runner = NEW(struct task_runner);
    runner->task = (struct task){ .provider = provider, .endpoint = endpoint };
    runner->ended = ended;
    runner->plans[0] = plan;
    soon_start(&runner->go, on_go);
    return &runner->task;
}

static void end_job(struct task *task, const struct error *err)
{
    task->job->cancel = NULL;
    job_done(task->job, err);
}

static void cancel_job(struct job *job)
{
    struct stream *stream = steal(&job->stream);
    if (stream)
        stream->close(stream);
    task_cancel(job->data);
}

static void add_secrets(struct words *secrets, const struct options *options)
{
    for_each_option (option, options)
        if (option->def->traits & OPTION_SECRET)
            words_add(secrets, option->text);
}

struct task *task_start(struct job *job, struct endpoint *endpoint, step_fn *const *plan)
{
    struct task *task = task_background(job->provider, endpoint, plan, end_job);
    task->job = job;
    task->sandbox = job->sandbox;
    if (job->sandbox)
        add_secrets(&runner_of(task)->secrets, sandbox_options(job->sandbox));
    if (job->changes)
        add_secrets(&runner_of(task)->secrets, job->changes);
    job->data = task;
    job->cancel = cancel_job;
    return task;
}

static void on_pause_over(struct timer *timer)
{
    struct task_runner *runner = container_of(timer, struct task_runner, pause);
    if (runner->after_pause)
        CALL_BACK(runner, runner->after_pause(&runner->task));
    runner_proceed(runner);
}

void task_after(struct task *task, uint64_t ms, step_fn *then)
{
    struct task_runner *runner = runner_of(task);
    runner_stop_waiting(runner);
    runner->after_pause = then;
    timer_start(&runner->pause, ms, on_pause_over);
}

void task_sleep(struct task *task, uint64_t ms)
{
    task_after(task, ms, NULL);
}

void task_repeat(struct task *task)
{
    /* A fraction of the time so far, so that whatever is awaited is seen without much delay. */
    uint64_t ms = MAX(task_step_ms(task) / 4, FIRST_PAUSE_MS);
    runner_of(task)->repeats++;
    task_after(task, MIN(ms, LONGEST_PAUSE_MS), runner_of(task)->step);
}

unsigned task_repeats(const struct task *task)
{
    return runner_of(task)->repeats;
}

uint64_t task_step_ms(const struct task *task)
{
    return monotonic_ms() - runner_of(task)->step_began;
}

void task_switch(struct task *task, step_fn *const *plan)
{
    struct task_runner *runner = runner_of(task);
    runner_stop_waiting(runner);
    runner->plans[runner->depth] = plan;
    soon_start(&runner->go, on_go);
}

void task_enter(struct task *task, step_fn *const *plan)
{
    if (++runner_of(task)->depth == PLAN_DEPTH)
        abort(); /* a plan that enters itself should switch */
    task_switch(task, plan);
}

void task_wait(struct task *task, void (*drop)(void *what), void *what)
{
    struct task_runner *runner = runner_of(task);
    runner_stop_waiting(runner);
    runner->drop = drop;
    runner->what = what;
}

void task_resume(struct task *task, outcome_fn *then, const struct error *err)
{
    struct task_runner *runner = runner_of(task);
    runner->drop = NULL;
    if (then)
        CALL_BACK(runner, then(task, err));
    else if (err)
        task_end(task, err);
    if (!runner_is_waiting(runner))
        soon_start(&runner->go, on_go);
}
