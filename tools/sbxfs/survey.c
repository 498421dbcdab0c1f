#include "tools/sbxfs/survey.h"

static json_t *read_providers(const char *mount, struct error *err)
{
    static const char *const columns[] = { "name", "driver", "state", "reason" };
    cleanup_free char *table = read_value(mount, "providers", err);
    if (!table)
        return NULL;
    json_t *providers = json_array();
    for (char *rest = table, *line; (line = strsep(&rest, "\n")) && *line;) {
        json_t *provider = json_object();
        for_each_row (column, columns)
            json_object_set_new(provider, *column, json_string(strsep(&line, "\t") ?: ""));
        json_array_append_new(providers, provider);
    }
    return providers;
}

static int is_sandbox(const struct dirent *entry)
{
    return !streq(entry->d_name, ".") && !streq(entry->d_name, "..") &&
           !streq(entry->d_name, "error");
}

static int add_sandbox(const char *provider_dir, const char *name, json_t *sandboxes,
                       struct error *err)
{
    cleanup_free char *dir = xasprintf("%s/%s", provider_dir, name);
    json_t *info = read_json(dir, "info", err);
    if (info)
        return json_array_append_new(sandboxes, info);
    return err->code == ENOENT || err->code == ENODEV ? 0 : -1; /* destroyed meanwhile */
}

static int add_sandboxes(const char *mount, const char *provider, json_t *sandboxes,
                         struct error *err)
{
    cleanup_free char *dir = xasprintf("%s/%s", mount, provider);
    cleanup_free struct dirent **entries = NULL;
    int count = scandir(dir, &entries, is_sandbox, versionsort), result = 0;
    if (count < 0)
        return explain_failure(dir, "", err);
    for (int i = 0; i < count; i++) {
        if (result == 0)
            result = add_sandbox(dir, entries[i]->d_name, sandboxes, err);
        free(entries[i]);
    }
    return result;
}

int survey_take(const char *mount, struct survey *survey, struct error *err)
{
    json_auto_t *before = read_providers(mount, err);
    if (!before)
        return -1;
    survey->sandboxes = json_array();
    size_t i;
    json_t *provider;
    json_array_foreach (before, i, provider)
        if (add_sandboxes(mount, dig_text(provider, "name"), survey->sandboxes, err) < 0)
            return -1;
    survey->providers = read_providers(mount, err);
    return survey->providers ? 0 : -1;
}

void survey_free(struct survey *survey)
{
    json_decref(survey->providers);
    json_decref(survey->sandboxes);
}

const struct error *provider_trouble(const json_t *provider, struct error *err)
{
    const char *state = dig_text(provider, "state");
    /* `local` is there even where it cannot work, and has nothing but what is on record. */
    if (streq(state, "ready") || streq(dig_text(provider, "driver"), "local"))
        return NULL;
    return error_made(err, EHOSTUNREACH, "%s may have sandboxes that are not listed (%s): %s",
                      dig_text(provider, "name"), state, dig_text(provider, "reason"));
}
