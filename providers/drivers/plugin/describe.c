/* From a plug-in's description of itself, to a driver. */
#include "providers/drivers/plugin/internal.h"
#include "providers/io/environment.h"

#define KEY_BYTES "abcdefghijklmnopqrstuvwxyz0123456789-"

/* Joins a list of words. The result belongs to the description; NULL if it is no such list. */
static const char *join(json_t *holder, const char *key, char separator)
{
    cleanup_buf struct buf joined = { 0 };
    json_t *list = json_object_get(holder, key), *item;
    size_t i;
    if (list && !json_is_array(list))
        return NULL;
    json_array_foreach (list, i, item) {
        const char *word = json_string_value(item);
        if (!word || !*word || word[strspn(word, KEY_BYTES "._")])
            return NULL;
        if (i > 0)
            buf_putc(&joined, separator);
        buf_puts(&joined, word);
    }
    json_object_set_new(holder, key, json_string(buf_string(&joined)));
    return text_at(holder, key);
}

static int check_key(const char *key, struct error *err)
{
    if (!*key || key[strspn(key, KEY_BYTES)])
        return error_set(err, EINVAL, "a key takes only a-z, 0-9 and '-'");
    return streq(key, "driver") || is_reserved_option(key)
               ? error_set(err, EINVAL, "sbxfs has that key already")
               : 0;
}

static int read_def(const char *key, json_t *declared, struct option_def *def, struct error *err)
{
    /* In the order of enum option_type. */
    static const char types[] = "text|flag|count|size|duration|number|choice";
    const char *type = "text";
    int is_secret = 0, is_settable = 0, repeats = 0;
    json_error_t why;
    if (json_unpack_ex(declared, &why, 0, "{s?s,s?b,s?b,s?b}", "type", &type, "secret", &is_secret,
                       "settable", &is_settable, "repeats", &repeats) < 0)
        return error_set(err, EINVAL, "%s", why.text);
    int index = parse_choice(type, types, err);
    if (index < 0 || check_key(key, err) < 0)
        return -1;
    *def = (struct option_def){
        .key = key,
        .type = (enum option_type)index,
        .traits = (is_secret ? OPTION_SECRET : 0) | (is_settable ? OPTION_SETTABLE : 0) |
                  (repeats ? OPTION_REPEATS : 0),
        .choices = join(declared, "choices", '|'),
    };
    if (def->type == OPTION_CHOICE && (!def->choices || !*def->choices))
        return error_set(err, EINVAL, "\"choices\" must be a list of lower-case words");
    return 0;
}

static struct option_def *read_table(json_t *description, const char *name, struct error *err)
{
    json_t *table = json_object_get(description, name), *declared;
    if (table && !json_is_object(table)) {
        error_format(err, EINVAL, "\"%s\" must be an object", name);
        return NULL;
    }
    cleanup_free struct option_def *defs = xcalloc(json_object_size(table) + 1, sizeof *defs);
    struct option_def *def = defs;
    const char *key;
    json_object_foreach (table, key, declared) {
        if (read_def(key, declared, def++, err) < 0) {
            error_format_prefix(err, "\"%.40s\" in \"%s\"", key, name);
            return NULL;
        }
    }
    return steal(&defs);
}

/* A word that this version does not know is ignored. */
static unsigned option_bits(const json_t *list)
{
    unsigned bits = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        bits |= standard_option_bit(dig_text(json_array_get(list, i), ""));
    return bits;
}

/* The names belong to the description. */
static const char *const *list_of_names(const json_t *list)
{
    const char **names = xcalloc(json_array_size(list) + 1, sizeof *names);
    for (size_t i = 0; i < json_array_size(list); i++)
        names[i] = dig_text(json_array_get(list, i), "");
    return names;
}

/* The settings or variables that the description says choose the server, or else every setting. */
static char *home_of(const struct provider *provider, const struct sandbox *sandbox)
{
    const json_t *keys = dig(plugin_of(provider)->description, "home");
    const struct options *settings = provider_settings(provider);
    cleanup_buf struct buf home = { 0 };
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *key = dig_text(json_array_get(keys, i), "");
        buf_printf(&home, "%s=%s ", key, options_text(settings, key, env_text(key, "")));
    }
    for (const struct option_def *def = provider_driver(provider)->settings; !keys && def->key;
         def++)
        if (!(def->traits & OPTION_SECRET) && options_find(settings, def->key))
            buf_printf(&home, "%s=%s ", def->key, options_text(settings, def->key, ""));
    return home.len ? xstrndup(home.data, home.len - 1) : xstrdup("the plug-in's defaults");
}

static int read_description(struct driver *driver, json_t *description, struct error *err)
{
    if (json_integer_value(json_object_get(description, "protocol")) != PLUGIN_PROTOCOL)
        return error_set(err, EINVAL, "\"protocol\" must be %d, the version that this sbxfs speaks",
                         PLUGIN_PROTOCOL);
    unsigned enforced = option_bits(dig(description, "enforces"));
    const char *capabilities = join(description, "capabilities", ' ');
    const char *enforces = join(description, "enforces", ' ');
    if (!capabilities || !enforces)
        return error_set(err, EINVAL, "\"capabilities\" and \"enforces\" must be lists of words");
    cleanup_free struct option_def *options = read_table(description, "options", err);
    cleanup_free struct option_def *settings =
        options ? read_table(description, "settings", err) : NULL;
    cleanup_words struct words names = { 0 };
    if (!settings || words_split(span_of(capabilities), &names, err) < 0)
        return -1;

    for (size_t i = 0; i < names.count; i++)
        plugin_add_capability(driver, names.word[i]);
    driver->enforces = enforced;
    driver->shares_loopback = !(driver->enforces & TAKES_NETWORK); /* or at least it may */
    driver->changes = driver->set ? TAKES_NETWORK | option_bits(dig(description, "changes")) : 0;
    if (dig(description, "credentials"))
        driver->credential_variables = list_of_names(dig(description, "credentials"));
    driver->home = home_of;
    driver->has_unique_ids = true;
    driver->options = steal(&options);
    driver->settings = steal(&settings);
    driver->stays_linked = json_is_true(json_object_get(description, "stay_linked"));
    return 0;
}

static int open_plugin(struct provider *provider, struct error *err)
{
    *err = plugin_of(provider)->trouble;
    return err->code ? -1 : 0;
}

static bool is_present(void)
{
    return true;
}

void plugin_take_description(struct plugin *plugin, const struct child_result *result)
{
    /* So that its section of the configuration, and its records, stop no other provider. */
    static const struct option_def any_option[] = { { "", OPTION_TEXT, OPTION_FAMILY }, { 0 } };
    static const struct option_def any_setting[] = {
        { "", OPTION_TEXT, OPTION_FAMILY | OPTION_SECRET },
        { 0 },
    };
    struct driver *driver = &plugin->driver;
    driver->detect = is_present;
    driver->open = open_plugin;
    driver->options = any_option;
    driver->settings = any_setting;
    plugin_add_required_verbs(driver);

    struct error err;
    plugin->description = reply_of(result, &err);
    if (!plugin->description || read_description(driver, plugin->description, &err) < 0)
        error_format(&plugin->trouble, EREMOTEIO, "the plug-in did not describe itself: %s",
                     err.text);
}
