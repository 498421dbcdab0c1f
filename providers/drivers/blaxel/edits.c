/* Options, as edits of a record. network.c has those for the network. */
#include "providers/drivers/blaxel/blaxel.h"

#include <inttypes.h>
#include <strings.h>

#define POLICIES "spec.lifecycle.expirationPolicies"

static uint64_t whole_seconds(uint64_t ms)
{
    return (ms + 999) / 1000;
}

json_t *blaxel_duration(uint64_t ms)
{
    uint64_t seconds = whole_seconds(ms);
    return seconds % 3600 == 0 ? json_sprintf("%" PRIu64 "h", seconds / 3600)
           : seconds % 60 == 0 ? json_sprintf("%" PRIu64 "m", seconds / 60)
                               : json_sprintf("%" PRIu64 "s", seconds);
}

static bool lasts(const char *text, uint64_t ms)
{
    uint64_t found = 0;
    return (!*text || parse_duration(text, &found, &(struct error){ 0 }) == 0) &&
           whole_seconds(found) == whole_seconds(ms);
}

static void edit_label(json_t *record, const struct option_value *option)
{
    edit_put(record, "metadata.labels", option->key + strlen("label."), json_string(option->text));
}

static void edit_memory(json_t *record, const struct option_value *option)
{
    edit_put(record, "spec.runtime", "memory", json_integer((json_int_t)(option->number / MIB)));
}

static void edit_cpus(json_t *record, const struct option_value *option)
{
    edit_put(record, "spec.runtime", "memory",
             json_integer((json_int_t)option->number / 1000 * MEGABYTES_PER_CPU));
}

static void edit_region(json_t *record, const struct option_value *option)
{
    if (*option->text && !streq(option->text, "auto"))
        edit_put(record, "spec", "region", json_string(option->text));
}

static const char *policy_value(const json_t *record, const char *type)
{
    return dig_text(array_find(dig(record, POLICIES), "type", type), "value");
}

/* Replaces the policy of that type, since Blaxel refuses a second. A NULL `value` removes it. */
static void put_policy(json_t *record, const char *type, json_t *value)
{
    json_t *policies = edit_list(record, POLICIES);
    json_array_remove(policies, array_index(policies, "type", type));
    if (value)
        json_array_append_new(policies, json_pack("{s:s, s:o, s:s}", "type", type, "value", value,
                                                  "action", "delete"));
}

/* Blaxel has two spellings of this and of `expires`, and obeys both. */
static void edit_ttl(json_t *record, const struct option_value *option)
{
    if (!lasts(dig_text(record, "spec.runtime.ttl"), option->number))
        edit_put(record, "spec.runtime", "ttl",
                 option->number ? blaxel_duration(option->number) : json_null());
    const char *other_spelling = policy_value(record, "ttl-max-age");
    if (*other_spelling && !lasts(other_spelling, option->number))
        put_policy(record, "ttl-max-age", NULL);
}

static void edit_ttl_idle(json_t *record, const struct option_value *option)
{
    if (!lasts(policy_value(record, "ttl-idle"), option->number))
        put_policy(record, "ttl-idle", option->number ? blaxel_duration(option->number) : NULL);
}

static void edit_expires(json_t *record, const struct option_value *option)
{
    int64_t when = blaxel_parse_time(option->text);
    if (blaxel_parse_time(policy_value(record, "date")) != when)
        put_policy(record, "date", when ? json_time(when * 1000000000) : NULL);
    const char *other_spelling = dig_text(record, "spec.runtime.expires");
    if (*other_spelling && blaxel_parse_time(other_spelling) != when)
        json_object_del(dig(record, "spec.runtime"), "expires");
}

json_t *blaxel_parse_volume(const char *text)
{
    cleanup_free char *copy = xstrdup(text);
    char *mode = copy, *name = strsep(&mode, ":"), *path = strsep(&mode, ":");
    bool is_read_only = mode && strcasecmp(mode, "ro") == 0;
    if (!path || *path != '/' || (mode && !is_read_only && strcasecmp(mode, "rw") != 0) ||
        blaxel_check_name(name, &(struct error){ 0 }) < 0)
        return NULL;
    return json_pack("{s:s, s:s, s:b}", "name", name, "mountPath", path, "readOnly", is_read_only);
}

static void edit_volume(json_t *record, const struct option_value *option)
{
    json_auto_t *wanted = blaxel_parse_volume(option->text);
    json_t *volumes = edit_list(record, "spec.volumes");
    const json_t *found = array_find(volumes, "mountPath", dig_text(wanted, "mountPath"));
    if (!json_equal(dig(found, "name"), dig(wanted, "name")) ||
        dig_flag(found, "readOnly") != dig_flag(wanted, "readOnly"))
        json_array_append(volumes, wanted);
}

const struct edit blaxel_edits[] = {
    { "label.", edit_label },
    { "memory", edit_memory },
    { "cpus", edit_cpus },
    { "region", edit_region },
    { "ttl", edit_ttl },
    { "ttl-idle", edit_ttl_idle },
    { "expires", edit_expires },
    { "volume", edit_volume },
    { "proxy", blaxel_edit_proxy },
    { "network", blaxel_edit_network },
    { "allow-domains", blaxel_edit_allowed },
    { "deny-domains", blaxel_edit_denied },
    { 0 },
};
