/* Running the openshell command for a job. */
#include "providers/openshell/openshell.h"

enum {
    OUTPUT_LIMIT = 16 * MIB,
    FIRST_PAUSE_MS = 50,
    LONGEST_PAUSE_MS = 1000,
};

static void task_free(struct task *task)
{
    child_cancel(task->child);
    bootstrap_free(task->bootstrap);
    timer_stop(&task->pause);
    json_decref(task->listed);
    free(task);
}

static void cancel(struct job *job)
{
    task_free(job->data);
}

struct task *task_start(struct job *job)
{
    struct task *task = NEW(struct task);
    *task = (struct task){ job, job->sandbox, monotonic_ms(), .pause_ms = FIRST_PAUSE_MS };
    job->data = task;
    job->cancel = cancel;
    return task;
}

void task_end(struct task *task, const struct error *err)
{
    job_done(task->job, err);
    task_free(task);
}

static const char *pinned(const struct sandbox *sandbox, const char *key, const char *otherwise)
{
    const char *text = sandbox ? json_string_value(json_object_get(sandbox->memo, key)) : NULL;
    return text ? text : otherwise;
}

void pin_gateway(struct sandbox *sandbox)
{
    const struct gateway *gateway = sandbox->provider->data;
    json_object_set_new(sandbox->memo, "gateway", json_string(gateway->name));
    json_object_set_new(sandbox->memo, "gateway_workspace", json_string(gateway->workspace));
}

bool is_on_another_gateway(const struct sandbox *sandbox)
{
    const struct gateway *gateway = sandbox->provider->data;
    return !streq(pinned(sandbox, "gateway", gateway->name), gateway->name) ||
           !streq(pinned(sandbox, "gateway_workspace", gateway->workspace), gateway->workspace);
}

static void on_exit_of(void *context, const struct child_result *result)
{
    struct task *task = context;
    struct error err = result->error;
    task->child = NULL;
    bool did_nothing = err.code && openshell_explain(result, &err);
    if (task->only_reads && err.code == ETIMEDOUT)
        err.code = EHOSTUNREACH;
    if (!task->only_reads)
        task->job->made_nothing = did_nothing;
    task->answered(task, err.code ? &err : NULL, result->output);
}

static void run(struct task *task, const char *const *args, uint64_t timeout_ms, answer_fn *then)
{
    const struct provider *provider = task->job->provider;
    const struct gateway *gateway = provider->data;
    const char *name = pinned(task->sandbox, "gateway", gateway->name);
    cleanup_words struct words argv = { 0 };
    words_add(&argv, options_text(&provider->settings, "program", "openshell"));
    if (*name) {
        words_add(&argv, "--gateway");
        words_add(&argv, name);
    }
    words_add(&argv, "--workspace");
    words_add(&argv, pinned(task->sandbox, "gateway_workspace", gateway->workspace));
    for (; *args; args++)
        words_add(&argv, *args);

    /* Its log lines would go to standard output, and it looks for images in its directory. */
    const struct child_spec spec = {
        .argv = argv.word,
        .env = (char *[]){ "RUST_LOG=off", "NO_COLOR=1", NULL },
        .dir = "/",
        .timeout_ms = timeout_ms,
        .output_limit = OUTPUT_LIMIT,
    };
    task->answered = then;
    task->child = child_run(&spec, on_exit_of, task);
}

void task_ask(struct task *task, const char *const *args, answer_fn *then)
{
    const struct gateway *gateway = task->job->provider->data;
    task->only_reads = true;
    run(task, args, gateway->call_timeout_ms, then);
}

void task_order(struct task *task, const char *const *args, uint64_t timeout_ms, answer_fn *then)
{
    task->job->made_nothing = false;
    task->only_reads = false;
    run(task, args, timeout_ms, then);
}

static void on_got(struct task *task, const struct error *err, struct span output)
{
    struct error failure;
    json_auto_t *report = err ? NULL : parse_output(output, &failure);
    if (!report || report_check(report, &failure) < 0)
        task->reported(task, err ? err : &failure, NULL);
    else if (!report_is_of(report, task->sandbox))
        task->reported(task, ERROR(ENODEV, "another sandbox now has its name"), NULL);
    else
        task->reported(task, NULL, report);
}

void task_get(struct task *task, report_fn *then)
{
    task->reported = then;
    task_ask(task, ARGS("sandbox", "get", task->sandbox->native_name, "-o", "json"), on_got);
}

static void after_pause(struct timer *timer)
{
    struct task *task = container_of(timer, struct task, pause);
    task_get(task, task->reported);
}

void task_get_again(struct task *task, report_fn *then)
{
    task->reported = then;
    timer_start(&task->pause, task->pause_ms, after_pause);
    task->pause_ms = MIN(task->pause_ms * 2, LONGEST_PAUSE_MS);
}
