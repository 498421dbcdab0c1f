/* The drivers that are built in; the build makes EACH_DRIVER from their folders. */
#include "providers/drivers/drivers.h"
#include "providers/drivers/plugin/plugin.h"
#include "providers/io/environment.h"
#include "providers/manage/drivers.h"

#include <strings.h>

#define DECLARE(name) extern const struct driver name##_driver;
#define ADDRESS(name) &name##_driver,

EACH_DRIVER(DECLARE)

static const struct driver *const builtin_drivers[] = { EACH_DRIVER(ADDRESS) NULL };

const struct driver *driver_find(const char *name, struct error *err)
{
    struct nearest nearest = { .typed = name };
    for (const struct driver *const *driver = builtin_drivers; *driver; driver++) {
        if (strcasecmp((*driver)->name, name) == 0)
            return *driver;
        nearest_offer(&nearest, (*driver)->name);
    }
    const struct driver *plugin = plugin_find(name);
    if (!plugin)
        error_format(err, EINVAL,
                     "unknown driver '%.80s'; the nearest known is '%s', and no "
                     "sbxfs-provider-%.80s is on PATH",
                     name, nearest.best, name);
    return plugin;
}

void each_present_driver(bool detects, void (*visit)(const struct driver *driver))
{
    for (const struct driver *const *each = builtin_drivers; *each; each++)
        if ((*each)->is_always_there || (detects && (*each)->detect && (*each)->detect()))
            visit(*each);
    cleanup_words struct words names = { 0 };
    if (detects)
        plugin_names(&names);
    for (size_t i = 0; i < names.count; i++) {
        const struct driver *plugin = plugin_find(names.word[i]);
        if (plugin)
            visit(plugin);
    }
}

void drivers_withhold_credentials(void)
{
    for (const struct driver *const *each = builtin_drivers; *each; each++)
        env_withhold((*each)->credential_variables);
}
