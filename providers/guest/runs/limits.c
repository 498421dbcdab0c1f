#include "providers/guest/runs/limits.h"

#include "common/file.h"
#include "common/text.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/file.h>

enum {
    ADMISSION_WAIT_MS = 2000
};

static int join_groups(const char *directory, struct error *err)
{
    cleanup_free char *path = xasprintf("%s/join", directory);
    cleanup_dir DIR *groups = open_dir(AT_FDCWD, path);
    if (!groups)
        return error_errno(err, "cannot enter the sandbox's limits: %s", path);
    for (struct dirent *group; (group = next_entry(groups));) {
        cleanup_close int fd = openat(dirfd(groups), group->d_name, O_WRONLY | O_CLOEXEC);
        if (fd < 0 || write_all(fd, span_of("0")) < 0)
            return error_errno(err, "cannot enter the sandbox's limits: %s", group->d_name);
    }
    return 0;
}

static int open_below(const char *directory, const char *name)
{
    cleanup_free char *path = xasprintf("%s/%s", directory, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Gives 0 for a file that is missing or that says "max". */
static uint64_t read_number(int fd)
{
    char text[32] = { 0 };
    return pread(fd, text, sizeof text - 1, 0) > 0 ? strtoull(text, NULL, 10) : 0;
}

static int refuse_process(uint64_t most, struct error *err)
{
    return error_set(err, EDQUOT,
                     "the sandbox has reached its limit of %" PRIu64
                     " processes (pids): wait for a run to end, or kill one",
                     most);
}

/*
 * The kernel checks pids.max at a fork, but not when a process moves in. Runs take turns here, so
 * that two which arrive together are not both refused the last place. Any process in the sandbox
 * could hold the lock, so the wait for it is bounded, and the count is checked again after joining.
 */
int limits_enter(struct error *err)
{
    const char *directory = getenv(CGROUP_VARIABLE);
    if (!directory)
        return 0;
    cleanup_close int current = open_below(directory, "pids.current");
    cleanup_close int maximum = open_below(directory, "pids.max");
    uint64_t most = read_number(maximum), give_up_at = monotonic_ms() + ADMISSION_WAIT_MS;
    if (!most)
        return join_groups(directory, err);
    while (flock(maximum, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK &&
           monotonic_ms() < give_up_at)
        usleep(1000);
    if (read_number(current) >= most)
        return refuse_process(most, err);
    if (join_groups(directory, err) < 0)
        return -1;
    return read_number(current) > most ? refuse_process(most, err) : 0;
}

/* A number that the kernel keeps after `key` in a file, which is looked for once and kept open. */
struct kernel_counter {
    const char *key;
    const char *given_file; /* in the directory that CGROUP_VARIABLE names */
    struct counter_place {
        const char *label; /* of its hierarchy in /proc/self/cgroup */
        const char *mount, *file;
    } places[2];
    int fd;
};

static struct kernel_counter oom_kills = {
    "\noom_kill ",
    "oom",
    { { ":memory:", "/sys/fs/cgroup/memory", "memory.oom_control" },
      { "0::", "/sys/fs/cgroup", "memory.events" } },
    -1,
};

static struct kernel_counter refused_forks = {
    "\nmax ",
    "pids.events",
    { { ":pids:", "/sys/fs/cgroup/pids", "pids.events" },
      { "0::", "/sys/fs/cgroup", "pids.events" } },
    -1,
};

/* Without a cgroup, the only count of kills for memory includes those of other sandboxes. */
static bool counts_whole_machine;

static bool read_counter(const struct kernel_counter *counter, uint64_t *count)
{
    char text[16 * KIB];
    ssize_t got = counter->fd < 0 ? 0 : pread(counter->fd, text + 1, sizeof text - 2, 0);
    text[0] = '\n';
    text[1 + MAX(got, 0)] = '\0';
    const char *found = strstr(text, counter->key);
    *count = found ? strtoull(found + strlen(counter->key), NULL, 10) : 0;
    return found;
}

static bool try_file(struct kernel_counter *counter, const char *mount, struct span group,
                     const char *file)
{
    cleanup_free char *directory = xasprintf("%s%.*s", mount, (int)group.len, group.data);
    counter->fd = open_below(directory, file);
    if (!read_counter(counter, &(uint64_t){ 0 }))
        close_at(&counter->fd);
    return counter->fd >= 0;
}

/* A container sees the whole hierarchy, or has its own group mounted in place of the root. */
static bool find_in_cgroup(struct kernel_counter *counter)
{
    const char *given = getenv(CGROUP_VARIABLE);
    if (given && try_file(counter, given, NO_BYTES, counter->given_file))
        return true;
    cleanup_buf struct buf groups = { 0 };
    read_file(AT_FDCWD, "/proc/self/cgroup", MIB, &groups);
    for_each_row (place, counter->places) {
        const char *line = strstr(buf_string(&groups), place->label);
        const char *group = line ? line + strlen(place->label) : "";
        if (try_file(counter, place->mount, (struct span){ group, strcspn(group, "\n") },
                     place->file) ||
            try_file(counter, place->mount, NO_BYTES, place->file))
            return true;
    }
    return false;
}

struct limit_counts limits_count(void)
{
    static bool has_searched;
    if (!has_searched) {
        counts_whole_machine =
            !find_in_cgroup(&oom_kills) && try_file(&oom_kills, "/proc", NO_BYTES, "vmstat");
        find_in_cgroup(&refused_forks);
    }
    has_searched = true;
    struct limit_counts counts;
    read_counter(&oom_kills, &counts.oom_kills);
    read_counter(&refused_forks, &counts.refused_forks);
    return counts;
}

/* The counts are the sandbox's, so a sentence blames the run only if SIGKILL ended it. */
const char *limits_explain(struct limit_counts before, int exit_status)
{
    bool was_sigkill = exit_status == 128 + SIGKILL;
    if (counts_whole_machine && exit_status == 0)
        return NULL;
    struct limit_counts now = limits_count();
    bool lacked_memory = now.oom_kills > before.oom_kills;
    if (lacked_memory && !counts_whole_machine)
        return was_sigkill ? "out of memory: the kernel killed it"
                           : "out of memory: the kernel killed a process in the sandbox as it ran";
    if (lacked_memory && was_sigkill)
        return "out of memory, it seems: the kernel killed a process on this machine as it ran";
    if (exit_status != 0 && now.refused_forks > before.refused_forks)
        return "out of processes: the sandbox's pids limit refused a fork as it ran";
    return NULL;
}
