/* The driver: its settings, and the verbs that are an order and then a wait for its effect. */
#include "providers/drivers/openshell/openshell.h"

#include "providers/io/environment.h"

enum {
    CALL_TIMEOUT_MS = 30000,
    CHANGE_TIMEOUT_MS = 330000, /* the command gives up by itself at 300 s */
    ERROR_GRACE_MS = 5000,      /* a stop can pass through Error on its way */
};

static bool openshell_detect(void)
{
    cleanup_free char *chosen = gateway_chosen();
    return *chosen || *gateway_endpoint();
}

static int openshell_open(struct provider *provider, struct error *err)
{
    const struct options *settings = &provider->settings;
    cleanup_free char *chosen = gateway_chosen();
    struct gateway *gateway = provider->data = NEW(struct gateway);
    gateway->name = xstrdup(options_text(settings, "gateway", chosen));
    gateway->workspace = xstrdup(
        options_text(settings, "gateway-workspace", env_text("OPENSHELL_WORKSPACE", "default")));
    gateway->call_timeout_ms = options_number(settings, "call-timeout", CALL_TIMEOUT_MS);
    gateway->change_timeout_ms = options_number(settings, "change-timeout", CHANGE_TIMEOUT_MS);
    return 0;
}

static void openshell_close(struct provider *provider)
{
    struct gateway *gateway = steal(&provider->data);
    free(gateway->name);
    free(gateway->workspace);
    free(gateway);
}

/* The order was accepted, so whatever hides its effect leaves the outcome open. */
static void end_unconfirmed(struct errand *errand, const struct error *err)
{
    errand_end(errand, ERROR(ETIMEDOUT, "the %s was accepted, but is not confirmed: %s",
                             errand->verb, err->text));
}

static void await_deletion(struct errand *errand, const struct error *err, json_t *report)
{
    if (!err)
        errand_get_again(errand, await_deletion);
    else if (err->code == ENODEV)
        errand_end(errand, NULL);
    else
        end_unconfirmed(errand, err);
}

static void await_phase(struct errand *errand, const struct error *err, json_t *report)
{
    const char *phase = report_text(report, "phase");
    bool is_stop = streq(errand->verb, "stop");
    bool is_on_its_way = is_stop ? streq(phase, "Stopping")
                                 : streq(phase, "Starting") || streq(phase, "Provisioning");
    if (err && err->code != ENODEV)
        end_unconfirmed(errand, err);
    else if (err || streq(phase, is_stop ? "Stopped" : "Ready"))
        errand_end(errand, err);
    else if (is_on_its_way ||
             (streq(phase, "Error") && monotonic_ms() - errand->began < ERROR_GRACE_MS))
        errand_get_again(errand, await_phase);
    else
        errand_end(errand,
                   ERROR(EREMOTEIO, "after the %s its phase is %.40s", errand->verb, phase));
}

/* A delete's words prove nothing: "Deleted" comes while the sandbox is still there. */
static void on_ordered(struct errand *errand, const struct error *err, struct span output)
{
    errand->began = monotonic_ms();
    if (err)
        errand_end(errand, err);
    else
        errand_get(errand, streq(errand->verb, "delete") ? await_deletion : await_phase);
}

/* Orders go by the name alone, and must not reach a namesake. */
static void on_identified(struct errand *errand, const struct error *err, json_t *report)
{
    const struct gateway *gateway = errand->job->provider->data;
    bool may_yet_appear =
        json_object_get(errand->sandbox->memo, "unseen") && errand_asked_too_soon(errand);
    if (!err)
        errand_order(errand, ARGS("sandbox", errand->verb, errand->sandbox->native_name),
                     gateway->change_timeout_ms, on_ordered);
    else if (err->code == ENODEV && may_yet_appear)
        errand_get_again(errand, on_identified);
    else
        errand_end(errand, err);
}

static void order(struct job *job, const char *verb)
{
    struct errand *errand = errand_start(job);
    errand->verb = verb;
    errand_get(errand, on_identified);
}

static void openshell_destroy(struct job *job)
{
    order(job, "delete");
}

static void openshell_stop(struct job *job)
{
    order(job, "stop");
}

static void openshell_start(struct job *job)
{
    order(job, "start");
}

static const struct option_def options[] = {
    { "policy" },
    { "provider", OPTION_TEXT, OPTION_REPEATS },
    { "gpu", OPTION_COUNT, OPTION_POSITIVE },
    { "guest-dir" },
    { 0 },
};

static const struct option_def settings[] = {
    { "program" },
    { "gateway" },
    { "gateway-workspace" },
    { "call-timeout", OPTION_DURATION, OPTION_POSITIVE },
    { "change-timeout", OPTION_DURATION, OPTION_POSITIVE },
    { "trust-limits", OPTION_FLAG },
    { 0 },
};

static const struct driver_verb verbs[] = {
    { "renew", "[renew]: go on after the helper's directory was emptied", false, openshell_renew },
    { 0 },
};

const struct driver openshell_driver = {
    .name = "openshell",
    .idle_link_ms = 10 * 60 * UINT64_C(1000), /* a sandbox takes only 20 connections */
    .enforces = TAKES_IMAGE | TAKES_CPUS | TAKES_MEMORY | TAKES_PROFILE,
    .options = options,
    .settings = settings,
    .verbs = verbs,
    .detect = openshell_detect,
    .open = openshell_open,
    .close = openshell_close,
    .check = openshell_check,
    .list = openshell_list,
    .inspect = openshell_inspect,
    .create = openshell_create,
    .connect = openshell_connect,
    .destroy = openshell_destroy,
    .stop = openshell_stop,
    .start = openshell_start,
};
