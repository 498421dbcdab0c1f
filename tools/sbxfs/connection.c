#include "tools/sbxfs/connection.h"

#include "common/file.h"
#include "tools/sbxfs/daemon_files.h"
#include "tools/sbxfs/program.h"

#include <linux/mount.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/wait.h>

enum {
    ANSWER_WAIT_MS = 10000,
    FUSECTL_MAGIC = 0x65735543,
    /* <sys/mount.h> has these, but clashes with <linux/mount.h> in some C libraries. */
    UNMOUNT_FORCE = 1,
    UNMOUNT_DETACH = 2,
    UNMOUNT_NOFOLLOW = 8,
};

int check_fuse(struct error *err)
{
    cleanup_close int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (fd < 0 && (errno == ENOENT || errno == ENODEV || errno == ENXIO))
        return error_set(err, errno,
                         "/dev/fuse is missing: load FUSE with 'sudo modprobe fuse', or start this "
                         "container with '--device /dev/fuse --cap-add SYS_ADMIN'");
    if (fd < 0 && (errno == EACCES || errno == EPERM))
        return error_set(err, errno,
                         "this user may not open /dev/fuse: allow it with 'sudo chmod 666 "
                         "/dev/fuse', or start this container with '--device /dev/fuse'");
    if (fd < 0)
        return error_errno(err, "cannot open /dev/fuse");
    if (geteuid() != 0 && !program_exists("fusermount3"))
        return error_set(err, ENOENT, "fusermount3 is missing: install the package fuse3");
    return 0;
}

/* The state of the process's first thread, as ps shows it; 0 if there is no such process. */
static char process_state(pid_t pid)
{
    cleanup_free char *path = xasprintf("/proc/%d/stat", pid);
    cleanup_buf struct buf text = { 0 };
    read_file(AT_FDCWD, path, 4 * KIB, &text);
    const char *name_end = strrchr(buf_string(&text), ')');
    return name_end && name_end[1] ? name_end[2] : '\0';
}

bool await_exit(pid_t pid, uint64_t ms)
{
    cleanup_close int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (fd >= 0)
        return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, (int)ms) > 0;
    for (uint64_t end = monotonic_ms() + ms; process_state(pid) && process_state(pid) != 'Z';) {
        if (monotonic_ms() > end)
            return false;
        usleep(10000);
    }
    return true;
}

/* Asks from a process of its own, since a request that is never answered cannot be taken back. */
static int ask_daemon(const struct mount_line *mount, pid_t daemon)
{
    int answer[2], code = ETIMEDOUT;
    if (pipe2(answer, O_CLOEXEC) < 0)
        return errno;
    pid_t asker = fork();
    if (asker == 0) {
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            close(fd);
        close_others(&answer[1], 1);
        code = statfs(mount->path, &(struct statfs){ 0 }) < 0 ? errno : 0;
        _exit(write(answer[1], &code, sizeof code) < 0);
    }
    code = asker < 0 ? errno : code;
    close(answer[1]);
    cleanup_close int fd = answer[0];
    for (int waited = 0; asker > 0 && waited < ANSWER_WAIT_MS; waited += 100) {
        if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 100) > 0) {
            waitpid(asker, NULL, 0);
            return read(fd, &code, sizeof code) == sizeof code ? code : EIO;
        }
        /* Killed, but one of its threads is stuck in the kernel and keeps the connection. */
        if (process_state(daemon) == 'Z') {
            code = ENOTCONN;
            break;
        }
    }
    if (asker > 0)
        kill(asker, SIGKILL);
    return code;
}

enum health mount_health(const struct mount_line *mount, struct error *err)
{
    int code = ask_daemon(mount, pid_file_read(mount->state_dir));
    if (code == ENOTCONN || code == ECONNABORTED) {
        error_format(err, code, "the daemon behind %s has gone: 'sbxfs mount' starts another",
                     mount->path);
        return MOUNT_DEAD;
    }
    if (code != ETIMEDOUT)
        return MOUNT_HEALTHY;
    error_format(err, code,
                 "the daemon behind %s does not answer: if it was stopped, continue it; 'sbxfs "
                 "unmount --force' cuts it off",
                 mount->path);
    return MOUNT_SILENT;
}

int open_connections(void)
{
    cleanup_close int fd = open("/sys/fs/fuse/connections", O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct statfs info;
    if (fd >= 0 && fstatfs(fd, &info) == 0 && info.f_type == FUSECTL_MAGIC)
        return steal_fd(&fd);
    /* Where nobody has mounted it, root can have a copy that is attached nowhere. */
    cleanup_close int setup = (int)syscall(SYS_fsopen, "fusectl", FSOPEN_CLOEXEC);
    if (setup < 0 || syscall(SYS_fsconfig, setup, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return (int)syscall(SYS_fsmount, setup, FSMOUNT_CLOEXEC, 0);
}

int open_abort(const struct mount_line *mount)
{
    cleanup_close int connections = open_connections();
    cleanup_free char *path = xasprintf("%u/abort", minor(mount->device));
    return connections < 0 ? -1 : openat(connections, path, O_WRONLY | O_CLOEXEC);
}

void pull_abort(int fd)
{
    if (fd >= 0)
        write_all(fd, span_of("1"));
}

static int unmount(const struct mount_line *mount, int flags, struct error *err)
{
    if (syscall(SYS_umount2, mount->path, flags | UNMOUNT_NOFOLLOW) == 0)
        return 0;
    if (errno != EPERM)
        return error_errno(err, "cannot unmount %s", mount->path);
    const char *const as_user[] = { "fusermount3", flags ? "-uz" : "-u", mount->path, NULL };
    if (program_run(as_user, err) == 0)
        return 0;
    err->code = strstr(err->text, strerror(EBUSY)) ? EBUSY : EPERM;
    return -1;
}

int mount_remove(const struct mount_line *mount, struct error *err)
{
    return unmount(mount, 0, err);
}

int mount_clear(const struct mount_line *mount, struct error *err)
{
    pid_t daemon = pid_file_read(mount->state_dir);
    cleanup_close int abort_fd = open_abort(mount);
    pull_abort(abort_fd);
    if (unmount(mount, UNMOUNT_FORCE | UNMOUNT_DETACH, err) < 0)
        return -1;
    /* A thread that was stuck has the state directory's lock until it is gone. */
    if (process_state(daemon) == 'Z')
        await_exit(daemon, ANSWER_WAIT_MS);
    return 0;
}
