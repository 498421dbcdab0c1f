/* Making a sandbox. */
#include "providers/drivers/openshell/openshell.h"

#include <inttypes.h>

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyz0123456789-"

enum {
    GATEWAY_NAME_LIMIT = 19
};

int openshell_check(struct provider *provider, const char *name, const struct options *options,
                    struct error *err)
{
    size_t len = strlen(name);
    if (len > GATEWAY_NAME_LIMIT || name[strspn(name, NAME_BYTES)] || name[len - 1] == '-' ||
        strstr(name, "--"))
        return error_set(err, EINVAL,
                         "OpenShell cannot take the name '%s': use up to %d of a-z, 0-9 and single "
                         "hyphens between them",
                         name, GATEWAY_NAME_LIMIT);
    if (options_text(options, "policy", "/")[0] != '/')
        return error_set(err, EINVAL, "policy must be an absolute path on this machine");
    if (!streq(options_text(options, "profile", "standard"), "standard"))
        return error_set(err, EOPNOTSUPP,
                         "OpenShell cannot enforce profile=%s: it has its own system-call filter, "
                         "and policy= sets the rest",
                         options_text(options, "profile", ""));
    return 0;
}

static void on_appeared(struct task *task, const struct error *err, json_t *record)
{
    const char *phase = dig_text(record, "phase");
    struct error failure;
    if (err && err->code == ENODEV && (!task_repeats(task) || task_step_ms(task) < APPEARANCE_MS)) {
        task_repeat(task);
        return;
    }
    if (err) {
        task_fail(task, err->code == ENODEV ? EREMOTEIO : err->code, "it was created, but then: %s",
                  err->text);
        return;
    }
    sandbox_set_id(task->sandbox, dig_text(record, "id"));
    openshell_describe(task->sandbox, record);
    if (sandbox_save(task->sandbox, &failure) < 0)
        task_end(task, &failure);
    else if (streq(phase, "Provisioning") || streq(phase, "Starting"))
        task_repeat(task);
    else if (!streq(phase, "Ready"))
        task_fail(task, EREMOTEIO, "it was created, but its phase is %.40s", phase);
}

static void await_ready(struct task *task)
{
    openshell_get(task, on_appeared);
}

static void on_created(struct task *task, const struct error *err, struct span output)
{
    bool has_begun = !task->job->made_nothing;
    if (!has_begun)
        sandbox_create_is_answered(task->sandbox);
    if (!err)
        return;
    /* Once it has begun, what "already exists" is not its name, and there is something to delete.
     */
    if (err->code == ENODEV || (err->code == EEXIST && has_begun))
        task_fail(task, EREMOTEIO, "%s", err->text);
    else if (!has_begun && strstr(err->text, "unexpected argument '--detach'"))
        task_fail(task, EOPNOTSUPP, "sbxfs needs OpenShell 0.0.111 or later: %s", err->text);
    else
        task_end(task, err);
}

/* In one word, so that no value can be taken for a flag. */
static void add_flag(struct words *args, const char *flag, const char *value)
{
    cleanup_free char *word = xasprintf("--%s=%s", flag, value);
    words_add(args, word);
}

/* Not `env`: its values would be in the process list. The helper is given those. */
static void add_option(struct words *args, const struct option_value *option)
{
    static const struct {
        const char *key, *flag, *unit; /* with a unit, the option's number is what is sent */
    } flags[] = {
        { "image", "from" },        { "policy", "policy" }, { "provider", "provider" },
        { "memory", "memory", "" }, { "cpus", "cpu", "m" }, { "gpu", "gpu", "" },
    };
    if (after_prefix(option->key, "label.")) {
        cleanup_free char *pair = xasprintf("%s=%s", strchr(option->key, '.') + 1, option->text);
        add_flag(args, "label", pair);
    }
    for_each_row (row, flags) {
        if (!streq(option->key, row->key))
            continue;
        cleanup_free char *value = row->unit ? xasprintf("%" PRIu64 "%s", option->number, row->unit)
                                             : xstrdup(option->text);
        add_flag(args, row->flag, value);
    }
}

/* The main process only keeps the sandbox alive: when it ends, so does the sandbox. */
static void order_creation(struct task *task)
{
    static const char *const ending[] = {
        "--no-auto-providers", "--no-tty", "--detach", "--", "sleep", "infinity",
    };
    cleanup_words struct words args = { 0 };
    struct error err;
    words_add(&args, "sandbox");
    words_add(&args, "create");
    add_flag(&args, "name", sandbox_native_name(task->sandbox));
    for_each_option (option, sandbox_options(task->sandbox))
        add_option(&args, option);
    for_each_row (word, ending)
        words_add(&args, *word);
    if (sandbox_create_is_sent(task->sandbox, &err) < 0)
        task_end(task, &err);
    else
        openshell_order(task, (const char *const *)args.word, 0, on_created);
}

/* A gateway that runs virtual machines accepts limits, and ignores them. */
static int check_runtimes(struct span output, struct error *err)
{
    json_auto_t *info = openshell_parse(output, err);
    json_t *runtimes = json_object_get(info, "compute_drivers"), *runtime;
    size_t i;
    if (json_array_size(runtimes) == 0)
        return error_set(err, EOPNOTSUPP, "it does not say what runs its sandboxes");
    json_array_foreach (runtimes, i, runtime)
        if (parse_choice(dig_text(runtime, "name"), "docker|podman|kubernetes", err) < 0)
            return error_set(err, EOPNOTSUPP, "its compute driver is '%.40s'",
                             dig_text(runtime, "name"));
    return 0;
}

static void on_gateway_info(struct task *task, const struct error *err, struct span output)
{
    struct error doubt = err ? *err : (struct error){ 0 };
    if (!err && check_runtimes(output, &doubt) == 0)
        return;
    if (doubt.code == EHOSTUNREACH)
        task_end(task, &doubt);
    else
        task_fail(task, EOPNOTSUPP,
                  "this gateway may not enforce cpus and memory (if it does, configure "
                  "trust-limits = yes): %s",
                  doubt.text);
}

static void check_limits_bind(struct task *task)
{
    const struct options *options = sandbox_options(task->sandbox);
    if ((options_number(options, "cpus", 0) || options_number(options, "memory", 0)) &&
        !options_number(provider_settings(task->provider), "trust-limits", false))
        openshell_ask(task, ARGS("gateway", "info", "-o", "json"), on_gateway_info);
}

static void choose_gateway(struct task *task)
{
    task->job->made_nothing = true;
    gateway_pin(task->sandbox);
}

JOB(openshell_create, choose_gateway, check_limits_bind, order_creation, await_ready)
