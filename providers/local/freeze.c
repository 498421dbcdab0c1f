/*
 * Pausing. The unified hierarchy's freezer does it unseen and for certain. Where no cgroup can be
 * had, SIGSTOP does: parents first and SIGCONT children first, so no parent finds a stopped child.
 */
#include "providers/local/cgroup.h"
#include "providers/local/jail.h"
#include "providers/local/process.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>

enum {
    FREEZE_MS = 10000,
    SETTLE_US = 1000,
};

struct crowd {
    struct process_status *at;
    size_t count;
};

static void crowd_add(struct crowd *crowd, struct process_status status)
{
    crowd->at = xrealloc(crowd->at, (crowd->count + 1) * sizeof status);
    crowd->at[crowd->count++] = status;
}

static void crowd_free(struct crowd *crowd)
{
    free(crowd->at);
}

#define cleanup_crowd __attribute__((cleanup(crowd_free)))

/* The supervisor and its descendants, which are all there is inside, each after its parent. */
static int list_members(struct process supervisor, struct crowd *members, struct error *err)
{
    cleanup_crowd struct crowd all = { 0 };
    cleanup_dir DIR *proc = open_dir(AT_FDCWD, "/proc");
    if (!proc)
        return error_errno(err, "cannot list /proc");
    struct process_status status;
    for (pid_t pid; (pid = next_pid(proc));)
        if (process_look(pid, &status))
            crowd_add(pid == supervisor.pid ? members : &all, status);
    if (!members->count || members->at[0].process.started != supervisor.started)
        return error_set(err, EHOSTDOWN, "its supervisor has died");
    for (size_t parent = 0; parent < members->count; parent++)
        for (size_t i = 0; i < all.count; i++)
            if (all.at[i].parent == members->at[parent].process.pid)
                crowd_add(members, all.at[i]);
    return 0;
}

static void signal_process(struct process process, int signal)
{
    cleanup_close int pidfd = process_open(process);
    signal_pidfd(pidfd, signal);
}

/* One that waits in vfork for a stopped child cannot stop, but cannot go on either. */
static bool is_held(pid_t thread, const struct process_status *status)
{
    cleanup_free char *path = xasprintf("/proc/%d/wchan", thread);
    cleanup_buf struct buf place = { 0 };
    if (strchr("TtZX", status->state))
        return true;
    read_file(AT_FDCWD, path, KIB, &place);
    /* By exact name: one that waits in cgroup_can_fork, say, will go on by itself. */
    return status->state == 'D' &&
           parse_choice(buf_string(&place), "kernel_clone|_do_fork|wait_for_vfork_done",
                        &(struct error){ 0 }) >= 0;
}

/* These two hold one process, and give 1 if it was not held already, or else 0; or -1. */
static int stop_process(struct process process)
{
    cleanup_free char *path = xasprintf("/proc/%d/task", process.pid);
    cleanup_dir DIR *threads = open_dir(AT_FDCWD, path);
    struct process_status status;
    for (pid_t thread; threads && (thread = next_pid(threads));) {
        if (process_look(thread, &status) && !is_held(thread, &status)) {
            signal_process(process, SIGSTOP);
            return 1;
        }
    }
    return 0;
}

static int gather_process(const struct process_status *member, const char *group)
{
    cleanup_free char *now = cgroup_of(member->process.pid, UNIFIED);
    struct process_status status;
    if (!now || is_within(now, group) || !process_look(member->process.pid, &status) ||
        status.process.started != member->process.started)
        return 0;
    if (cgroup_write(group, "cgroup.procs", "%d", member->process.pid) < 0)
        return errno == ESRCH ? 0 : -1;
    return !status.is_exiting; /* that one does not move, though its other threads do */
}

/* Until two passes in a row find the same crowd held: one may fork between the list and the look.
 */
