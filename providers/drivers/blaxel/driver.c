#include "providers/drivers/blaxel/blaxel.h"

enum {
    IDLE_LINK_MS = 30000 /* a link is billed as running */
};

static const struct rest_api api = {
    .name = "Blaxel",
    .server_size = sizeof(struct account),
    /* Blaxel's edge gives up on a call at 60 s, and a create that it cuts off goes on for 300 s. */
    .call_ms = 65000,
    .create_doubt_in_calls = 5,
    .log_in = blaxel_log_in,
    .list = "GET /sandboxes?limit=200",
    .paging = { "data", "meta.nextCursor", "cursor", "meta.hasMore", .omits_empty_items = true },
    .get = "GET /sandboxes/{name}",
    .search = "GET /sandboxes?limit=200&q={name}",
    .delete = "DELETE /sandboxes/{name}",
    .start = { "unarchive", "POST /sandboxes/{name}/unarchive", "DEPLOYED", "UNARCHIVING" },
    .stop = { "archive", "POST /sandboxes/{name}/archive", "ARCHIVED", "ARCHIVING" },
    .statuses = blaxel_statuses,
    .read = blaxel_read,
    .describe = blaxel_describe,
};

static const struct option_def settings[] = {
    REST_SETTINGS,          { "client-credentials", OPTION_TEXT, OPTION_SECRET }, { "login-file" },
    { "blaxel-workspace" }, { "idle-link", OPTION_DURATION, OPTION_POSITIVE },    { 0 },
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

static int open_account(struct provider *provider, struct error *err)
{
    provider_set_idle_link_ms(
        provider, options_number(provider_settings(provider), "idle-link", IDLE_LINK_MS));
    return rest_open(provider, &api, err);
}

static char *home(const struct provider *provider, const struct sandbox *sandbox)
{
    const struct account *account = provider_data(provider);
    return xasprintf("%s at %s", account->workspace, account->rest.endpoint.url);
}

const struct driver blaxel_driver = {
    .name = "blaxel",
    .enforces_ttl = true,
    .enforces = TAKES_IMAGE | TAKES_FROM | TAKES_CPUS | TAKES_MEMORY | TAKES_NETWORK |
                TAKES_PROFILE | TAKES_VOLUME,
    .changes = TAKES_NETWORK,
    .options = options,
    .settings = settings,
    .verbs = verbs,
    .credential_variables = (const char *const[]){ "BL_API_KEY", "BL_CLIENT_CREDENTIALS", NULL },
    .detect = blaxel_is_present,
    .open = open_account,
    .close = blaxel_log_out,
    .check = blaxel_check,
    .release = blaxel_release,
    .home = home,
    .home_advice = "set blaxel-workspace back, or url",
    .home_memo_key = "home",
    .list = rest_list,
    .inspect = rest_inspect,
    .create = blaxel_create,
    .connect = blaxel_connect,
    .destroy = rest_destroy,
    .stop = blaxel_stop,
    .start = blaxel_start,
    .snapshot = blaxel_snapshot,
    .fork = blaxel_fork,
    .set = blaxel_set,
};
