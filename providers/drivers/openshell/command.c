/* Running the openshell command in a task, and waiting out the gateway's rate limit. */
#include "providers/drivers/openshell/openshell.h"

enum {
    OUTPUT_LIMIT = 16 * MIB,
    FIRST_PAUSE_MS = 50,
    LONGEST_PAUSE_MS = 1000,
};

const char *const openshell_credentials[] = { "OPENSHELL_OIDC_CLIENT_SECRET", NULL };

struct openshell_command {
    struct words argv;
    uint64_t timeout_ms;
    bool only_reads;
    answer_fn *then;
    uint64_t throttled_ms; /* how long the task has waited for rate limits */
};

static void release_command(struct openshell_command *command)
{
    words_free(&command->argv);
}

static TASK_VARIABLES(command_of, struct openshell_command, release_command);

static step_fn launch;

/* Gives false once the task has waited for call-timeout in all. */
static bool wait_out_rate_limit(struct task *task)
{
    const struct gateway *gateway = provider_data(task->provider);
    struct openshell_command *command = command_of(task);
    uint64_t pause_ms = MIN(command->throttled_ms + FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    command->throttled_ms += pause_ms;
    if (command->throttled_ms > gateway->call_timeout_ms)
        return false;
    task_after(task, pause_ms, command->only_reads ? launch : task_repeat);
    return true;
}

static void on_exit_of_command(struct task *task, const struct child_result *result)
{
    const struct openshell_command *command = command_of(task);
    struct error err = result->error;
    bool did_nothing = err.code && openshell_explain(result, &err);
    if (!command->only_reads)
        task->job->made_nothing = did_nothing;
    if (err.code == EAGAIN && did_nothing && wait_out_rate_limit(task))
        return;
    if (err.code == EAGAIN)
        err.code = EDQUOT;
    if (err.code == ETIMEDOUT && command->only_reads)
        err.code = EHOSTUNREACH;
    command->then(task, err.code ? &err : NULL, result->output);
}

static void launch(struct task *task)
{
    /* Its log lines would go to standard output, and it looks for images in its directory. */
    const struct child_spec spec = {
        .argv = command_of(task)->argv.word,
        .env = (char *[]){ "RUST_LOG=off", "NO_COLOR=1", NULL },
        .credentials = openshell_credentials,
        .dir = "/",
        .timeout_ms = command_of(task)->timeout_ms,
        .output_limit = OUTPUT_LIMIT,
    };
    task_run(task, &spec, on_exit_of_command);
}

static void run(struct task *task, const char *const *args, uint64_t timeout_ms, answer_fn *then)
{
    struct openshell_command *command = command_of(task);
    words_free(&command->argv);
    words_add(&command->argv,
              options_text(provider_settings(task->provider), "program", "openshell"));
    gateway_add_flags(task->provider, task->sandbox, &command->argv);
    for (; *args; args++)
        words_add(&command->argv, *args);
    command->timeout_ms = timeout_ms;
    command->then = then;
    launch(task);
}

void openshell_ask(struct task *task, const char *const *args, answer_fn *then)
{
    const struct gateway *gateway = provider_data(task->provider);
    command_of(task)->only_reads = true;
    run(task, args, gateway->call_timeout_ms, then);
}

void openshell_order(struct task *task, const char *const *args, uint64_t timeout_ms,
                     answer_fn *then)
{
    command_of(task)->only_reads = false;
    task->job->made_nothing = false;
    run(task, args, timeout_ms, then);
}
