#include "providers/guest/runs/process_tree.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_PARENT = 4,
    STAT_GROUP,
    STAT_SESSION,
    STAT_USER = 14,
    STAT_SYSTEM,
    STAT_CHILDREN_USER,
    STAT_CHILDREN_SYSTEM,
    STAT_THREADS = 20,
    STAT_BORN = 22,
    STAT_RESIDENT = 24,
};

enum {
    CLIMB_MAX = 1 << 16,
    KNOWN_SLOTS = 64
};

static uint64_t tick_us(void)
{
    return 1000000 / (uint64_t)sysconf(_SC_CLK_TCK);
}

uint64_t ticks_since_boot(void)
{
    struct timespec now = { 0 };
    clock_gettime(CLOCK_BOOTTIME, &now);
    return ((uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000) / tick_us();
}

bool read_process(pid_t pid, struct guest_process *process)
{
    char text[512];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    cleanup_close int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    text[MAX(got, 0)] = '\0';
    char *rest = strrchr(text, ')'); /* the name before it may hold anything */
    if (!rest || strlen(rest) < 4)
        return false;
    char state = rest[2];
    uint64_t field[STAT_RESIDENT + 1];
    rest += 3;
    for (int i = STAT_PARENT; i <= STAT_RESIDENT; i++)
        field[i] = strtoull(rest, &rest, 10);
    *process = (struct guest_process){
        .pid = pid,
        .parent = (pid_t)field[STAT_PARENT],
        .group = (pid_t)field[STAT_GROUP],
        .session = (pid_t)field[STAT_SESSION],
        .born = field[STAT_BORN],
        .user_us = (field[STAT_USER] + field[STAT_CHILDREN_USER]) * tick_us(),
        .system_us = (field[STAT_SYSTEM] + field[STAT_CHILDREN_SYSTEM]) * tick_us(),
        .resident_bytes = field[STAT_RESIDENT] * (uint64_t)getpagesize(),
        /* A process whose first thread has ended looks like a zombie too. */
        .is_dead = (state == 'Z' || state == 'X') && field[STAT_THREADS] <= 1,
        .is_working = state == 'R' || state == 'D',
    };
    return true;
}

/* The numbers in another pid namespace's /proc would name the wrong processes. */
static bool is_our_proc(int proc)
{
    char self[16] = { 0 };
    return readlinkat(proc, "self", self, sizeof self - 1) > 0 &&
           strtol(self, NULL, 10) == getpid();
}

/*
 * /proc is read in small batches, so that a process that keeps forking to a new pid is seen while
 * it still has the one that was listed.
 */
void each_pid(bool (*visit)(pid_t pid, void *context), void *context)
{
    cleanup_close int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (proc < 0 || !is_our_proc(proc))
        return;
    _Alignas(struct dirent) char batch[512];
    for (long got; (got = syscall(SYS_getdents64, proc, batch, sizeof batch)) > 0;) {
        for (const char *at = batch; at < batch + got;) {
            unsigned short size;
            memcpy(&size, at + offsetof(struct dirent, d_reclen), sizeof size);
            pid_t pid = (pid_t)strtol(at + offsetof(struct dirent, d_name), NULL, 10);
            if (pid > 0 && !visit(pid, context))
                return;
            at += size;
        }
    }
}

struct tree_scan {
    const struct process_tree *tree;
    uint64_t root_born;
    int signal;
    void (*visit)(void *context, const struct guest_process *process);
    void *context;
    struct tree_usage usage;
    /* Descendants seen lately, which cut the climb from their children short. */
    struct known_process {
        pid_t pid;
        struct guest_process ancestor;
    } known[KNOWN_SLOTS];
};

static bool find_ancestor(struct tree_scan *scan, const struct guest_process *process,
                          struct guest_process *ancestor)
{
    const struct process_tree *tree = scan->tree;
    *ancestor = *process;
    for (int step = 0; step < CLIMB_MAX && ancestor->parent && ancestor->born >= scan->root_born;
         step++) {
        const struct known_process *known = &scan->known[ancestor->parent % KNOWN_SLOTS];
        if (ancestor->parent == tree->root || ancestor->parent == tree->inner)
            return true;
        if (known->pid == ancestor->parent) {
            *ancestor = known->ancestor;
            return true;
        }
        /*
         * If the parent has just ended, the process has a new one, so the climb starts again.
         * Otherwise the parent is hidden from this user.
         */
        pid_t parent = ancestor->parent;
        if (!read_process(parent, ancestor) && (!read_process(process->pid, ancestor) ||
                                                ancestor->parent == parent || step > KNOWN_SLOTS))
            return false;
    }
    return false;
}

static bool scan_process(pid_t pid, void *context)
{
    struct tree_scan *scan = context;
    const struct process_tree *tree = scan->tree;
    struct guest_process process, ancestor;
    if (!read_process(pid, &process) || process.is_dead ||
        !find_ancestor(scan, &process, &ancestor))
        return true;
    scan->known[pid % KNOWN_SLOTS] = (struct known_process){ pid, ancestor };
    if (tree->includes && !tree->includes(tree->context, &process, &ancestor))
        return true;
    if (scan->signal)
        kill(pid, scan->signal);
    if (scan->visit)
        scan->visit(scan->context, &process);
    scan->usage.user_us += process.user_us;
    scan->usage.system_us += process.system_us;
    scan->usage.resident_bytes += process.resident_bytes;
    scan->usage.processes++;
    return true;
}

static struct tree_usage scan_tree(struct tree_scan *scan)
{
    struct guest_process root;
    if (!read_process(scan->tree->root, &root))
        return (struct tree_usage){ 0 };
    scan->root_born = root.born;
    each_pid(scan_process, scan);
    return scan->usage;
}

struct tree_usage process_tree_usage(const struct process_tree *tree)
{
    return scan_tree(&(struct tree_scan){ tree });
}

size_t process_tree_signal(const struct process_tree *tree, int number)
{
    return scan_tree(&(struct tree_scan){ tree, .signal = number }).processes;
}

size_t process_tree_visit(const struct process_tree *tree,
                          void (*visit)(void *context, const struct guest_process *process),
                          void *context)
{
    return scan_tree(&(struct tree_scan){ tree, .visit = visit, .context = context }).processes;
}

size_t process_tree_signal_at_once(const struct process_tree *tree, int number)
{
    size_t held = process_tree_signal(tree, SIGSTOP);
    size_t living = process_tree_signal(tree, number);
    if (number != SIGKILL)
        process_tree_signal(tree, SIGCONT);
    return MAX(held, living);
}
