/* What people ask of a sandbox: its options, and whether they can be granted. */
#include "providers/sandbox/options.h"
#include "providers/sandbox/expiry.h"
#include "providers/sandbox/part.h"

/* In the order of enum standard_option. */
static const struct option_def enforced_options[] = {
    { "image", OPTION_TEXT, OPTION_HOLDS_PATHS },
    { "from" },
    { "command" },
    { "cpus", OPTION_MILLIS, OPTION_SETTABLE | OPTION_POSITIVE },
    { "memory", OPTION_SIZE, OPTION_SETTABLE | OPTION_POSITIVE },
    { "pids", OPTION_COUNT, OPTION_SETTABLE | OPTION_POSITIVE },
    { "disk", OPTION_SIZE, OPTION_SETTABLE | OPTION_POSITIVE },
    { "network", OPTION_CHOICE, OPTION_SETTABLE, "none|outbound|host" },
    { "profile", OPTION_CHOICE, 0, "development|standard|maximum", "standard" },
    { "volume", OPTION_TEXT, OPTION_REPEATS | OPTION_EXCLUSIVE | OPTION_HOLDS_PATHS },
    { 0 },
};

const struct option_def core_options[] = {
    { "workspace", OPTION_TEXT, OPTION_EXCLUSIVE | OPTION_HOLDS_PATHS },
    { "env.", OPTION_TEXT, OPTION_FAMILY | OPTION_SECRET | OPTION_SETTABLE },
    { "label.", OPTION_TEXT, OPTION_FAMILY | OPTION_SETTABLE },
    { "ttl", OPTION_DURATION, OPTION_SETTABLE | OPTION_MAY_BE_RELATIVE },
    { "idle", OPTION_DURATION, OPTION_SETTABLE },
    { "auto-remove", OPTION_FLAG, OPTION_SETTABLE },
    { "journal-limit", OPTION_SIZE, OPTION_SETTABLE | OPTION_POSITIVE },
    { "create-timeout", OPTION_DURATION, OPTION_POSITIVE | OPTION_OF_MAKING },
    { 0 },
};

unsigned standard_option_bit(const char *key)
{
    for (const struct option_def *def = enforced_options; def->key; def++)
        if (streq(def->key, key))
            return 1U << (def - enforced_options);
    return 0;
}

static bool has_key(const struct option_def *table, const char *key)
{
    for (; table->key; table++)
        if (streq(table->key, key))
            return true;
    return false;
}

bool is_reserved_option(const char *key)
{
    for_each_part (part, options)
        if (has_key(part->options, key))
            return true;
    return has_key(enforced_options, key) || has_key(core_options, key);
}

void sandbox_option_tables(const struct provider *provider, const struct option_def **tables)
{
    *tables++ = enforced_options;
    *tables++ = core_options;
    for_each_part (part, options)
        *tables++ = part->options;
    *tables++ = provider->driver->options;
    *tables = NULL;
}

int sandbox_options_parse(const struct provider *provider, char *const *words,
                          struct options *options, struct error *err)
{
    const struct option_def *tables[OPTION_TABLES_MAX];
    sandbox_option_tables(provider, tables);
    for (; words && *words; words++)
        if (options_set_word(options, tables, *words, err) < 0)
            return -1;
    return 0;
}

static bool is_in_table(const struct option_def *def, const struct option_def *table)
{
    for (; table && table->key; table++)
        if (table == def)
            return true;
    return false;
}

static int check_each(const struct provider *provider, const struct options *options,
                      struct error *err)
{
    for_each_option (option, options) {
        if (standard_option_bit(option->key) & ~provider->driver->enforces)
            return error_set(err, EOPNOTSUPP, "%s cannot enforce %s: leave it out", provider->name,
                             option->key);
        if (streq(option->key, "idle") && option->number && !provider->driver->stop)
            return error_set(err, EOPNOTSUPP, "%s cannot enforce idle, since it lacks stop",
                             provider->name);
        if (streq(option->key, "label." OWNER_LABEL))
            return error_set(err, EINVAL, "the label " OWNER_LABEL " is sbxfs's own");
    }
    return 0;
}

