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

static void on_appeared(struct errand *errand, const struct error *err, json_t *report)
{
    struct error failure;
    if (err && err->code == ENODEV && errand_asked_too_soon(errand)) {
        errand_get_again(errand, on_appeared);
        return;
    }
    if (err) {
        errand_end(errand, ERROR(err->code == ENODEV ? EREMOTEIO : err->code,
                                 "it was created, but then: %s", err->text));
        return;
    }
    set_string(&errand->sandbox->id, report_text(report, "id"));
    json_object_del(errand->sandbox->memo, "unseen");
    report_keep_facts(errand->sandbox, report);
    if (sandbox_save(errand->sandbox, &failure) < 0)
        errand_end(errand, &failure);
    else if (report_has_phase(report, "Ready"))
        errand_end(errand, NULL);
    else if (report_has_phase(report, "Provisioning") || report_has_phase(report, "Starting"))
        errand_get_again(errand, on_appeared);
    else
        errand_end(errand, ERROR(EREMOTEIO, "it was created, but its phase is %.40s",
                                 report_text(report, "phase")));
}

static void on_created(struct errand *errand, const struct error *err, struct span output)
{
    errand->began = monotonic_ms();
    /* Once it has begun, what "already exists" is not its name, and there is something to delete.
     */
    bool misleads =
        err && (err->code == ENODEV || (err->code == EEXIST && !errand->job->made_nothing));
    if (err)
        errand_end(errand, ERROR(misleads ? EREMOTEIO : err->code, "%s", err->text));
    else
        errand_get(errand, on_appeared);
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
static void order_creation(struct errand *errand)
{
    static const char *const ending[] = {
        "--no-auto-providers", "--no-tty", "--detach", "--", "sleep", "infinity",
    };
    cleanup_words struct words args = { 0 };
    words_add(&args, "sandbox");
    words_add(&args, "create");
    add_flag(&args, "name", errand->sandbox->native_name);
    for_each_option (option, &errand->sandbox->options)
        add_option(&args, option);
    for_each_row (word, ending)
        words_add(&args, *word);
    errand_order(errand, (const char *const *)args.word, 0, on_created);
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
        if (parse_choice(report_text(runtime, "name"), "docker|podman|kubernetes", err) < 0)
            return error_set(err, EOPNOTSUPP, "its compute driver is '%.40s'",
                             report_text(runtime, "name"));
    return 0;
}

static void on_gateway_info(struct errand *errand, const struct error *err, struct span output)
{
    struct error doubt = err ? *err : (struct error){ 0 };
    if (!err && check_runtimes(output, &doubt) == 0)
        order_creation(errand);
    else if (doubt.code == EHOSTUNREACH)
        errand_end(errand, &doubt);
    else
        errand_end(errand,
                   ERROR(EOPNOTSUPP,
                         "this gateway may not enforce cpus and memory (if it does, configure "
                         "trust-limits = yes): %s",
                         doubt.text));
}

static json_t *limits_asked(const struct options *options)
{
    json_t *limits = json_object();
    uint64_t cpus = options_number(options, "cpus", 0);
    uint64_t memory = options_number(options, "memory", 0);
    if (cpus)
        json_object_set_new(limits, "cpus", json_real((double)cpus / 1000));
    if (memory)
        json_object_set_new(limits, "memory", json_integer((json_int_t)memory));
    return limits;
}

void openshell_create(struct job *job)
{
    struct errand *errand = errand_start(job);
    struct sandbox *sandbox = job->sandbox;
    json_t *limits = limits_asked(&sandbox->options);
    struct error err;
    json_object_set_new(sandbox->memo, "limits", limits);
    json_object_set_new(sandbox->memo, "unseen", json_true());
    gateway_pin(sandbox);
    job->made_nothing = true;
    if (sandbox_save(sandbox, &err) < 0)
        errand_end(errand, &err);
    else if (json_object_size(limits) &&
             !options_number(&job->provider->settings, "trust-limits", 0))
        errand_ask(errand, ARGS("gateway", "info", "-o", "json"), on_gateway_info);
    else
        order_creation(errand);
}
