/*
 * Options, as edits of a record. An edit changes nothing where its option is in force already, so
 * the same edit shows whether Blaxel did as it was asked.
 */
#include "providers/drivers/blaxel/blaxel.h"

#include "common/json.h"

#include <inttypes.h>
#include <strings.h>

int64_t blaxel_parse_time(const char *text)
{
    int64_t ns;
    return parse_timestamp(text, &ns, &(struct error){ 0 }) < 0 ? 0 : ns / 1000000000;
}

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

/* Makes the objects on the way; and the last, which `make` gives, unless it is there. */
static json_t *reach(json_t *parent, const char *path, json_t *(*make)(void))
{
    const char *dot = strchr(path, '.');
    cleanup_free char *key = xstrndup(path, strcspn(path, "."));
    json_auto_t *fresh = dot ? json_object() : make();
    json_t *found = json_object_get(parent, key);
    if (!found || json_typeof(found) != json_typeof(fresh))
        json_object_set(parent, key, found = fresh);
    return dot ? reach(found, dot + 1, make) : found;
}

static void put(json_t *record, const char *path, const char *key, json_t *value)
{
    json_object_set_new(reach(record, path, json_object), key, value);
}

/* The index of an item whose `path` is `text`; or the list's size. */
static size_t find(const json_t *list, const char *path, const char *text)
{
    size_t i = 0;
    while (i < json_array_size(list) && !streq(dig_text(json_array_get(list, i), path), text))
        i++;
    return i;
}

bool blaxel_list_has(const json_t *list, const char *text)
{
    return find(list, "", text) < json_array_size(list);
}

static void edit_label(json_t *record, const struct option_value *option)
{
    put(record, "metadata.labels", option->key + strlen("label."), json_string(option->text));
}

static void edit_memory(json_t *record, const struct option_value *option)
{
    put(record, "spec.runtime", "memory", json_integer((json_int_t)(option->number / MIB)));
}

static void edit_cpus(json_t *record, const struct option_value *option)
{
    put(record, "spec.runtime", "memory",
        json_integer((json_int_t)option->number / 1000 * MEGABYTES_PER_CPU));
}

static void edit_region(json_t *record, const struct option_value *option)
{
    if (*option->text && !streq(option->text, "auto"))
        put(record, "spec", "region", json_string(option->text));
}

static const char *policy_value(const json_t *record, const char *type)
{
    const json_t *policies = dig(record, "spec.lifecycle.expirationPolicies");
    return dig_text(json_array_get(policies, find(policies, "type", type)), "value");
}

/* In place of the one there is, since Blaxel refuses a second of a type. */
static void put_policy(json_t *record, const char *type, json_t *value)
{
    json_t *policies = reach(record, "spec.lifecycle.expirationPolicies", json_array);
    json_array_remove(policies, find(policies, "type", type));
    if (value)
        json_array_append_new(policies, json_pack("{s:s, s:o, s:s}", "type", type, "value", value,
                                                  "action", "delete"));
}

/* Blaxel has two spellings of this and of `expires`, and obeys both. */
static void edit_ttl(json_t *record, const struct option_value *option)
{
    if (!lasts(dig_text(record, "spec.runtime.ttl"), option->number))
        put(record, "spec.runtime", "ttl",
            option->number ? blaxel_duration(option->number) : json_null());
    const char *twin = policy_value(record, "ttl-max-age");
    if (*twin && !lasts(twin, option->number))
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
    const char *twin = dig_text(record, "spec.runtime.expires");
    if (*twin && blaxel_parse_time(twin) != when)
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
    json_t *volumes = reach(record, "spec.volumes", json_array);
    const json_t *found =
        json_array_get(volumes, find(volumes, "mountPath", dig_text(wanted, "mountPath")));
    if (!json_equal(dig(found, "name"), dig(wanted, "name")) ||
        dig_flag(found, "readOnly") != dig_flag(wanted, "readOnly"))
        json_array_append(volumes, wanted);
}

bool blaxel_has_proxy(const json_t *record)
{
    return json_is_object(dig(record, "spec.network.proxy"));
}

static void add_proxy(json_t *record)
{
    if (!blaxel_has_proxy(record))
        put(record, "spec.network.proxy", "routing", json_array());
}

static void edit_proxy(json_t *record, const struct option_value *option)
{
    if (option->number)
        add_proxy(record);
}

static json_t *denied(const json_t *record)
{
    return dig(record, "spec.network.proxy.forbiddenDomains");
}

