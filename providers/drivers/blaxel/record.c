/* What the control plane says of a sandbox. */
#include "providers/drivers/blaxel/blaxel.h"

#include <inttypes.h>

/* Any other status is on the way to DEPLOYED, or newer than this table. */
const struct rest_status blaxel_statuses[] = {
    { "DEPLOYED", SB_RUNNING },
    /* These two may fall back to DEPLOYED, so the sandbox's runs are not lost yet. */
    { "ARCHIVING", SB_PAUSED },
    { "DEACTIVATING", SB_PAUSED },
    { "ARCHIVED", SB_STOPPED },
    { "DEACTIVATED", SB_STOPPED },
    { "UNARCHIVING", SB_STOPPED, STATUS_IS_IN_TRANSIT },
    { "DELETING", SB_DESTROYING },
    { "TERMINATING", SB_DESTROYING },
    { "TERMINATED", SB_GONE },
    { "FAILED", SB_FAILED },
    { 0 },
};

bool blaxel_status_is(const json_t *resource, const char *status)
{
    return streq(dig_text(resource, "status"), status);
}

const char *blaxel_last_event(const json_t *resource)
{
    const json_t *events = dig(resource, "events");
    return dig_text_or(json_array_get(events, json_array_size(events) - 1), "message", NULL);
}

int64_t blaxel_parse_time(const char *text)
{
    int64_t ns;
    return parse_timestamp(text, &ns, &(struct error){ 0 }) < 0 ? 0 : ns / 1000000000;
}

static int64_t created_at(const json_t *record)
{
    return blaxel_parse_time(dig_text(record, "metadata.createdAt"));
}

/* Blaxel gives no id, and anyone may replace the labels, so the name and the time stand for one. */
void blaxel_read(struct rest_record *record)
{
    record->name = dig_text(record->json, "metadata.name");
    record->id = xasprintf("%s@%" PRId64, record->name, created_at(record->json));
    record->status = dig_text(record->json, "status");
    record->labels = dig(record->json, "metadata.labels");
    set_string(&record->detail, blaxel_last_event(record->json));
}

/* The earliest of its ttl, its date, and `expiresIn`, which counts down only for policies. */
static int64_t expires_at(const json_t *record)
{
    int64_t left = dig_number(record, "expiresIn", -1), expiry = INT64_MAX;
    uint64_t ms = 0;
    if (parse_duration(dig_text(record, "spec.runtime.ttl"), &ms, &(struct error){ 0 }) == 0 && ms)
        expiry = created_at(record) + (int64_t)ms / 1000;
    expiry = MIN(expiry, blaxel_parse_time(dig_text(record, "spec.runtime.expires")) ?: INT64_MAX);
    if (left >= 0 && left < INT32_MAX)
        expiry = MIN(expiry, unix_seconds() + left);
    return expiry < INT64_MAX / 1000000000 ? expiry : 0;
}

void blaxel_describe(const struct sandbox *sandbox, json_t *record, struct sandbox_report *report)
{
    int64_t megabytes = dig_number(record, "spec.runtime.memory", 0);
    if (report->state == SB_RUNNING && streq(dig_text(record, "state"), "STANDBY"))
        report->state = SB_STANDBY;
    report->image = dig_text(record, "spec.runtime.image");
    report->created_at = created_at(record) * 1000000000;
    report->expires_at = expires_at(record) * 1000000000;
    report->limits.network = blaxel_is_offline(record) ? "none" : "outbound";
    if (megabytes > 0 && megabytes < INT32_MAX) {
        report->limits.memory = (uint64_t)megabytes * MIB;
        report->limits.millicpus = (uint64_t)megabytes * 1000 / MEGABYTES_PER_CPU;
    }
    /* Variables and the proxy's injected headers hold secrets, and are not always masked. */
    json_object_del(dig(record, "spec.runtime"), "envs");
    json_object_del(dig(record, "spec.network.proxy"), "routing");
    json_object_del(record, "events");
}
