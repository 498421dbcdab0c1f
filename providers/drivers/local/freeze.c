/*
 * Pausing. The freezer of cgroup v2 is used where possible, since no process can notice or escape
 * it. Otherwise each process gets SIGSTOP. Parents are stopped first and continued last, so that no
 * parent ever finds its child stopped.
 */
#include "providers/drivers/local/cgroup.h"
#include "providers/drivers/local/jail.h"
#include "providers/drivers/local/process.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>

enum {
    FREEZE_MS = 10000,
    SETTLE_US = 1000,
};

struct process_list {
    struct process_status *at;
    size_t count;
};

static void process_list_add(struct process_list *process_list, struct process_status status)
{
    process_list->at = xrealloc(process_list->at, (process_list->count + 1) * sizeof status);
    process_list->at[process_list->count++] = status;
}

static void process_list_free(struct process_list *process_list)
{
    free(process_list->at);
}

#define cleanup_process_list __attribute__((cleanup(process_list_free)))

static bool is_same(struct host_process a, struct host_process b)
{
    return a.pid == b.pid && a.started == b.started;
}

static bool is_same_process_list(const struct process_list *a, const struct process_list *b)
{
    size_t alike = 0;
    while (alike < a->count && alike < b->count &&
           is_same(a->at[alike].process, b->at[alike].process))
        alike++;
    return alike == a->count && alike == b->count;
}

/* The supervisor and its descendants, which are all there is inside, each after its parent. */
static int list_members(struct host_process supervisor, struct process_list *members,
                        struct error *err)
{
    cleanup_process_list struct process_list all = { 0 };
    cleanup_dir DIR *proc = open_dir(AT_FDCWD, "/proc");
    if (!proc)
        return error_errno(err, "cannot list /proc");
    struct process_status status;
    for (pid_t pid; (pid = next_pid(proc));)
        if (process_look(pid, &status))
            process_list_add(pid == supervisor.pid ? members : &all, status);
    if (!members->count || members->at[0].process.started != supervisor.started)
        return error_set(err, EHOSTDOWN, "its supervisor has died");
    for (size_t parent = 0; parent < members->count; parent++)
        for (size_t i = 0; i < all.count; i++)
            if (all.at[i].parent == members->at[parent].process.pid)
                process_list_add(members, all.at[i]);
    return 0;
}

static void signal_process(struct host_process process, int signal)
{
    cleanup_close int pidfd = process_open(process);
    signal_pidfd(pidfd, signal);
}

static bool waits_in_vfork(pid_t thread)
{
    cleanup_free char *path = xasprintf("/proc/%d/wchan", thread);
    cleanup_buf struct buf place = { 0 };
    read_file(AT_FDCWD, path, KIB, &place);
    /* The name must be exact: a thread that waits in cgroup_can_fork has yet to make its child. */
    return parse_choice(buf_string(&place), "kernel_clone|_do_fork|wait_for_vfork_done",
                        &(struct error){ 0 }) >= 0;
}

/*
 * The next two functions each hold one process. They give 0 if it is held, 1 if it may still run,
 * and -1 on failure.
 *
 * A thread that waits in vfork for a stopped child cannot stop. It is held once a SIGSTOP awaits
 * its return. Each thread gets a signal of its own, since one sent to the process might be left
 * pending for just that thread.
 */
static int stop_process(struct host_process process)
{
    cleanup_free char *path = xasprintf("/proc/%d/task", process.pid);
    cleanup_dir DIR *threads = open_dir(AT_FDCWD, path);
    struct process_status status;
    if (!threads || !process_look(process.pid, &status) || !is_same(status.process, process))
        return 0;
    bool can_still_run = false;
    for (pid_t thread; (thread = next_pid(threads));) {
        if (!process_look(thread, &status) || strchr("TtZX", status.state))
            continue;
        syscall(SYS_tgkill, process.pid, thread, SIGSTOP);
        can_still_run |= !waits_in_vfork(thread);
    }
    return can_still_run;
}

static int gather_process(const struct process_status *member, const char *controller,
                          const char *group)
{
    cleanup_free char *now = cgroup_of(member->process.pid, controller);
    struct process_status status;
    if (!now || is_within(now, group) || !process_look(member->process.pid, &status) ||
        !is_same(status.process, member->process))
        return 0;
    if (cgroup_write(group, "cgroup.procs", "%d", member->process.pid) < 0)
        return errno == ESRCH ? 0 : -1;
    return !status.is_exiting; /* a thread that is exiting never moves, though the others do */
}

