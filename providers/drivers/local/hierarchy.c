/* Finding a place for a sandbox's cgroups, making them, and moving into them. */
#include "providers/drivers/local/cgroup.h"
#include "providers/drivers/local/limits.h"
#include "providers/drivers/local/process.h"
#include "providers/drivers/local/view.h"

#include <inttypes.h>

enum {
    SCOPE_TRIES = 2000,
    SCOPE_PAUSE_US = 2000,
};

static int become_busctl(const struct box *box, void *context, struct error *err)
{
    cleanup_free char *pid = xasprintf("%d", getppid());
    execlp("busctl", "busctl", "--user", "--quiet", "call", "org.freedesktop.systemd1",
           "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager", "StartTransientUnit",
           "ssa(sv)a(sa(sv))", (const char *)context, "fail", "3", "PIDs", "au", "1", pid,
           "Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed", "0", NULL);
    return error_errno(err, "cannot run busctl");
}

/* Has the user's systemd move this process into a group that is then ours to divide. */
static char *enter_scope(const struct box *box, struct error *err)
{
    cleanup_free char *unit = xasprintf("sbxfs-%016" PRIx64 ".scope", random_id());
    if (run_to_end(box, become_busctl, unit, err) < 0) {
        error_format_prefix(err, "no cgroup is this user's, and systemd gave none");
        return NULL;
    }
    for (int tries = 0; tries < SCOPE_TRIES; tries++, usleep(SCOPE_PAUSE_US)) {
        cleanup_free char *group = cgroup_of(getpid(), UNIFIED);
        if (group && strstr(group, unit))
            return steal(&group);
    }
    error_format(err, ETIMEDOUT, "systemd did not start %s", unit);
    return NULL;
}

/* A group with processes cannot pass controllers on, so root looks upwards for one that can. */
static char *unified_parent(const struct box *box, struct error *err)
{
    cleanup_free char *group = cgroup_of(getpid(), UNIFIED);
    if (!group) {
        error_format(err, EOPNOTSUPP, "no cgroup file system has its controller");
        return NULL;
    }
    if (geteuid() != 0)
        return enter_scope(box, err);
    for (;;) {
        cleanup_buf struct buf members = { 0 };
        cleanup_free char *above = xasprintf("%s/../cgroup.procs", group);
        if (cgroup_read(group, "cgroup.procs", &members) < 0 || !members.len ||
            access(above, F_OK) < 0)
            return steal(&group);
        *strrchr(group, '/') = '\0';
    }
}

/* Controllers may share a hierarchy. These are never freed, since an exec follows. */
static struct hierarchy entered[CONTROLLERS];
static size_t entered_count;
/* Why the unified hierarchy could not be entered, so that systemd is asked only once. */
static struct error unified_failure;

/* In version 1 a thread that moves itself through "tasks" takes no lock on the whole system. */
static const char *members_file(const struct hierarchy *hierarchy)
{
    return hierarchy->is_unified ? "cgroup.procs" : "tasks";
}

static int make_groups(struct hierarchy *hierarchy, const char *parent, const struct box *box,
                       struct error *err)
{
    if (!(hierarchy->group = cgroup_make(box, parent)))
        return error_errno(err, "cannot make a cgroup in %s", parent);
    cleanup_free char *runs = xasprintf("%s/runs", hierarchy->group);
    cleanup_free char *helper =
        xasprintf("%s%s", hierarchy->group, hierarchy->is_unified ? "/helper" : "");
    if (mkdir(runs, 0755) < 0 || (hierarchy->is_unified && mkdir(helper, 0755) < 0) ||
        cgroup_write(helper, members_file(hierarchy), "0") < 0)
        return error_errno(err, "cannot enter the cgroup %s", helper);
    return 0;
}

/* The way into "runs" is the one file of a cgroup that the sandbox can write. */
static int show_entrance(const struct hierarchy *hierarchy, struct jail *jail, const char *name,
                         struct error *err)
{
    cleanup_free char *entrance =
        xasprintf("%s/runs/%s", hierarchy->group, members_file(hierarchy));
    cleanup_free char *common = xasprintf("%s/cgroup.procs", hierarchy->group);
    cleanup_free char *inside = xasprintf(INSIDE_CGROUP "/join/%s", name);
    /* Version 2 checks the right to move a process at the group that holds both ends. */
    if (give_to(jail->uid, AT_FDCWD, entrance) < 0 ||
        (hierarchy->is_unified && give_to(jail->uid, AT_FDCWD, common) < 0))
        return error_errno(err, "cannot give the sandbox %s", entrance);
    if (jail_bind(jail, "--bind", entrance, inside, err) < 0)
        return -1;
    jail_add(jail, "--setenv", "SBXFS_CGROUP", INSIDE_CGROUP);
    return 0;
}

const struct hierarchy *hierarchy_enter(const struct controller *controller, struct jail *jail,
                                        const struct box *box, struct error *err)
{
    cleanup_free char *parent = cgroup_of(getpid(), controller->name);
    for (const struct hierarchy *old = entered; old < entered + entered_count; old++)
        if (parent ? is_within(parent, old->group) : old->is_unified)
            return old;
    struct hierarchy *new = &entered[entered_count];
    new->is_unified = !parent;
    if (new->is_unified && unified_failure.code) {
        *err = unified_failure;
        return NULL;
    }
    if ((parent || (parent = unified_parent(box, err))) &&
        make_groups(new, parent, box, err) == 0 &&
        (!new->is_unified || limits_show_unified(jail, new->group, err) == 0) &&
        show_entrance(new, jail, controller->option, err) == 0)
        return &entered[entered_count++];
    error_format(err, EOPNOTSUPP, "%.350s; " NEEDS_CGROUPS, err->text);
    if (new->is_unified)
        unified_failure = *err;
    return NULL;
}

bool has_entered_unified_hierarchy(void)
{
    for (size_t i = 0; i < entered_count; i++)
        if (entered[i].is_unified)
            return true;
    return false;
}
