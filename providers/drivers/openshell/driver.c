/* The driver's table and settings. */
#include "providers/drivers/openshell/openshell.h"

#include "providers/io/environment.h"

enum {
    CALL_TIMEOUT_MS = 30000,
    CHANGE_TIMEOUT_MS = 330000, /* the command gives up by itself at 300 s */
};

static bool openshell_detect(void)
{
    cleanup_free char *chosen = gateway_chosen();
    return *chosen || *gateway_endpoint();
}

static int openshell_open(struct provider *provider, struct error *err)
{
    const struct options *settings = provider_settings(provider);
    cleanup_free char *chosen = gateway_chosen();
    struct gateway *gateway = NEW(struct gateway);
    provider_set_data(provider, gateway);
    provider_set_create_doubt_ms(provider, APPEARANCE_MS);
    gateway->name = xstrdup(options_text(settings, "gateway", chosen));
    gateway->workspace = xstrdup(
        options_text(settings, "gateway-workspace", env_text("OPENSHELL_WORKSPACE", "default")));
    gateway->call_timeout_ms = options_number(settings, "call-timeout", CALL_TIMEOUT_MS);
    gateway->change_timeout_ms = options_number(settings, "change-timeout", CHANGE_TIMEOUT_MS);
    return 0;
}

static void openshell_close(struct provider *provider)
{
    struct gateway *gateway = provider_data(provider);
    provider_set_data(provider, NULL);
    free(gateway->name);
    free(gateway->workspace);
    free(gateway);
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
    .has_unique_ids = true,
    .enforces = TAKES_IMAGE | TAKES_CPUS | TAKES_MEMORY | TAKES_PROFILE,
    .options = options,
    .settings = settings,
    .verbs = verbs,
    .credential_variables = openshell_credentials,
    .detect = openshell_detect,
    .open = openshell_open,
    .close = openshell_close,
    .check = openshell_check,
    .home = gateway_home,
    .home_advice = "set that back, in OPENSHELL_GATEWAY_ENDPOINT or with 'openshell gateway add'",
    .home_memo_key = "gateway_endpoint",
    .list = openshell_list,
    .inspect = openshell_inspect,
    .create = openshell_create,
    .connect = openshell_connect,
    .destroy = openshell_destroy,
    .stop = openshell_stop,
    .start = openshell_start,
};