static size_t count_allowed(const json_t *record)
{
    return json_array_size(dig(record, "spec.network.proxy.allowedDomains")) +
           json_array_size(dig(record, "spec.network.allowedDomains"));
}

/* Without the firewall, the proxy's lists bind only programs that choose to use it. */
static void force_proxy(json_t *record)
{
    json_t *rulesets = reach(record, "spec.network.firewall.rulesets", json_array);
    if (!blaxel_list_has(rulesets, "proxy"))
        json_array_append_new(rulesets, json_string("proxy"));
    add_proxy(record);
}

/* With no list left to enforce, the firewall would only cut off what does not speak HTTP. */
static void relax_proxy(json_t *record)
{
    json_t *rulesets = dig(record, "spec.network.firewall.rulesets");
    if (!count_allowed(record) && !json_array_size(denied(record)))
        json_array_remove(rulesets, find(rulesets, "", "proxy"));
}

static void edit_network(json_t *record, const struct option_value *option)
{
    if (!streq(option->text, "none")) {
        json_array_remove(denied(record), find(denied(record), "", EVERY_DOMAIN));
        relax_proxy(record);
        return;
    }
    force_proxy(record);
    if (!blaxel_list_has(denied(record), EVERY_DOMAIN))
        json_array_append_new(reach(record, "spec.network.proxy.forbiddenDomains", json_array),
                              json_string(EVERY_DOMAIN));
}

json_t *blaxel_split_domains(const char *text)
{
    cleanup_free char *copy = xstrdup(text);
    json_t *domains = json_array();
    for (char *rest = copy, *domain; (domain = strsep(&rest, ", \t"));)
        if (*domain)
            json_array_append_new(domains, json_string(domain));
    return domains;
}

static void put_domains(json_t *record, const char *key, json_t *domains)
{
    json_t *proxy = dig(record, "spec.network.proxy");
    if (json_array_size(domains)) {
        force_proxy(record);
        put(record, "spec.network.proxy", key, json_incref(domains));
    } else if (json_array_size(dig(proxy, key))) {
        json_object_set(proxy, key, domains);
        relax_proxy(record);
    }
}

static void edit_allowed(json_t *record, const struct option_value *option)
{
    json_auto_t *domains = blaxel_split_domains(option->text);
    put_domains(record, "allowedDomains", domains);
}

/* network=none keeps its mark in the same list. */
static void edit_denied(json_t *record, const struct option_value *option)
{
    json_auto_t *domains = blaxel_split_domains(option->text);
    if (blaxel_list_has(denied(record), EVERY_DOMAIN))
        json_array_append_new(domains, json_string(EVERY_DOMAIN));
    put_domains(record, "forbiddenDomains", domains);
}

static const struct edit {
    const char *key;
    edit_fn *apply;
} edits[] = {
    { "label.", edit_label },        { "memory", edit_memory },
    { "cpus", edit_cpus },           { "ttl", edit_ttl },
    { "ttl-idle", edit_ttl_idle },   { "expires", edit_expires },
    { "volume", edit_volume },       { "proxy", edit_proxy },
    { "network", edit_network },     { "allow-domains", edit_allowed },
    { "deny-domains", edit_denied }, { "region", edit_region },
};

edit_fn *blaxel_edit_for(const struct option_value *option)
{
    for_each_row (edit, edits)
        if (streq(edit->key, option->def->key))
            return edit->apply;
    return NULL;
}

bool blaxel_cares_for(const struct options *options)
{
    for_each_option (option, options)
        if (blaxel_edit_for(option))
            return true;
    return false;
}

/* Blaxel's guide says that the denied list wins, and its API reference says the other. */
int blaxel_check_domains(const json_t *record, struct error *err)
{
    if (count_allowed(record) && json_array_size(denied(record)))
        return error_set(err, EINVAL,
                         "allow-domains cannot be enforced beside deny-domains or network=none: "
                         "leave one of them empty");
    return 0;
}

json_t *blaxel_limits(const json_t *record)
{
    int64_t megabytes = dig_number(record, "spec.runtime.memory", 0);
    bool is_known = megabytes > 0 && megabytes < INT32_MAX;
    bool is_closed = blaxel_list_has(denied(record), EVERY_DOMAIN) &&
                     blaxel_list_has(dig(record, "spec.network.firewall.rulesets"), "proxy");
    return json_pack("{s:o*, s:o*, s:s}", "memory",
                     is_known ? json_integer(megabytes * (json_int_t)MIB) : NULL, "cpus",
                     is_known ? json_real((double)megabytes / MEGABYTES_PER_CPU) : NULL, "network",
                     is_closed ? "none" : "outbound");
}
