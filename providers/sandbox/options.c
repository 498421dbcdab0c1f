/* What people ask of a sandbox: its options, and whether they can be granted. */
#include "providers/sandbox/options.h"
#include "providers/sandbox/part.h"

const struct option_def standard_options[] = {
    { "image" },
    { "from" },
    { "command" },
    { "cpus", OPTION_MILLIS, OPTION_POSITIVE },
    { "memory", OPTION_SIZE, OPTION_POSITIVE },
    { "pids", OPTION_COUNT, OPTION_POSITIVE },
    { "disk", OPTION_SIZE, OPTION_POSITIVE },
    { "network", OPTION_CHOICE, OPTION_SETTABLE, "none|outbound|host" },
    { "profile", OPTION_CHOICE, 0, "development|standard|maximum" },
    { "volume", OPTION_TEXT, OPTION_REPEATS },
    /* From here on, the core's own work. */
    { "workspace" },
    { "env.", OPTION_TEXT, OPTION_FAMILY | OPTION_SECRET },
    { "label.", OPTION_TEXT, OPTION_FAMILY | OPTION_SETTABLE },
    { "ttl", OPTION_DURATION, OPTION_SETTABLE },
    { "idle", OPTION_DURATION, OPTION_SETTABLE },
    { "auto-remove", OPTION_FLAG, OPTION_SETTABLE },
    { "journal-limit", OPTION_SIZE, OPTION_SETTABLE | OPTION_POSITIVE },
    { "create-timeout", OPTION_DURATION, OPTION_POSITIVE },
    { 0 },
};

static bool is_drivers_work(const struct option_def *def)
{
    for (const struct option_def *row = standard_options; !streq(row->key, "workspace"); row++)
        if (row == def)
            return true;
    return false;
}

static bool enforces(const struct driver *driver, const char *key)
{
    cleanup_free char *all = xasprintf(" %s ", driver->enforces ? driver->enforces : "");
    cleanup_free char *one = xasprintf(" %s ", key);
    return strstr(all, one) != NULL;
}

void sandbox_option_tables(const struct provider *provider, const struct option_def **tables)
{
    *tables++ = standard_options;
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
        if (is_drivers_work(option->def) && !enforces(provider->driver, option->key))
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

int sandbox_options_check_changes(const struct sandbox *sandbox, struct options *changes,
                                  struct error *err)
{
    const struct provider *provider = sandbox->provider;
    for_each_part (part, check_changes)
        if (part->check_changes(sandbox, changes, err) < 0)
            return -1;
    for_each_option (option, changes) {
        if (!(option->def->traits & OPTION_SETTABLE))
            return error_set(err, EINVAL, "%s is fixed at creation: use ctl/ensure with replace",
                             option->key);
        if (!provider->driver->set &&
            (is_drivers_work(option->def) || is_in_table(option->def, provider->driver->options)))
            return error_set(err, EOPNOTSUPP, "%s cannot set %s", provider->name, option->key);
    }
    return check_each(provider, changes, err) < 0 ? -1
                                                  : check_network(&sandbox->options, changes, err);
}

static size_t count_key(const struct options *options, const char *key)
{
    size_t count = 0;
    for_each_option (option, options)
        count += streq(option->key, key);
    return count;
}

static bool is_granted(const struct sandbox *sandbox, const struct option_value *wish)
{
    for_each_option (option, &sandbox->options)
        if (streq(option->key, wish->key) &&
            (wish->def->type == OPTION_TEXT ? streq(option->text, wish->text)
                                            : option->number == wish->number))
            return true;
    if (count_key(&sandbox->options, wish->key))
        return false;

    /* It was made without that option, or made elsewhere: go by what is known of it. */
    const char *label = after_prefix(wish->key, "label.");
    const char *known =
        label                           ? sandbox_label(sandbox, label)
        : streq(wish->key, "profile")   ? "standard"
        : streq(wish->key, "workspace") ? sandbox->workspace
        : streq(wish->key, "image")
            ? dig_text_or(sandbox->facts, "image", NULL)
            : dig_text_or(json_object_get(sandbox->facts, "limits"), wish->key, NULL);
    return known && streq(known, wish->text);
}

int sandbox_options_compare(const struct sandbox *sandbox, const struct options *wanted,
                            struct options *changes, struct error *err)
{
    for_each_option (wish, wanted) {
        if ((wish->def->traits & OPTION_SECRET) || streq(wish->key, "create-timeout"))
            continue;
        if (is_granted(sandbox, wish) &&
            count_key(&sandbox->options, wish->key) <= count_key(wanted, wish->key))
            continue;
        options_put(changes, wish);
        if (sandbox_options_check_changes(sandbox, changes, err) < 0)
            return error_set(err, EEXIST,
                             "%s exists with another %s; add 'replace' to make it anew",
                             sandbox->path, wish->key);
    }
    return 0;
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
        if (i < options->count && (options->value[i].def->traits & OPTION_SECRET)) {
            cleanup_free char *key = xstrdup(options->value[i].key);
            options_remove(options, key);
        }
    }
}
