/* Steps that wait for a child process, or for a script in a sandbox's shell. */
#include "providers/kit/shell/bootstrap.h"
#include "providers/kit/task.h"

struct child_wait {
    child_fn *then;
    const struct child_result *result; /* while `then` runs */
};

static TASK_VARIABLES(child_wait_of, struct child_wait, NULL);

static void pass_result(struct task *task, const struct error *err)
{
    const struct child_wait *wait = child_wait_of(task);
    wait->then(task, wait->result);
}

static void on_child_done(void *context, const struct child_result *result)
{
    struct child_wait *wait = child_wait_of(context);
    wait->result = result;
    task_resume(context, wait->then ? pass_result : NULL,
                result->error.code ? &result->error : NULL);
}

static void drop_child(void *child)
{
    child_cancel(child);
}

void task_run(struct task *task, const struct child_spec *spec, child_fn *then)
{
    child_wait_of(task)->then = then;
    task_wait(task, drop_child, child_run(spec, on_child_done, task));
}

struct script_wait {
    outcome_fn *then;
    struct bootstrap *running;
    struct bootstrap *ended; /* while `then` runs, which may start another */
};

static TASK_VARIABLES(script_wait_of, struct script_wait, NULL);

static void pass_outcome(struct task *task, const struct error *err)
{
    struct script_wait *wait = script_wait_of(task);
    wait->ended = steal(&wait->running);
    if (wait->then)
        wait->then(task, err);
    else if (err)
        task_end(task, err);
    bootstrap_free(steal(&wait->ended));
}

static void on_script_done(void *context, const struct error *err)
{
    task_resume(context, pass_outcome, err);
}

static void drop_script(void *bootstrap)
{
    bootstrap_free(bootstrap);
}

void task_bootstrap(struct task *task, struct stream *shell, const struct bootstrap_spec *spec,
                    outcome_fn *then)
{
    struct script_wait *wait = script_wait_of(task);
    wait->then = then;
    wait->running = bootstrap_start(shell, spec, on_script_done, task);
    task_wait(task, drop_script, wait->running);
}

const struct bootstrap *task_bootstrapped(const struct task *task)
{
    return script_wait_of(task)->ended;
}

struct stream *task_take_relay(struct task *task)
{
    return bootstrap_stream(steal(&script_wait_of(task)->ended));
}

void task_end_with_relay(struct task *task, const struct error *err)
{
    if (!err)
        task->job->stream = task_take_relay(task);
    task_end(task, err);
}
