#include "providers/drivers/local/renew.h"

#include "common/helper_features.h"
#include "common/protocol.h"
#include "providers/drivers/local/jail.h"
#include "providers/drivers/local/process.h"

#include <linux/mount.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* The files of /dev/shm wait on disk, where a crash or a failed start cannot lose them. */
#define SAVED_SHM BOX_FILES "/shm"
#define SAVED_SHM_DRAFT SAVED_SHM "~"

enum {
    STOP_GRACE_MS = 5000
};

static bool has_older_helper(const struct box *box)
{
    cleanup_close int lock =
        openat(box->dir, BOX_GUEST "/" GUEST_LOCK, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return supervisor_is_older(lock, &(pid_t){ 0 });
}

bool box_may_need_renewal(const struct box *box)
{
    return box_has(box, BOX_RENEWING) || has_older_helper(box);
}

/* Every run, shell and worker descends from the supervisor, and so does whatever they leave. */
static bool has_children(pid_t supervisor)
{
    cleanup_dir DIR *all = open_dir(AT_FDCWD, "/proc");
    struct process_status each;
    for (pid_t pid; all && (pid = next_pid(all));)
        if (process_look(pid, &each) && each.parent == supervisor)
            return true;
    return !all;
}

static bool has_message_queues(void)
{
    cleanup_close int setup = unshare(CLONE_NEWNS) < 0 ? -1 : (int)syscall(SYS_fsopen, "mqueue", 0);
    syscall(SYS_fsconfig, setup, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
    cleanup_close int top = (int)syscall(SYS_fsmount, setup, 0, 0);
    cleanup_dir DIR *queues = open_dir(top, ".");
    return queues && next_entry(queues);
}

/* In a process of its own, which joins the sandbox's IPC namespace. Doubt counts as yes. */
static bool sees_ipc_objects(pid_t supervisor)
{
    cleanup_free char *path = xasprintf("/proc/%d/ns/ipc", supervisor);
    cleanup_close int ipc = open(path, O_RDONLY | O_CLOEXEC);
    cleanup_close int owner = ioctl(ipc, NS_GET_USERNS);
    struct shm_info segments = { 0 };
    struct msginfo queues = { 0 };
    struct seminfo semaphores = { 0 };
    if (setns(owner, CLONE_NEWUSER) < 0 || setns(ipc, CLONE_NEWIPC) < 0)
        return true;
    shmctl(0, SHM_INFO, (struct shmid_ds *)(void *)&segments);
    msgctl(0, MSG_INFO, (struct msqid_ds *)(void *)&queues);
    semctl(0, 0, SEM_INFO, &semaphores);
    return segments.used_ids || queues.msgpool || semaphores.semusz || has_message_queues();
}

/* They outlive the runs that made them, and cannot be carried into a new namespace. */
static bool has_ipc_objects(pid_t supervisor)
{
    int status = 0;
    pid_t pid = _Fork();
    if (pid == 0)
        _exit(sees_ipc_objects(supervisor));
    return pid < 0 || waitpid(pid, &status, 0) < 0 || status != 0;
}

static int open_shared_memory(const struct box *box, struct error *err)
{
    struct host_process supervisor;
    if (process_load(box, BOX_SUPERVISOR, &supervisor) < 0)
        return error_errno(err, "cannot find its supervisor");
    cleanup_free char *path = xasprintf("/proc/%d/root", supervisor.pid);
    cleanup_close int root = open(path, O_PATH | O_CLOEXEC);
    cleanup_close int dev = openat(root, "dev", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int fd = openat(dev, "shm", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? error_errno(err, "cannot open its /dev/shm") : fd;
}

struct shm_copy {
    int shm;
    bool saves;
};

/* `cp` runs in a sandbox of its own, so no link in the tree can mislead it. */
static int become_cp(const struct box *box, void *context, struct error *err)
{
    const struct shm_copy *copy = context;
    cleanup_free char *shm = xasprintf("/proc/self/fd/%s/.", pass_fd(copy->shm));
    struct jail jail;
    if (jail_begin(&jail, box, err) < 0)
        return -1;
    jail_show_programs(&jail);
    jail_add(&jail, "--unshare-net", "--proc", "/proc", "--uid", "0", "--gid", "0", "--cap-add",
             "CAP_DAC_OVERRIDE", "--bind", jail.files, ("/" BOX_FILES), "cp", "--archive",
             copy->saves ? shm : "/" SAVED_SHM "/.", copy->saves ? "/" SAVED_SHM_DRAFT : shm);
    return jail_seal(&jail, err) < 0 ? -1 : jail_exec(&jail, err);
}

static int save_shared_memory(const struct box *box, struct error *err)
{
    cleanup_close int shm = open_shared_memory(box, err);
    if (shm < 0)
        return -1;
    cleanup_dir DIR *entries = open_dir(shm, ".");
    if (entries && !next_entry(entries))
        return 0;
    remove_tree(box->dir, SAVED_SHM_DRAFT);
    remove_tree(box->dir, SAVED_SHM);
    int result = run_to_end(box, become_cp, &(struct shm_copy){ shm, .saves = true }, err);
    if (result == 0 && renameat(box->dir, SAVED_SHM_DRAFT, box->dir, SAVED_SHM) < 0)
        result = error_errno(err, "cannot make %s/" SAVED_SHM, box->path);
    remove_tree(box->dir, SAVED_SHM_DRAFT);
    return result < 0 ? error_prefix(err, "cannot save its /dev/shm") : 0;
}

int box_restore_shared_memory(const struct box *box, struct error *err)
{
    if (!box_has(box, SAVED_SHM))
        return 0;
    cleanup_close int shm = open_shared_memory(box, err);
    if (shm < 0 || run_to_end(box, become_cp, &(struct shm_copy){ shm }, err) < 0)
        return error_prefix(err, "cannot move %s/" SAVED_SHM " back to its /dev/shm", box->path);
    remove_tree(box->dir, SAVED_SHM);
    return 0;
}

static int restart(struct box *box, struct error *err)
{
    if (save_shared_memory(box, err) < 0 || box_halt(box, STOP_GRACE_MS, err) < 0 ||
        box_make_directories(box, err) < 0 || box_launch(box, err) < 0)
        return error_prefix(err, "cannot replace its helper");
    return 0;
}

int box_renew(struct box *box, struct error *err)
{
    struct host_process supervisor;
    unlinkat(box->dir, BOX_RENEWING, 0);
    if (!has_older_helper(box) || box_has(box, BOX_PAUSED) || box_has(box, BOX_FREEZING) ||
        process_load(box, BOX_SUPERVISOR, &supervisor) < 0 || has_children(supervisor.pid) ||
        has_ipc_objects(supervisor.pid))
        return 0;
    int result = box_mark(box, BOX_RENEWING, err) < 0 ? -1 : restart(box, err);
    unlinkat(box->dir, BOX_RENEWING, 0);
    return result;
}
