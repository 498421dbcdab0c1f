/* Which options Blaxel can be asked for, at a create and afterwards. */
#include "providers/drivers/blaxel/blaxel.h"

enum {
    NAME_LENGTH_MAX = 49,
    USUAL_MEGABYTES = 4096,
};

const char *blaxel_region(const struct options *options)
{
    return options_text(options, "region", env_text("BL_REGION", NULL));
}

json_t *blaxel_new_record(const char *name, const struct options *options)
{
    json_t *record = json_pack("{s:{s:s}, s:{s:s*, s:{s:s, s:i, s:[{s:s, s:i, s:s}]}}}", "metadata",
                               "name", name, "spec", "region", blaxel_region(options), "runtime",
                               "image", options_text(options, "image", "blaxel/base-image:latest"),
                               "memory", USUAL_MEGABYTES, "ports", "name", "sbxfs", "target",
                               HELPER_PORT, "protocol", "HTTP");
    if (record)
        edits_apply(blaxel_edits, record, options);
    return record;
}

int blaxel_check_name(const char *name, struct error *err)
{
    size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");
    if (len && !name[len] && len <= NAME_LENGTH_MAX)
        return 0;
    return error_set(err, EINVAL, "'%.80s' is no name for Blaxel: use up to %d of a-z, 0-9 and '-'",
                     name, NAME_LENGTH_MAX);
}

static int check_option(const struct option_value *option, struct error *err)
{
    const char *key = option->key, *text = option->text;
    json_auto_t *volume = blaxel_parse_volume(text);
    if (streq(key, "volume") && !volume)
        return error_set(err, EINVAL, "volume '%.200s' is not NAME:/PATH[:ro]", text);
    json_auto_t *domains = array_from_text(text);
    if (streq(key, "deny-domains") && array_has(domains, EVERY_DOMAIN))
        return error_set(err, EINVAL, "to deny every domain, write network=none");
    if (streq(key, "expires") && *text && blaxel_parse_time(text) <= unix_seconds())
        return error_set(err, EINVAL, "expires must be a time to come, as 2099-01-31T18:00:00Z");
    if (streq(key, "memory") && option->number < MIB)
        return error_set(err, EINVAL, "memory needs a unit, as in 2G");
    if ((streq(key, "network") && streq(text, "host")) ||
        (streq(key, "profile") && !streq(text, "standard")))
        return error_set(err, EOPNOTSUPP, "Blaxel cannot enforce %s=%s", key, text);
    return 0;
}

static int check_options(const struct options *options, struct error *err)
{
    if (rest_check_options(options, err) < 0)
        return -1;
    for_each_option (option, options)
        if (check_option(option, err) < 0)
            return -1;
    return 0;
}

int blaxel_check(struct provider *provider, const char *name, const struct options *options,
                 struct error *err)
{
    uint64_t cpus = options_number(options, "cpus", 0), implied = cpus / 1000 * MEGABYTES_PER_CPU;
    if (blaxel_check_name(name, err) < 0 || check_options(options, err) < 0 ||
        check_image_beside_from(provider, options, err) < 0)
        return -1;
    if (cpus && (cpus % 1000 || options_number(options, "memory", implied * MIB) / MIB != implied))
        return error_set(err, EOPNOTSUPP,
                         "Blaxel cannot enforce those cpus: it gives a whole one for each 2G of "
                         "RAM, so name only one of the two");
    json_auto_t *record = blaxel_new_record(name, options);
    return record ? blaxel_check_domains(record, err)
                  : error_set(err, EINVAL, "BL_REGION is not UTF-8");
}

/* A record shows where the proxy uses a secret, but not the secret, and an update replaces both. */
static int check_proxy_has_no_secrets(const json_t *record, struct error *err)
{
    cleanup_free char *routes = json_dumps(dig(record, "spec.network.proxy.routing"), 0);
    if (routes && strstr(routes, "{{SECRET:"))
        return error_set(err, EOPNOTSUPP,
                         "an update would erase the secrets of this sandbox's proxy, which Blaxel "
                         "does not give back: make the change where those are known");
    return 0;
}

int blaxel_amend(json_t *record, const struct options *options, struct error *err)
{
    bool had_proxy = blaxel_has_proxy(record), touches_network = false;
    if (check_options(options, err) < 0 || check_proxy_has_no_secrets(record, err) < 0)
        return -1;
    for_each_option (option, options) {
        edit_fn *edit = edit_for(blaxel_edits, option);
        bool is_network = streq(option->key, "network") || strstr(option->def->key, "-domains");
        if (!edit || !(is_network || option->def->traits & OPTION_SETTABLE))
            continue;
        edit(record, option);
        touches_network |= is_network;
        if (blaxel_has_proxy(record) && !had_proxy)
            return error_set(err, EOPNOTSUPP,
                             "Blaxel can enforce %s only on a sandbox that was created with a "
                             "proxy; the option 'proxy' gives it one",
                             option->key);
    }
    return touches_network ? blaxel_check_domains(record, err) : 0;
}