static int check_network(const struct options *profile_from, const struct options *network_from,
                         struct error *err)
{
    if (streq(options_text(profile_from, "profile", ""), "maximum") &&
        !streq(options_text(network_from, "network", "none"), "none"))
        return error_set(err, EINVAL, "profile=maximum allows no network: leave one of them out");
    return 0;
}

int check_image_beside_from(const struct provider *provider, const struct options *options,
                            struct error *err)
{
    const char *image = options_text(options, "image", "");
    if (*image && options_find(options, "from") &&
        !streq(image, options_text(&provider->defaults, "image", "")))
        return error_set(err, EINVAL, "a snapshot brings its own image: leave image out");
    return 0;
}

int sandbox_options_check(struct provider *provider, const char *name, struct options *options,
                          struct error *err)
{
    if (!provider->is_open) {
        *err = provider->trouble;
        return -1;
    }
    if (check_name("sandbox", name, err) < 0)
        return -1;
    for_each_part (part, check)
        if (part->check(provider, options, err) < 0)
            return -1;
    if (check_each(provider, options, err) < 0 || check_network(options, options, err) < 0)
        return -1;
    return provider->driver->check ? provider->driver->check(provider, name, options, err) : 0;
}

int sandbox_option_check_changeable(const struct sandbox *sandbox,
                                    const struct option_value *option, struct error *err)
{
    const struct driver *driver = sandbox->provider->driver;
    unsigned bit = standard_option_bit(option->key);
    bool is_beyond_driver =
        (bit & ~driver->changes) || (is_in_table(option->def, driver->options) && !driver->set);
    if (!(option->def->traits & OPTION_SETTABLE) ||
        (is_beyond_driver && (bit & driver->enforces & ~TAKES_NETWORK)))
        return error_set(err, EINVAL,
                         "%s is fixed at creation on %s. ctl/ensure with replace can make the "
                         "sandbox anew, which erases its workspace",
                         option->key, sandbox->provider->name);
    if (is_beyond_driver)
        return error_set(err, EOPNOTSUPP, "%s cannot set %s", sandbox->provider->name, option->key);
    return 0;
}

int sandbox_options_check_changes(const struct sandbox *sandbox, struct options *changes,
                                  struct error *err)
{
    for_each_part (part, check_changes)
        if (part->check_changes(sandbox, changes, err) < 0)
            return -1;
    for_each_option (option, changes)
        if (sandbox_option_check_changeable(sandbox, option, err) < 0)
            return -1;
    if (check_each(sandbox->provider, changes, err) < 0 ||
        check_network(&sandbox->options, changes, err) < 0)
        return -1;
    return expiry_check_change(sandbox, changes, err);
}

json_t *sandbox_options_json(const struct options *options, const char *prefix)
{
    json_t *object = json_object();
    for_each_option (option, options) {
        const char *key = after_prefix(option->key, prefix);
        if (!key || (option->def->traits & OPTION_SECRET))
            continue;
        json_t *text = json_from_text(span_of(option->text));
        if (!(option->def->traits & OPTION_REPEATS)) {
            json_object_set_new(object, key, text);
            continue;
        }
        if (!json_object_get(object, key))
            json_object_set_new(object, key, json_array());
        json_array_append_new(json_object_get(object, key), text);
    }
    return object;
}

void sandbox_forget_secrets(struct sandbox *sandbox)
{
    struct options *options = &sandbox->options;
    for (size_t i = options->count; i-- > 0;) {
        if (i < options->count &&
            (options->value[i].def->traits & (OPTION_SECRET | OPTION_HELD)) == OPTION_SECRET) {
            cleanup_free char *key = xstrdup(options->value[i].key);
            options_remove(options, key);
        }
    }
}
