/*
 * Limits on CPU, memory and processes. In each hierarchy the sandbox has a group with two children.
 * "runs" has the limits that were asked for, and the helper puts each run there. The helper stays
 * in "helper", bounded only by the parent's slightly higher limits, so that it can still kill, fork
 * and serve files when the runs have used all of theirs.
 */
#include "providers/drivers/local/cgroup.h"
#include "providers/drivers/local/process.h"
#include "providers/drivers/local/view.h"
#include "providers/sandbox/sandbox.h"

#include <inttypes.h>

enum {
    CPU_PERIOD_US = 100000,
    SCOPE_TRIES = 2000,
    SCOPE_PAUSE_US = 2000,
};

/* These take the option's number, and give -1 with errno. */
typedef int limit_fn(const char *group, bool is_unified, uint64_t amount);

static int limit_cpus(const char *group, bool is_unified, uint64_t thousandths)
{
    uint64_t quota = thousandths * (CPU_PERIOD_US / 1000);
    if (is_unified)
        return cgroup_write(group, "cpu.max", "%" PRIu64 " %d", quota, CPU_PERIOD_US);
    if (cgroup_write(group, "cpu.cfs_period_us", "%d", CPU_PERIOD_US) < 0)
        return -1;
    return cgroup_write(group, "cpu.cfs_quota_us", "%" PRIu64, quota);
}

/* Swap would be a way around it. A kernel that does not account for swap has no file for it. */
static int limit_memory(const char *group, bool is_unified, uint64_t bytes)
{
    const char *file = is_unified ? "memory.max" : "memory.limit_in_bytes";
    if (cgroup_write(group, file, "%" PRIu64, bytes) < 0)
        return -1;
    int wrote = is_unified ? cgroup_write(group, "memory.swap.max", "0")
                           : cgroup_write(group, "memory.memsw.limit_in_bytes", "%" PRIu64, bytes);
    return wrote < 0 && errno == ENOENT ? 0 : wrote;
}

static int limit_pids(const char *group, bool is_unified, uint64_t count)
{
    return cgroup_write(group, "pids.max", "%" PRIu64, count);
}

static const struct limit {
    const char *key, *controller;
    limit_fn *set;
    uint64_t for_helper;
    const char *oom_file[2]; /* by whether it is unified */
} limits[] = {
    { "cpus", "cpu", limit_cpus, 500 },
    { "memory", "memory", limit_memory, 128 * MIB, { "memory.oom_control", "memory.events" } },
    { "pids", "pids", limit_pids, 512 },
};

static uint64_t limit_on_pids(const struct options *options)
{
    uint64_t asked = options_number(options, "pids", 0);
    if (!streq(options_text(options, "profile", ""), "maximum"))
        return asked;
    return asked ? MIN(asked, MAXIMUM_PROCESSES) : MAXIMUM_PROCESSES;
}

static void put_count(json_t *object, const char *key, uint64_t count)
{
    if (count)
        json_object_set_new(object, key, json_integer((json_int_t)count));
}

json_t *limits_describe(const struct options *options)
{
    const char *profile = options_text(options, "profile", "standard");
    json_t *all = json_pack("{s:s, s:s}", "profile", profile, "network",
                            options_text(options, "network", "none"));
    uint64_t cpus = options_number(options, "cpus", 0), page = (uint64_t)getpagesize();
    if (cpus)
        json_object_set_new(all, "cpus", json_real((double)cpus / 1000));
    put_count(all, "memory", options_number(options, "memory", 0) / page * page);
    put_count(all, "pids", limit_on_pids(options));
    return all;
}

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

struct hierarchy {
    bool is_unified;
    char *parent, *group, *runs;
};

/* Controllers may share a hierarchy. Never freed, since an exec follows. */
static struct hierarchy entered[ARRAY_LEN(limits)];
static size_t entered_count;

/* In version 1 a thread that moves itself through "tasks" takes no lock on the whole system. */
static const char *members_file(const struct hierarchy *hierarchy)
{
    return hierarchy->is_unified ? "cgroup.procs" : "tasks";
}

static int divide(struct hierarchy *hierarchy, const struct box *box, struct error *err)
{
    if (!(hierarchy->group = cgroup_make(box, hierarchy->parent)))
        return error_errno(err, "cannot make a cgroup in %s", hierarchy->parent);
    hierarchy->runs = xasprintf("%s/runs", hierarchy->group);
    cleanup_free char *helper = xasprintf("%s/helper", hierarchy->group);
    if (mkdir(hierarchy->runs, 0755) < 0 || mkdir(helper, 0755) < 0 ||
        cgroup_write(helper, members_file(hierarchy), "0") < 0)
        return error_errno(err, "cannot enter the cgroup %s", helper);
    return 0;
}

