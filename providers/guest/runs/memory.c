/* Telling a kill for want of memory from any other SIGKILL, by the kernel's count of them. */
#include "common/file.h"
#include "common/text.h"
#include "providers/guest/runs/run.h"

static struct {
    int fd;
    bool is_sought;
    bool is_machine_wide; /* so it counts the kills of other sandboxes too */
} counter = { .fd = -1 };

static bool read_count(int fd, uint64_t *count)
{
    static const char key[] = "\noom_kill ";
    char text[16 * KIB];
    ssize_t got = fd < 0 ? 0 : pread(fd, text, sizeof text - 1, 0);
    text[MAX(got, 0)] = '\0';
    const char *found = strstr(text, key);
    *count = found ? strtoull(found + strlen(key), NULL, 10) : 0;
    return found;
}

static bool try_counter(const char *mount, struct span group, const char *file)
{
    cleanup_free char *path = xasprintf("%s%.*s/%s", mount, (int)group.len, group.data, file);
    cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (read_count(fd, &(uint64_t){ 0 }))
        counter.fd = steal_fd(&fd);
    return counter.fd >= 0;
}

/* A container sees the whole hierarchy, or has its own group mounted in place of the root. */
static bool find_cgroup_counter(void)
{
    static const struct {
        const char *label, *mount, *file;
    } versions[] = {
        { ":memory:", "/sys/fs/cgroup/memory", "memory.oom_control" },
        { "0::", "/sys/fs/cgroup", "memory.events" },
    };
    const char *given = getenv(CGROUP_VARIABLE);
    if (given && try_counter(given, NO_BYTES, "oom"))
        return true;
    cleanup_buf struct buf groups = { 0 };
    read_file(AT_FDCWD, "/proc/self/cgroup", MIB, &groups);
    for_each_row (version, versions) {
        const char *line = strstr(buf_string(&groups), version->label);
        const char *group = line ? line + strlen(version->label) : "";
        if (try_counter(version->mount, (struct span){ group, strcspn(group, "\n") },
                        version->file) ||
            try_counter(version->mount, NO_BYTES, version->file))
            return true;
    }
    return false;
}

uint64_t count_oom_kills(void)
{
    if (!counter.is_sought && !find_cgroup_counter())
        counter.is_machine_wide = try_counter("/proc", NO_BYTES, "vmstat");
    counter.is_sought = true;
    uint64_t count;
    read_count(counter.fd, &count);
    return count;
}

const char *out_of_memory_reason(uint64_t earlier_count, bool was_sigkill)
{
    if ((counter.is_machine_wide && !was_sigkill) || count_oom_kills() <= earlier_count)
        return NULL;
    if (counter.is_machine_wide)
        return "out of memory, it seems: the kernel killed a process on this machine as it ran";
    return was_sigkill ? "out of memory: the kernel killed it"
                       : "out of memory: the kernel killed a process in the sandbox as it ran";
}
