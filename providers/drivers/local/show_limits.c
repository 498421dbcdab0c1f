/* The sandbox's cgroups, read-only, where runtimes look to size their heaps and thread pools. */
#include "providers/drivers/local/cgroup.h"
#include "providers/drivers/local/limits.h"
#include "providers/drivers/local/view.h"

/*
 * Some programs read the top of the first cgroup mount, and others add the path that
 * /proc/self/cgroup gives. So the group is mounted at the top, where it is then covered by links
 * to its files, and again at that path.
 */
int limits_show_unified(struct jail *jail, const char *group, struct error *err)
{
    static const char *const files[] = {
        "cgroup.controllers", "cpu.max",    "cpu.stat",      "memory.current",
        "memory.high",        "memory.max", "memory.stat",   "memory.swap.max",
        "pids.current",       "pids.max",   "memory.events", "pids.events",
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
 * sandbox has no group of its own, the mount would show the host's other groups. So those are
 * mounted first, and one empty directory covers them all.
 */
int limits_show_legacy(struct jail *jail, const struct box *box, struct error *err)
{
    static const char *const names[] = { "cpu", "cpuacct", "cpuset", "memory", "pids" };
    cleanup_words struct words after_cover = { 0 };
    for_each_row (name, names) {
        cleanup_free char *place = cgroup_of(getpid(), *name);
        if (!place || access(place, X_OK) < 0)
            continue;
        cleanup_free char *group = cgroup_holding(box, place);
        cleanup_free char *source = group ? xasprintf("%s/runs", group) : xstrdup(place);
        cleanup_free char *inside = xasprintf(INSIDE_GROUPS "/%s", *name);
        const char *reached = jail_reach(jail, source, false, err);
        if (!reached)
            return -1;
        if (!group)
            jail_add(jail, "--ro-bind", reached, inside);
        words_add(&after_cover, group ? "--ro-bind" : "--dir");
        if (group)
            words_add(&after_cover, reached);
        words_add(&after_cover, inside);
    }
    if (!after_cover.count)
        return 0;
    jail_add(jail, "--tmpfs", INSIDE_GROUPS);
    jail_add_all(jail, (const char *const *)after_cover.word);
    jail_add(jail, "--remount-ro", INSIDE_GROUPS);
    return 0;
}

/* A link costs far less than a mount, but it serves only if the group can be seen at its place. */
int limits_show_counters(struct jail *jail, const struct controller *controller,
                         const struct hierarchy *in, bool are_groups_covered, struct error *err)
{
    bool is_in_sight = !are_groups_covered && (in->is_unified || !has_entered_unified_hierarchy());
    for_each_row (file, controller->shown) {
        if (!file->inside)
            break;
        const char *name = in->is_unified ? file->unified : file->legacy;
        cleanup_free char *inside = xasprintf(INSIDE_CGROUP "/%s", file->inside);
        cleanup_free char *path = xasprintf("%s/runs/%s", in->group, name);
        cleanup_free char *target = in->is_unified
                                        ? xasprintf(INSIDE_GROUPS "/%s", name)
                                        : xasprintf(INSIDE_GROUPS "/%s/%s", controller->name, name);
        if (is_in_sight)
            jail_add(jail, "--symlink", target, inside);
        else if (jail_bind(jail, "--ro-bind", path, inside, err) < 0)
            return -1;
    }
    return 0;
}
