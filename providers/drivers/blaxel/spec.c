/* Which options Blaxel can be asked for, and whether it has put them into force. */
#include "providers/drivers/blaxel/blaxel.h"

enum {
    NAME_MOST = 49,
    USUAL_MEGABYTES = 4096,
};

const char *blaxel_region(const struct options *options)
{
    return options_text(options, "region", env_text("BL_REGION", NULL));
}

static json_t *new_record(const char *name, const struct options *options)
{
    json_t *record = json_pack("{s:{s:s}, s:{s:s*, s:{s:s, s:i, s:[{s:s, s:i, s:s}]}}}", "metadata",
                               "name", name, "spec", "region", blaxel_region(options), "runtime",
                               "image", options_text(options, "image", "blaxel/base-image:latest"),
                               "memory", USUAL_MEGABYTES, "ports", "name", "sbxfs", "target",
                               HELPER_PORT, "protocol", "HTTP");
    for_each_option (option, options)
        if (record && blaxel_edit_for(option))
            blaxel_edit_for(option)(record, option);
    return record;
}

json_t *blaxel_new_record(const struct sandbox *sandbox)
{
    json_t *record = new_record(sandbox->native_name, &sandbox->options);
    json_object_set(dig(record, "metadata.labels"), ATTEMPT_LABEL, dig(sandbox->memo, "attempt"));
    return record;
}

int blaxel_check_name(const char *name, struct error *err)
{
    size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");
    if (len && !name[len] && len <= NAME_MOST)
        return 0;
    return error_set(err, EINVAL, "'%.80s' is no name for Blaxel: use up to %d of a-z, 0-9 and '-'",
                     name, NAME_MOST);
}

static int check_option(const struct option_value *option, struct error *err)
{
    const char *key = option->key, *text = option->text;
    json_auto_t *utf8 = json_pack("[s, s]", key, text);
    if (!utf8 && !after_prefix(key, "env.") && !streq(key, "workspace"))
        return error_set(err, EINVAL, "%.80s is not UTF-8, which Blaxel needs", key);
    json_auto_t *volume = blaxel_parse_volume(text);
    if (streq(key, "volume") && !volume)
        return error_set(err, EINVAL, "volume '%.200s' is not NAME:/PATH[:ro]", text);
    json_auto_t *domains = blaxel_split_domains(text);
    if (streq(key, "deny-domains") && blaxel_list_has(domains, EVERY_DOMAIN))
        return error_set(err, EINVAL, "to deny every domain, write network=none");
    if (streq(key, "expires") && *text && blaxel_parse_time(text) <= unix_seconds())
        return error_set(err, EINVAL, "expires must be a time to come, as 2099-01-31T18:00:00Z");
    if (streq(key, "memory") && option->number < MIB)
        return error_set(err, EINVAL, "memory needs a unit, as in 2G");
    if (streq(key, "label." ATTEMPT_LABEL))
        return error_set(err, EINVAL, "the label " ATTEMPT_LABEL " is sbxfs's own");
    if ((streq(key, "network") && streq(text, "host")) ||
        (streq(key, "profile") && !streq(text, "standard")))
        return error_set(err, EOPNOTSUPP, "Blaxel cannot enforce %s=%s", key, text);
    return 0;
}

static int check_options(const struct options *options, struct error *err)
{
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
    json_auto_t *record = new_record(name, options);
    return record ? blaxel_check_domains(record, err)
                  : error_set(err, EINVAL, "BL_REGION is not UTF-8");
}

int blaxel_amend(json_t *record, const struct options *options, struct error *err)
{
    bool had_proxy = blaxel_has_proxy(record), touches_network = false;
    if (check_options(options, err) < 0)
        return -1;
    for_each_option (option, options) {
        if (!(option->def->traits & OPTION_SETTABLE) || !blaxel_edit_for(option))
            continue;
        blaxel_edit_for(option)(record, option);
        touches_network |= streq(option->key, "network") || strstr(option->def->key, "-domains");
        if (blaxel_has_proxy(record) && !had_proxy)
            return error_set(err, EOPNOTSUPP,
                             "Blaxel can enforce %s only on a sandbox that was created with a "
                             "proxy; the option 'proxy' gives it one",
                             option->key);
    }
    return touches_network ? blaxel_check_domains(record, err) : 0;
}

void blaxel_verify(struct task *task, const struct options *options)
{
    const json_t *record = blaxel_record(task);
    for_each_option (option, options) {
        if (!blaxel_edit_for(option))
            continue;
        json_auto_t *edited = json_deep_copy(record);
        blaxel_edit_for(option)(edited, option);
        if (!json_equal(edited, record)) {
            task_fail(task, EOPNOTSUPP, "Blaxel did not put %s into force as it was asked",
                      option->key);
            return;
        }
    }
}
