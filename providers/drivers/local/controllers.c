/* What each limit is by default, and how it is written in either version of cgroups. */
#include "providers/drivers/local/cgroup.h"
#include "providers/drivers/local/limits.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

enum {
    CPU_PERIOD_US = 100000,
    MOST_DEFAULT_PROCESSES = 16384,
};

static int write_amount(const char *group, const char *file, uint64_t amount, const char *unlimited)
{
    return amount ? cgroup_write(group, file, "%" PRIu64, amount)
                  : cgroup_write(group, file, "%s", unlimited);
}

static int write_cpus(const char *group, bool is_unified, uint64_t thousandths)
{
    uint64_t quota = thousandths * (CPU_PERIOD_US / 1000);
    if (is_unified)
        return quota ? cgroup_write(group, "cpu.max", "%" PRIu64 " %d", quota, CPU_PERIOD_US)
                     : cgroup_write(group, "cpu.max", "max");
    if (cgroup_write(group, "cpu.cfs_period_us", "%d", CPU_PERIOD_US) < 0)
        return -1;
    return write_amount(group, "cpu.cfs_quota_us", quota, "-1");
}

/* A kernel that does not account for swap has no file for it. */
static int unless_absent(int result)
{
    return result < 0 && errno == ENOENT ? 0 : result;
}

/* The number after `key` in a file of the group, or `otherwise` if there is none, as for "max". */
static uint64_t read_number(const char *group, const char *file, const char *key,
                            uint64_t otherwise)
{
    cleanup_buf struct buf text = { 0 };
    buf_putc(&text, '\n');
    cgroup_read(group, file, &text);
    const char *found = strstr(buf_string(&text), key);
    char *end;
    uint64_t number = found ? strtoull(found + strlen(key), &end, 10) : 0;
    return found && end != found + strlen(key) ? number : otherwise;
}

/* Version 1 refuses a limit below what is in use. Version 2 would kill runs until they fit. */
static int write_unified_memory(const char *group, uint64_t bytes)
{
    uint64_t used = read_number(group, "memory.stat", "\nanon ", 0) +
                    read_number(group, "memory.stat", "\nshmem ", 0);
    if (bytes && used > bytes) {
        errno = EBUSY;
        return -1;
    }
    if (write_amount(group, "memory.max", bytes, "max") < 0)
        return -1;
    return unless_absent(cgroup_write(group, "memory.swap.max", bytes ? "0" : "max"));
}

/* Swap would be a way around the limit, so it is counted too. */
static int write_memory(const char *group, bool is_unified, uint64_t bytes)
{
    static const char with_swap[] = "memory.memsw.limit_in_bytes";
    if (is_unified)
        return write_unified_memory(group, bytes);
    /* The limit that includes swap may at no moment be the lower of the two. */
    if (unless_absent(write_amount(group, with_swap, 0, "-1")) < 0 ||
        write_amount(group, "memory.limit_in_bytes", bytes, "-1") < 0)
        return -1;
    return unless_absent(write_amount(group, with_swap, bytes, "-1"));
}

static int write_pids(const char *group, bool is_unified, uint64_t count)
{
    return write_amount(group, "pids.max", count, "max");
}

/* The tightest limit on this process's own group and those above it, as in a container. */
static uint64_t inherited_limit(const char *controller, const char *file, const char *unified_file)
{
    cleanup_free char *group = cgroup_of(getpid(), controller);
    if (!group) {
        group = cgroup_of(getpid(), UNIFIED);
        file = unified_file;
    }
    uint64_t least = UINT64_MAX;
    for (char *slash; group && (slash = strrchr(group, '/')); *slash = '\0')
        least = MIN(least, read_number(group, file, "\n", UINT64_MAX));
    return least;
}

static uint64_t default_memory(void)
{
    struct sysinfo machine = { 0 };
    sysinfo(&machine);
    uint64_t available = MIN((uint64_t)machine.totalram * machine.mem_unit,
                             inherited_limit("memory", "memory.limit_in_bytes", "memory.max"));
    return available / 4 * 3 / MIB * MIB;
}

static uint64_t default_pids(void)
{
    uint64_t machine = MIN(read_number("/proc/sys/kernel", "pid_max", "\n", UINT64_MAX),
                           read_number("/proc/sys/kernel", "threads-max", "\n", UINT64_MAX));
    uint64_t ours = inherited_limit("pids", "pids.max", "pids.max");
    struct rlimit user;
    if (getrlimit(RLIMIT_NPROC, &user) == 0)
        ours = MIN(ours, user.rlim_cur);
    return MIN(MIN(machine / 4, ours / 4 * 3), MOST_DEFAULT_PROCESSES);
}

const struct controller controllers[CONTROLLERS] = {
    [CONTROLLER_CPU] = { "cpus", "cpu", write_cpus, 500 },
    [CONTROLLER_MEMORY] = { "memory", "memory", write_memory, 128 * MIB, default_memory,
                            .shown = { { "oom", "memory.oom_control", "memory.events" } } },
    [CONTROLLER_PIDS] = { "pids", "pids", write_pids, 512, default_pids,
                          .shown = { { "pids.current", "pids.current", "pids.current" },
                                     { "pids.max", "pids.max", "pids.max" },
                                     { "pids.events", "pids.events", "pids.events" } } },
};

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

int controller_apply(const struct controller *controller, const char *group, bool is_unified,
                     uint64_t amount, struct error *err)
{
    cleanup_free char *parent = xstrndup(group, (size_t)(strrchr(group, '/') - group));
    cleanup_free char *runs = xasprintf("%s/runs", group);
    if (is_unified &&
        (enable(parent, controller->name, err) < 0 || enable(group, controller->name, err) < 0))
        return -1;
    /* Version 1 refuses a share of the CPU above the parent's, so that is lifted meanwhile. */
    if (controller->write(group, is_unified, 0) == 0 &&
        controller->write(runs, is_unified, amount) == 0 &&
        controller->write(group, is_unified, amount ? amount + controller->for_helper : 0) == 0)
        return 0;
    if (errno == EBUSY)
        return error_set(err, EINVAL, "its runs are using more than that: end some of them first");
    return error_set(err, EINVAL, "the kernel refuses that amount: %s", strerror(errno));
}
