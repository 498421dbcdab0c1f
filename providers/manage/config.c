/* The configuration file: a section for each provider. */
#include "providers/manage/config.h"
#include "common/file.h"
#include "providers/manage/drivers.h"
#include "providers/sandbox/options.h"

#include <strings.h>
#include <utlist.h>

#define CONFIG_MAX MIB

/* A section is kept until its end, because `driver` may be its last line. */
struct section {
    char *name, *driver;
    int line, driver_line;
    struct config_line *entries;
};

struct config_line {
    char *key, *text;
    int line;
    struct config_line *prev, *next;
};

struct config_reader {
    struct section section;
    int line;
};

static void section_free(struct section *section)
{
    struct config_line *entry, *next;
    DL_FOREACH_SAFE (section->entries, entry, next) {
        free(entry->key);
        free(entry->text);
        free(entry);
    }
    free(section->name);
    free(section->driver);
    *section = (struct section){ 0 };
}

static int apply_entry(struct provider *provider, const struct config_line *entry,
                       struct error *err)
{
    static const struct option_def none[] = { { 0 } }, driver_key[] = { { "driver" }, { 0 } };
    const struct driver *driver = provider->driver;
    const struct option_def *settings = driver->settings ? driver->settings : none;
    const struct option_def *tables[2 + OPTION_TABLES_MAX] = { settings, driver_key };
    sandbox_option_tables(provider, tables + 2);
    cleanup_options struct options one = { 0 };
    if (options_set(&one, tables, entry->key, entry->text, err) < 0)
        return -1;
    struct options *into = &provider->defaults;
    for (const struct option_def *def = settings; def->key; def++)
        if (def == one.value->def)
            into = &provider->settings;
    const struct option_value *earlier = options_find(into, one.value->key);
    if (earlier && !(earlier->def->traits & OPTION_REPEATS) &&
        !streq(earlier->text, one.value->text))
        return error_set(err, EINVAL, "%s is given twice, with different values", earlier->key);
    one.value->is_default = true;
    options_put(into, one.value);
    return 0;
}

static int end_section(struct config_reader *reading, struct error *err)
{
    struct section *section = &reading->section;
    if (!section->name)
        return 0;
    int next_line = reading->line;
    reading->line = section->driver ? section->driver_line : section->line;
    const struct driver *driver =
        driver_find(section->driver ? section->driver : section->name, err);
    if (!driver && !section->driver)
        return error_set(err, EINVAL, "[%s] needs a line such as 'driver = local'", section->name);
    if (!driver)
        return -1;

    reading->line = section->line;
    const char *name = strcasecmp(section->name, driver->name) == 0 ? driver->name : section->name;
    if (provider_find(name))
        return error_set(err, EINVAL, "there is a [%s] already: join the two", name);
    struct provider *provider = provider_add(name, driver);
    struct config_line *entry;
    DL_FOREACH (section->entries, entry) {
        reading->line = entry->line;
        if (apply_entry(provider, entry, err) < 0)
            return -1;
    }
    section_free(section);
    reading->line = next_line;
    return 0;
}

static int begin_section(struct config_reader *reading, struct span line, struct error *err)
{
    static const char *const taken[] = { "ctl", "journal", "providers", "stats" };
    const char *close = memchr(line.data, ']', line.len);
    size_t len = close ? (size_t)(close - line.data) : 0;
    struct span rest = text_trim(span_after(line, len + 1));
    if (!close || (rest.len && rest.data[0] != ';' && rest.data[0] != '#'))
        return error_set(err, EINVAL, "a section starts with [NAME], alone on its line");
    if (end_section(reading, err) < 0)
        return -1;
    struct span name = text_trim((struct span){ line.data + 1, len - 1 });
    reading->section.name = xstrndup(name.data, name.len);
    reading->section.line = reading->line;
    for_each_row (word, taken)
        if (streq(*word, reading->section.name))
            return error_set(err, EINVAL, "'%s' is a name of the tree itself: choose another",
                             *word);
    return check_name("provider", reading->section.name, err);
}

static int add_entry(void *context, const char *key, const char *text, struct error *err)
{
    struct config_reader *reading = context;
    struct section *section = &reading->section;
    /* The line is not quoted, since it may be a secret that lacks its '='. */
    if (!text && key[strcspn(key, " \t:")])
        return error_set(err, EINVAL, "write KEY = VALUE, or [NAME] to start a provider");
    if (!section->name)
        return error_set(err, EINVAL, "'%.80s' needs a section above it, such as [local]", key);
    if (text && strcasecmp(key, "driver") == 0) {
        if (section->driver && strcasecmp(section->driver, text) != 0)
            return error_set(err, EINVAL, "driver is given twice, with different values");
        set_string(&section->driver, text);
        section->driver_line = reading->line;
        return 0;
    }
    struct config_line *entry = NEW(struct config_line);
    entry->key = xstrdup(key);
    entry->line = reading->line;
    set_string(&entry->text, text);
    DL_APPEND(section->entries, entry);
    return 0;
}

static int read_lines(struct config_reader *reading, struct span text, struct error *err)
{
    struct span line;
    for (reading->line = 1; text_next_line(&text, &line); reading->line++) {
        line = text_trim(line);
        if (line.len == 0 || line.data[0] == '#' || line.data[0] == ';')
            continue;
        if ((line.data[0] == '[' ? begin_section(reading, line, err)
                                 : read_assignment(line, "#;", add_entry, reading, err)) < 0)
            return -1;
    }
    return end_section(reading, err);
}

static int read_config(const char *file, struct error *err)
{
    cleanup_buf struct buf text = { 0 };
    if (read_file(AT_FDCWD, file, CONFIG_MAX, &text) < 0)
        return error_errno(err, "cannot read the configuration %s", file);
    if (text_from_editor(&text, err) < 0)
        return error_prefix(err, "%s", file);
    struct config_reader reading = { 0 };
    int result = read_lines(&reading, buf_span(&text), err);
    section_free(&reading.section);
    return result < 0 ? error_prefix(err, "%s, line %d", file, reading.line) : 0;
}

static void add_unless_configured(const struct driver *driver)
{
    if (!provider_find(driver->name))
        provider_add(driver->name, driver);
}

int config_load(const char *file, bool detects, struct error *err)
{
    if (file && read_config(file, err) < 0)
        return -1;
    each_present_driver(detects, add_unless_configured);
    return 0;
}