/* A process may fork before it is held, so this repeats until a new list has no new process. */
static int hold_all(struct host_process supervisor, const char *controller, const char *group,
                    struct error *err)
{
    cleanup_process_list struct process_list held = { 0 };
    for (uint64_t end = monotonic_ms() + FREEZE_MS; monotonic_ms() < end; usleep(SETTLE_US)) {
        cleanup_process_list struct process_list members = { 0 };
        if (list_members(supervisor, &members, err) < 0)
            return -1;
        bool is_settled = true;
        for (size_t i = 0; i < members.count; i++) {
            const struct process_status *member = &members.at[i];
            int could_still_run =
                group ? gather_process(member, controller, group) : stop_process(member->process);
            if (could_still_run < 0)
                return error_errno(err, "cannot move a process into %s", group);
            is_settled &= !could_still_run;
        }
        /* In a group, the freezer itself says when all are held. */
        if (is_settled && (group || is_same_process_list(&members, &held)))
            return 0;
        held.count = 0;
        for (size_t i = 0; is_settled && i < members.count; i++)
            process_list_add(&held, members.at[i]);
    }
    return error_set(err, EREMOTEIO, "its processes did not all stop in %d s", FREEZE_MS / 1000);
}

int box_gather(const struct box *box, const char *controller, const char *group, struct error *err)
{
    struct host_process supervisor;
    if (process_load(box, BOX_SUPERVISOR, &supervisor) < 0)
        return error_set(err, EHOSTDOWN, "it is not running");
    return hold_all(supervisor, controller, group, err);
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

/* A sandbox with no group in cgroup v2 gets one only now, so that a start need not pay for it. */
static char *find_freezer(const struct box *box, struct host_process supervisor)
{
    char *group = cgroup_unified(box);
    cleanup_free char *parent = group ? NULL : cgroup_of(supervisor.pid, UNIFIED);
    return parent ? cgroup_make(box, parent) : group;
}

static char *line_naming(struct host_process process)
{
    return xasprintf("\n%d %ju\n", process.pid, (uintmax_t)process.started);
}

/* A job that was suspended before the pause, as with Ctrl-Z, must not be continued after it. */
static int note_suspended(const struct box *box, struct host_process supervisor, struct error *err)
{
    cleanup_process_list struct process_list members = { 0 };
    cleanup_buf struct buf lines = { 0 };
    if (list_members(supervisor, &members, err) < 0)
        return -1;
    for (size_t i = 1; i < members.count; i++) {
        cleanup_free char *line = line_naming(members.at[i].process);
        buf_puts(&lines, members.at[i].state == 'T' ? line : "");
    }
    if (swap_file(box->dir, BOX_SUSPENDED, buf_span(&lines), 0600) < 0)
        return error_errno(err, "cannot write %s/" BOX_SUSPENDED, box->path);
    return 0;
}

static int freeze(const struct box *box, struct host_process supervisor, struct error *err)
{
    cleanup_free char *group = find_freezer(box, supervisor);
    if (!group && !box_has(box, BOX_SUSPENDED) && note_suspended(box, supervisor, err) < 0)
        return -1;
    if (!group)
        return hold_all(supervisor, NULL, NULL, err);
    if (cgroup_write(group, "cgroup.freeze", "1") < 0)
        return error_errno(err, "cannot freeze %s", group);
    /* The second pass is for the child of a fork that was under way, which may be outside the
     * group. */
    for (int pass = 0; pass < 2; pass++)
        if (hold_all(supervisor, UNIFIED, group, err) < 0 || await_frozen(group, err) < 0)
            return -1;
    return 0;
}

int box_freeze(const struct box *box, struct error *err)
{
    struct host_process supervisor;
    if (process_load(box, BOX_SUPERVISOR, &supervisor) < 0 || !process_is_alive(supervisor))
        return error_set(err, EHOSTDOWN, "it is not running");
    if (box_mark(box, BOX_FREEZING, err) < 0)
        return -1;
    if (freeze(box, supervisor, err) == 0)
        return 0;
    box_thaw(box, &(struct error){ 0 });
    return -1;
}

static int thaw(const struct box *box, struct host_process supervisor, struct error *err)
{
    cleanup_free char *group = cgroup_unified(box);
    if (group && cgroup_write(group, "cgroup.freeze", "0") < 0)
        return error_errno(err, "cannot thaw %s", group);
    cleanup_process_list struct process_list members = { 0 };
    if (!group && list_members(supervisor, &members, err) < 0)
        return -1;
    cleanup_buf struct buf suspended = { 0 };
    read_file(box->dir, BOX_SUSPENDED, 64 * MIB, &suspended);
    for (size_t i = members.count; i > 0; i--) {
        cleanup_free char *line = line_naming(members.at[i - 1].process);
        if (!strstr(buf_string(&suspended), line))
            signal_process(members.at[i - 1].process, SIGCONT);
    }
    return 0;
}

int box_thaw(const struct box *box, struct error *err)
{
    struct host_process supervisor;
    renameat(box->dir, BOX_PAUSED, box->dir, BOX_FREEZING);
    if (box_has(box, BOX_FREEZING) && process_load(box, BOX_SUPERVISOR, &supervisor) == 0 &&
        process_is_alive(supervisor) && thaw(box, supervisor, err) < 0)
        return -1;
    unlinkat(box->dir, BOX_SUSPENDED, 0);
    unlinkat(box->dir, BOX_FREEZING, 0);
    return 0;
}
