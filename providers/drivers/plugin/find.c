#include "common/file.h"
#include "providers/drivers/plugin/internal.h"
#include "providers/io/environment.h"

#include <utlist.h>

#define PROGRAM_PREFIX "sbxfs-provider-"

enum {
    DESCRIBE_MS = 3000,
    DESCRIPTION_LIMIT = 64 * KIB
};

static struct plugin *plugins;

/* Absolute ones only: what the daemon's directory holds is no one's choice. */
static void list_search_path(struct words *dirs)
{
    const char *path = getenv("PATH");
    cleanup_free char *copy = xstrdup(path ? path : "");
    for (char *rest = copy, *dir; (dir = strsep(&rest, ":"));)
        if (dir[0] == '/')
            words_add(dirs, dir);
}

static char *locate(const char *name)
{
    cleanup_words struct words dirs = { 0 };
    list_search_path(&dirs);
    for (size_t i = 0; i < dirs.count; i++) {
        cleanup_free char *program = xasprintf("%s/" PROGRAM_PREFIX "%s", dirs.word[i], name);
        struct stat st;
        if (stat(program, &st) == 0 && S_ISREG(st.st_mode) && access(program, X_OK) == 0)
            return steal(&program);
    }
    return NULL;
}

static void on_described(void *context, const struct child_result *result)
{
    struct plugin *plugin = context;
    plugin_take_description(plugin, result);
    env_withhold(plugin->driver.credential_variables);
    plugin->is_described = true;
}

static struct plugin *find_known(const char *name)
{
    struct plugin *plugin;
    LL_FOREACH (plugins, plugin)
        if (streq(plugin->driver.name, name))
            break;
    return plugin;
}

static struct plugin *ask_to_describe(const char *name)
{
    struct error err;
    char *program = check_name("driver", name, &err) == 0 ? locate(name) : NULL;
    if (!program)
        return NULL;
    struct plugin *plugin = NEW(struct plugin);
    plugin->driver.name = xstrdup(name);
    plugin->program = program;
    LL_PREPEND(plugins, plugin);

    cleanup_buf struct buf request = { 0 };
    request_write(&request, "describe", NULL, &err);
    uv_update_time(uv_default_loop());
    child_run(&(struct child_spec){ .argv = (char *[]){ program, "describe", NULL },
                                    .input = buf_span(&request),
                                    .timeout_ms = DESCRIBE_MS,
                                    .output_limit = DESCRIPTION_LIMIT },
              on_described, plugin);
    return plugin;
}

const struct driver *plugin_find(const char *name)
{
    struct plugin *plugin = find_known(name);
    if (!plugin && !(plugin = ask_to_describe(name)))
        return NULL;
    while (!plugin->is_described)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
    return &plugin->driver;
}

/* All are asked at once, so that several that hang cost no more time than one. */
void plugin_names(struct words *names)
{
    cleanup_words struct words dirs = { 0 };
    list_search_path(&dirs);
    for (size_t i = 0; i < dirs.count; i++) {
        cleanup_dir DIR *entries = opendir(dirs.word[i]);
        for (struct dirent *entry; entries && (entry = next_entry(entries));) {
            const char *name = after_prefix(entry->d_name, PROGRAM_PREFIX);
            if (name && !find_known(name))
                ask_to_describe(name);
        }
    }
    for (struct plugin *plugin = plugins; plugin; plugin = plugin->next)
        words_add(names, plugin_find(plugin->driver.name)->name);
}
