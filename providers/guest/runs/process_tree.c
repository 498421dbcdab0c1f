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

/* In small batches, so that a process that keeps moving to a new pid is seen while it is there. */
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
    struct tree_usage usage;
    /* Descendants seen lately, which cut the climb from their children short. */
    struct known_process {
        pid_t pid;
        struct guest_process elder;
    } known[KNOWN_SLOTS];
};

static bool find_elder(struct tree_scan *sweep, const struct guest_process *process,
                       struct guest_process *elder)
{
    const struct process_tree *tree = sweep->tree;
    *elder = *process;
    for (int step = 0; step < CLIMB_MAX && elder->parent && elder->born >= sweep->root_born;
         step++) {
        const struct known_process *known = &sweep->known[elder->parent % KNOWN_SLOTS];
        if (elder->parent == tree->root || elder->parent == tree->inner)
            return true;
        if (known->pid == elder->parent) {
            *elder = known->elder;
            return true;
        }
        /* If its parent has just gone it has a new one; if not, the parent is hidden from us. */
        pid_t parent = elder->parent;
        if (!read_process(parent, elder) &&
            (!read_process(process->pid, elder) || elder->parent == parent || step > KNOWN_SLOTS))
            return false;
    }
    return false;
}

static bool sweep_process(pid_t pid, void *context)
{
    struct tree_scan *sweep = context;
    const struct process_tree *tree = sweep->tree;
    struct guest_process process, elder;
    if (!read_process(pid, &process) || process.is_dead || !find_elder(sweep, &process, &elder))
        return true;
    sweep->known[pid % KNOWN_SLOTS] = (struct known_process){ pid, elder };
    if (tree->includes && !tree->includes(tree->context, &process, &elder))
        return true;
    if (sweep->signal)
        kill(pid, sweep->signal);
    sweep->usage.user_us += process.user_us;
    sweep->usage.system_us += process.system_us;
    sweep->usage.resident_bytes += process.resident_bytes;
    sweep->usage.processes++;
    return true;
}

static struct tree_usage scan_tree(const struct process_tree *tree, int number)
{
    struct guest_process root;
    if (!read_process(tree->root, &root))
        return (struct tree_usage){ 0 };
    struct tree_scan sweep = { .tree = tree, .root_born = root.born, .signal = number };
    each_pid(sweep_process, &sweep);
    return sweep.usage;
}

struct tree_usage process_tree_usage(const struct process_tree *tree)
{
    return scan_tree(tree, 0);
}

size_t process_tree_signal(const struct process_tree *tree, int number)
{
    return scan_tree(tree, number).processes;
}

size_t process_tree_signal_at_once(const struct process_tree *tree, int number)
{
    size_t held = process_tree_signal(tree, SIGSTOP);
    size_t living = process_tree_signal(tree, number);
    if (number != SIGKILL)
        process_tree_signal(tree, SIGCONT);
    return MAX(held, living);
}
