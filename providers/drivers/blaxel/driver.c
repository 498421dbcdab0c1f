#include "providers/drivers/blaxel/blaxel.h"

enum {
    IDLE_LINK_MS = 30000, /* a link is billed as running */
    CALL_MS = 65000,      /* Blaxel's edge gives up at 60 s, and says so */
};

static const struct option_def settings[] = {
    { "api-key", OPTION_TEXT, OPTION_SECRET },
    { "client-credentials", OPTION_TEXT, OPTION_SECRET },
    { "login-file" },
    { "blaxel-workspace" },
    { "url" },
    { "idle-link", OPTION_DURATION, OPTION_POSITIVE },
    { "call-timeout", OPTION_DURATION, OPTION_POSITIVE },
    { 0 },
};

static const struct option_def options[] = {
    { "region" },
    { "ttl-idle", OPTION_DURATION, OPTION_SETTABLE },
    { "expires", OPTION_TEXT, OPTION_SETTABLE },
    { "proxy", OPTION_FLAG },
    { "allow-domains", OPTION_TEXT, OPTION_SETTABLE },
    { "deny-domains", OPTION_TEXT, OPTION_SETTABLE },
    { 0 },
};

static const struct driver_verb verbs[] = {
    { "volume", VOLUME_USAGE, true, blaxel_volume_verb },
    { "drive", DRIVE_USAGE, true, blaxel_drive_verb },
    { "snapshot", SNAPSHOT_USAGE, true, blaxel_snapshot_verb },
    { "drive", MOUNT_USAGE, false, blaxel_mount_verb },
    { "preview", PREVIEW_USAGE, false, blaxel_preview_verb },
    { 0 },
};

static void close_account(struct provider *provider)
{
    blaxel_log_out(account_of(provider));
    endpoint_free(endpoint_of(provider));
    free(steal(&provider->data));
}

static int open_account(struct provider *provider, struct error *err)
{
    struct account *account = provider->data = NEW(struct account);
    account->endpoint.name = "Blaxel";
    account->endpoint.timeout_ms = options_number(&provider->settings, "call-timeout", CALL_MS);
    provider->idle_link_ms = options_number(&provider->settings, "idle-link", IDLE_LINK_MS);
    if (blaxel_log_in(account, &provider->settings, err) == 0)
        return 0;
    close_account(provider);
    return -1;
}

const struct driver blaxel_driver = {
    .name = "blaxel",
    .credential_variables = (const char *const[]){ "BL_API_KEY", "BL_CLIENT_CREDENTIALS", NULL },
    .enforces = TAKES_IMAGE | TAKES_FROM | TAKES_CPUS | TAKES_MEMORY | TAKES_NETWORK |
                TAKES_PROFILE | TAKES_VOLUME,
    .changes = TAKES_NETWORK,
    .options = options,
    .settings = settings,
    .verbs = verbs,
    .detect = blaxel_is_present,
    .open = open_account,
    .close = close_account,
    .check = blaxel_check,
    .release = blaxel_release,
    .list = blaxel_list,
    .inspect = blaxel_inspect,
    .create = blaxel_create,
    .connect = blaxel_connect,
    .destroy = blaxel_destroy,
    .stop = blaxel_stop,
    .start = blaxel_start,
    .snapshot = blaxel_snapshot,
    .fork = blaxel_fork,
    .set = blaxel_set,
};
