/* The sandbox's cgroups, read-only, where runtimes look to size their heaps and thread pools. */
#include "providers/drivers/local/cgroup.h"
#include "providers/drivers/local/limits.h"

#define INSIDE_GROUPS "/sys/fs/cgroup"

/*
 * Some programs read the top of the first cgroup mount, and others add the path that
 * /proc/self/cgroup gives. So the group is mounted at the top, where it is then covered by links
 * to its files, and again at that path.
 */
int limits_show_unified(struct jail *jail, const char *group, struct error *err)
{
    static const char *const files[] = {
        "cgroup.controllers", "cpu.max",     "cpu.stat",        "memory.current", "memory.high",
        "memory.max",         "memory.stat", "memory.swap.max", "pids.current",   "pids.max",
    };
    cleanup_free char *runs = xasprintf("%s/runs", group);
    cleanup_free char *helper = cgroup_place(getpid(), UNIFIED);
    if (!helper)
        return error_errno(err, "cannot read /proc/self/cgroup");
    cleanup_free char *inside =
        xasprintf(INSIDE_GROUPS "%.*s/runs", (int)(strrchr(helper, '/') - helper), helper);
    const char *reached = jail_reach(jail, runs, false, err);
    if (!reached)
        return -1;
    jail_add(jail, "--ro-bind", reached, INSIDE_GROUPS, "--tmpfs", INSIDE_GROUPS);
    jail_add(jail, "--ro-bind", reached, inside);
    for_each_row (file, files) {
        cleanup_free char *target = xasprintf("%s/%s", inside, *file);
        cleanup_free char *link = xasprintf(INSIDE_GROUPS "/%s", *file);
        jail_add(jail, "--symlink", target, link);
    }
    jail_add(jail, "--remount-ro", INSIDE_GROUPS);
    return 0;
}

/*
 * A JVM believes none of the hierarchies unless all of these are mounted. In those where the
 * sandbox has no group of its own, the mount would show the host's other groups, so it is covered.
 */
int limits_show_legacy(struct jail *jail, const struct box *box, struct error *err)
{
    static const char *const names[] = { "cpu", "cpuacct", "cpuset", "memory", "pids" };
    for_each_row (name, names) {
        cleanup_free char *place = cgroup_of(getpid(), *name);
        if (!place || access(place, X_OK) < 0)
            continue;
        cleanup_free char *group = cgroup_holding(box, place);
        cleanup_free char *source = group ? xasprintf("%s/runs", group) : xstrdup(place);
        cleanup_free char *inside = xasprintf(INSIDE_GROUPS "/%s", *name);
        if (jail_bind(jail, "--ro-bind", source, inside, err) < 0)
            return -1;
        if (!group)
            jail_add(jail, "--tmpfs", inside, "--remount-ro", inside);
    }
    return 0;
}
