/* From options to a box. The hosted service ignores what it cannot do, so that is refused here. */
#include "providers/drivers/boxlite/boxlite.h"

#include "providers/kit/rest/sizes.h"

/* Root is exempt from the limit on processes, and a box's cgroups are read-only. */
#define STRICT_USER "65534:65534"
/* A box stops when its first process ends. */
#define IDLE_SCRIPT "trap 'exit 0' TERM; while :; do sleep 86400 & wait; done"

static const struct rest_size sizes[] = {
    { "cpus", "cpus", "processors", 1000, 1, 32, true },
    { "memory", "memory_mib", "MiB", MIB, 128, UINT32_MAX, true },
    { "disk", "disk_size_gb", "GiB", GIB, 1, UINT32_MAX },
    { 0 },
};

bool boxlite_is_strict(const struct options *options)
{
    return streq(options_text(options, "profile", ""), "maximum");
}

bool boxlite_is_offline(const struct options *options)
{
    return boxlite_is_strict(options) || streq(options_text(options, "network", ""), "none");
}

const char *boxlite_user(const struct options *options)
{
    return options_text(options, "user", boxlite_is_strict(options) ? STRICT_USER : NULL);
}

/* A clone has its parent's settings, and the server does not say what these were. */
static int check_inheritance(const struct options *options, struct error *err)
{
    static const char *const unreported[] = { "disk", "network", "user" };
    const char *key = boxlite_is_strict(options) ? "profile" : NULL;
    for_each_row (each, unreported)
        if (options_find(options, *each))
            key = *each;
    if (key)
        return error_set(err, EOPNOTSUPP,
                         "BoxLite cannot enforce %s with from: a box has that of its snapshot",
                         key);
    return check_name("snapshot", options_text(options, "from", ""), err);
}

int boxlite_check(struct provider *provider, const char *name, const struct options *options,
                  struct error *err)
{
    static const char *const texts[] = { "image", "user" };
    for_each_row (key, texts) {
        json_auto_t *text = json_string(options_text(options, *key, "-"));
        if (!json_string_length(text))
            return error_set(err, EINVAL, "%s is empty, or not UTF-8", *key);
    }
    if (rest_check_not_snapshot(provider, name, err) < 0)
        return -1;
    if (streq(options_text(options, "network", ""), "host"))
        return error_set(err, EOPNOTSUPP,
                         "BoxLite cannot enforce network=host: a box is a machine of its own");
    if (streq(options_text(options, "profile", ""), "development"))
        return error_set(err, EOPNOTSUPP,
                         "BoxLite cannot enforce profile=development: the filter around a box is "
                         "its server's choice");
    if (options_find(options, "from") && check_inheritance(options, err) < 0)
        return -1;
    if (check_image_beside_from(provider, options, err) < 0)
        return -1;
    return rest_check_sizes(provider, sizes, options, err);
}

/* Left to itself, the hosted service stops a box after 15 minutes however busy it is, starts it
 * again for any exec, and opens its ports to the public. */
json_t *boxlite_spec(const struct sandbox *sandbox)
{
    const struct options *options = sandbox_options(sandbox);
    json_t *spec = json_pack(
        "{s:s, s:s*, s:s*, s:[s, s, s], s:i, s:b, s:{s:{s:s}, s:{s:s}}}", "name",
        sandbox_native_name(sandbox), "image", options_text(options, "image", NULL), "user",
        boxlite_user(options), "entrypoint", "/bin/sh", "-c", IDLE_SCRIPT, "auto_stop", 0,
        "auto_resume", false, "network", "outbound", "mode",
        boxlite_is_offline(options) ? "disabled" : "enabled", "inbound", "mode", "disabled");
    rest_add_sizes(spec, sizes, options);
    return spec;
}

void boxlite_verify_limits(struct task *task)
{
    rest_verify_sizes(task, sizes);
}
