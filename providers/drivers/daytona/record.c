/* What Daytona says of a sandbox. */
#include "providers/drivers/daytona/daytona.h"

const struct rest_status daytona_statuses[] = {
    { "started", SB_RUNNING },
    { "stopped", SB_STOPPED },
    { "archiving", SB_STOPPED },
    { "archived", SB_STOPPED },
    { "stopping", SB_STOPPED, STATUS_IS_IN_TRANSIT },
    { "paused", SB_PAUSED },
    { "destroying", SB_DESTROYING },
    { "destroyed", SB_GONE },
    { "error", SB_FAILED },
    { "build_failed", SB_FAILED },
    { 0 },
};

/* A request changes only `desiredState`, and `state` follows some time later. */
static const struct transit {
    const char *states, *desired, *status;
} transits[] = {
    { "started|paused", "stopped", "stopping" },
    { "started", "paused", "pausing" },
    { "stopped|archiving|archived|paused", "started", "starting" },
};

static const char *status_of(const json_t *json)
{
    const char *state = dig_text(json, "state"), *desired = dig_text(json, "desiredState");
    if (streq(desired, "destroyed") && !streq(state, "destroyed"))
        return "destroying";
    for_each_row (transit, transits)
        if (streq(desired, transit->desired) &&
            parse_choice(state, transit->states, &(struct error){ 0 }) >= 0)
            return transit->status;
    return state;
}

void daytona_read(struct rest_record *record)
{
    record->id = xstrdup(dig_text(record->json, "id"));
    record->name = dig_text(record->json, "name");
    record->status = status_of(record->json);
    record->labels = dig(record->json, "labels");
    if (*dig_text(record->json, "errorReason"))
        record->detail = xstrdup(dig_text(record->json, "errorReason"));
}

const char *daytona_network(const json_t *json)
{
    if (*dig_text(json, "networkAllowList") || *dig_text(json, "domainAllowList"))
        return NULL;
    return dig_flag(json, "networkBlockAll") ? "none" : "outbound";
}

void daytona_describe(const struct sandbox *sandbox, json_t *json, struct sandbox_report *report)
{
    static const char *const may_hold_secrets[] = { "env", "buildInfo", "outboundProxyUrl",
                                                    "otelEndpointOverride" };
    report->image =
        options_text(sandbox_options(sandbox), "image", dig_text_or(json, "snapshot", NULL));
    report->created_at = rest_time(json, "createdAt");
    report->limits.millicpus = rest_amount(json, "cpu", 1000);
    report->limits.memory = rest_amount(json, "memory", GIB);
    report->limits.disk = rest_amount(json, "disk", GIB);
    report->limits.network = daytona_network(json);
    for_each_row (key, may_hold_secrets)
        json_object_del(json, *key);
}