static int hold_all(struct process supervisor, const char *group, struct error *err)
{
    size_t held_before = 0;
    for (uint64_t end = monotonic_ms() + FREEZE_MS; monotonic_ms() < end; usleep(SETTLE_US)) {
        cleanup_crowd struct crowd members = { 0 };
        if (list_members(supervisor, &members, err) < 0)
            return -1;
        bool is_settled = true;
        for (size_t i = 0; i < members.count; i++) {
            const struct process_status *member = &members.at[i];
            int was_loose = group ? gather_process(member, group) : stop_process(member->process);
            if (was_loose < 0)
                return error_errno(err, "cannot move a process into %s", group);
            is_settled &= !was_loose;
        }
        /* In a group, the kernel's freezer has the last word. */
        if (is_settled && (group || members.count == held_before))
            return 0;
        held_before = is_settled ? members.count : 0;
    }
    return error_set(err, EREMOTEIO, "its processes did not all stop in %d s", FREEZE_MS / 1000);
}

static int await_frozen(const char *group, struct error *err)
{
    cleanup_free char *path = xasprintf("%s/cgroup.events", group);
    cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);
    do {
        char events[256] = "";
        if (pread(fd, events, sizeof events - 1, 0) < 0)
            return error_errno(err, "cannot read %s", path);
        if (strstr(events, "frozen 1"))
            return 0;
    } while (poll(&(struct pollfd){ fd, POLLPRI, 0 }, 1, FREEZE_MS) == 1);
    return error_set(err, EREMOTEIO, "its processes did not all freeze in %d s", FREEZE_MS / 1000);
}

/* Made only now, below the group it is in, so that a start need not pay for it. */
static char *find_freezer(const struct box *box, struct process supervisor)
{
    char *group = cgroup_unified(box);
    cleanup_free char *parent = group ? NULL : cgroup_of(supervisor.pid, UNIFIED);
    return parent ? cgroup_make(box, parent) : group;
}

static int freeze(const struct box *box, struct process supervisor, struct error *err)
{
    cleanup_free char *group = find_freezer(box, supervisor);
    if (!group)
        return hold_all(supervisor, NULL, err);
    if (cgroup_write(group, "cgroup.freeze", "1") < 0)
        return error_errno(err, "cannot freeze %s", group);
    /* Once more when all is still: a fork that was under way may have ended outside. */
    for (int pass = 0; pass < 2; pass++)
        if (hold_all(supervisor, group, err) < 0 || await_frozen(group, err) < 0)
            return -1;
    return 0;
}

int box_freeze(const struct box *box, struct error *err)
{
    struct process supervisor;
    if (process_load(box, BOX_SUPERVISOR, &supervisor) < 0 || !process_is_alive(supervisor))
        return error_set(err, EHOSTDOWN, "it is not running");
    if (box_mark(box, BOX_FREEZING, err) < 0)
        return -1;
    if (freeze(box, supervisor, err) == 0)
        return 0;
    box_thaw(box, &(struct error){ 0 });
    return -1;
}

static int thaw(const struct box *box, struct process supervisor, struct error *err)
{
    cleanup_free char *group = cgroup_unified(box);
    if (group && cgroup_write(group, "cgroup.freeze", "0") < 0)
        return error_errno(err, "cannot thaw %s", group);
    cleanup_crowd struct crowd members = { 0 };
    if (!group && list_members(supervisor, &members, err) < 0)
        return -1;
    for (size_t i = members.count; i > 0; i--)
        signal_process(members.at[i - 1].process, SIGCONT);
    return 0;
}

int box_thaw(const struct box *box, struct error *err)
{
    struct process supervisor;
    renameat(box->dir, BOX_PAUSED, box->dir, BOX_FREEZING);
    if (box_has(box, BOX_FREEZING) && process_load(box, BOX_SUPERVISOR, &supervisor) == 0 &&
        process_is_alive(supervisor) && thaw(box, supervisor, err) < 0)
        return -1;
    unlinkat(box->dir, BOX_FREEZING, 0);
    return 0;
}