/* The way into "runs" is the one file of a cgroup that the sandbox can write. */
static int show_entrance(const struct hierarchy *hierarchy, struct jail *jail, const char *name,
                         struct error *err)
{
    cleanup_free char *entrance = xasprintf("%s/%s", hierarchy->runs, members_file(hierarchy));
    cleanup_free char *common = xasprintf("%s/cgroup.procs", hierarchy->group);
    cleanup_free char *inside = xasprintf(INSIDE_CGROUP "/join/%s", name);
    /* Version 2 checks the right to move a process at the group that holds both ends. */
    if (give_to(jail->uid, AT_FDCWD, entrance) < 0 ||
        (hierarchy->is_unified && give_to(jail->uid, AT_FDCWD, common) < 0))
        return error_errno(err, "cannot give the sandbox %s", entrance);
    jail_add(jail, "--setenv", "SBXFS_CGROUP", INSIDE_CGROUP);
    return jail_bind(jail, "--bind", entrance, inside, err);
}

static int enable(const char *group, const char *controller, struct error *err)
{
    if (!cgroup_lists(group, "cgroup.controllers", controller))
        return error_set(err, EOPNOTSUPP, "%s has not been given the %s controller", group,
                         controller);
    if (!cgroup_lists(group, "cgroup.subtree_control", controller) &&
        cgroup_write(group, "cgroup.subtree_control", "+%s", controller) < 0)
        return error_errno(err, "cannot enable the %s controller in %s", controller, group);
    return 0;
}

static const struct hierarchy *enter(const struct limit *limit, struct jail *jail,
                                     const struct box *box, struct error *err)
{
    cleanup_free char *legacy = cgroup_of(getpid(), limit->controller);
    for (const struct hierarchy *old = entered; old < entered + entered_count; old++)
        if (legacy ? is_within(legacy, old->group) : old->is_unified)
            return old;
    struct hierarchy *in = &entered[entered_count];
    in->is_unified = !legacy;
    in->parent = legacy ? steal(&legacy) : unified_parent(box, err);
    if (!in->parent || divide(in, box, err) < 0)
        return NULL;
    entered_count++;
    return show_entrance(in, jail, limit->key, err) < 0 ? NULL : in;
}

static int enforce(const struct limit *limit, uint64_t amount, struct jail *jail,
                   const struct box *box, struct error *err)
{
    const struct hierarchy *in = enter(limit, jail, box, err);
    if (!in)
        return error_set(err, EOPNOTSUPP,
                         "%.350s; it needs root, or cgroup v2 and a systemd user session",
                         err->text);
    if (in->is_unified && (enable(in->parent, limit->controller, err) < 0 ||
                           enable(in->group, limit->controller, err) < 0))
        return -1;
    if (limit->set(in->group, in->is_unified, amount + limit->for_helper) < 0 ||
        limit->set(in->runs, in->is_unified, amount) < 0)
        return error_errno(err, "the kernel refuses that amount");
    if (!limit->oom_file[0])
        return 0;
    cleanup_free char *oom = xasprintf("%s/%s", in->runs, limit->oom_file[in->is_unified]);
    return jail_bind(jail, "--ro-bind", oom, INSIDE_CGROUP "/oom", err);
}

int limits_enter(struct jail *jail, const struct box *box, struct error *err)
{
    for_each_row (limit, limits) {
        bool is_asked = options_find(box->options, limit->key);
        uint64_t amount = limit->set == limit_pids ? limit_on_pids(box->options)
                                                   : options_number(box->options, limit->key, 0);
        /* The profile's own limit on processes is an rlimit too, so it can do without. */
        if (amount && enforce(limit, amount, jail, box, err) < 0 && is_asked)
            return error_set(err, EOPNOTSUPP, "%s cannot be enforced here: %s", limit->key,
                             err->text);
    }
    /* From a cgroup namespace rooted at "helper", version 2 would let no run into "runs". */
    for (size_t i = 0; i < entered_count; i++)
        if (entered[i].is_unified)
            return 0;
    jail_add(jail, "--unshare-cgroup-try");
    return 0;
}
