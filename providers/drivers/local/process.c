#include "providers/drivers/local/process.h"

#include "providers/drivers/local/view.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    /* Fields of /proc/PID/stat, counted as proc(5) does. */
    FIELD_PARENT = 4,
    FIELD_FLAGS = 9,
    FIELD_STARTED = 22,
    PF_EXITING = 4,
};

int open_pidfd(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

int signal_pidfd(int pidfd, int signal)
{
    return (int)syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0);
}

int exit_status(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

bool process_look(pid_t pid, struct process_status *status)
{
    cleanup_free char *path = xasprintf("/proc/%d/stat", pid);
    cleanup_buf struct buf text = { 0 };
    if (read_file(AT_FDCWD, path, MIB, &text) < 0)
        return false;
    char *at = strrchr(buf_string(&text), ')'); /* its name may hold anything */
    errno = ESRCH;
    if (!at || strlen(at) < 3)
        return false;
    char state = at[2];
    uint64_t field[FIELD_STARTED + 1];
    at += 3;
    for (int i = FIELD_PARENT; i <= FIELD_STARTED; i++)
        field[i] = strtoull(at, &at, 10);
    *status = (struct process_status){
        .process = { pid, field[FIELD_STARTED] },
        .parent = (pid_t)field[FIELD_PARENT],
        .state = state,
        .is_exiting = field[FIELD_FLAGS] & PF_EXITING,
    };
    return true;
}

bool process_is_alive(struct host_process process)
{
    struct process_status now;
    return process_look(process.pid, &now) && now.process.started == process.started &&
           !now.is_exiting;
}

/* The pidfd is opened before the process is checked, so that a recycled pid cannot slip between. */
int process_open(struct host_process process)
{
    cleanup_close int pidfd = open_pidfd(process.pid);
    int cause = errno;
    struct process_status now;
    if (!process_look(process.pid, &now))
        errno = errno == ENOENT ? ESRCH : errno;
    else if (now.process.started != process.started)
        errno = ESRCH;
    else if (pidfd >= 0)
        return steal_fd(&pidfd);
    else
        errno = cause;
    return -1;
}

static bool await_exit(int pidfd, int ms)
{
    return poll(&(struct pollfd){ pidfd, POLLIN, 0 }, 1, ms) == 1;
}

/* The first process of a pid namespace ends last: the kernel kills and awaits the others. */
int process_end(struct host_process process, int grace_ms, struct error *err)
{
    cleanup_close int pidfd = process_open(process);
    if (pidfd >= 0 && grace_ms && signal_pidfd(pidfd, SIGTERM) == 0 && await_exit(pidfd, grace_ms))
        return 0;
    if (pidfd >= 0 && signal_pidfd(pidfd, SIGKILL) == 0 && await_exit(pidfd, -1))
        return 0;
    return errno == ESRCH ? 0 : error_errno(err, "cannot kill process %d", process.pid);
}

pid_t next_pid(DIR *dir)
{
    for (struct dirent *entry; (entry = next_entry(dir));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            return pid;
    }
    return 0;
}

const char *boot_id(void)
{
    static struct buf id;
    if (!id.len)
        read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB, &id);
    return buf_string(&id);
}

/* A copy of the state directory has the same numbers, so the file also says whose they are. */
static char *box_identity(const struct box *box)
{
    struct stat dir = { 0 };
    fstat(box->dir, &dir);
    return xasprintf("%ju:%ju\n", (uintmax_t)dir.st_dev, (uintmax_t)dir.st_ino);
}

int process_save(const struct box *box, const char *file, pid_t pid, struct error *err)
{
    struct process_status now;
    if (!process_look(pid, &now))
        return error_errno(err, "cannot find process %d", pid);
    cleanup_free char *identity = box_identity(box);
    cleanup_free char *text =
        xasprintf("%s%d %" PRIu64 "\n%s", boot_id(), pid, now.process.started, identity);
    if (replace_file(box->dir, file, span_of(text), 0600) < 0)
        return error_errno(err, "cannot write %s/%s", box->path, file);
    return 0;
}

/* Release 0.1.0 saved no identity. Its supervisor shows whose it is by what it has mounted. */
static bool has_mounted_another_box(const struct box *box, struct host_process process)
{
    cleanup_free char *path = xasprintf("/proc/%d/root" INSIDE_GUEST, process.pid);
    struct stat inside, ours;
    return process_is_alive(process) && stat(path, &inside) == 0 &&
           fstatat(box->dir, BOX_GUEST, &ours, 0) == 0 &&
           (inside.st_dev != ours.st_dev || inside.st_ino != ours.st_ino);
}

int process_load(const struct box *box, const char *file, struct host_process *process)
{
    cleanup_buf struct buf text = { 0 };
    if (read_file(box->dir, file, KIB, &text) < 0)
        return -1;
    const char *numbers = after_prefix(buf_string(&text), boot_id());
    if (!numbers) {
        errno = ESTALE;
        return -1;
    }
    char *rest;
    process->pid = (pid_t)strtol(numbers, &rest, 10);
    process->started = strtoull(rest, &rest, 10);
    rest += *rest == '\n';
    cleanup_free char *identity = box_identity(box);
    if (*rest ? streq(rest, identity) : !has_mounted_another_box(box, *process))
        return 0;
    errno = EXDEV;
    return -1;
}

/* This compares names, since a stat of another process's file could wait for a dead file system. */
static bool logs_to(pid_t pid, const char *log)
{
    char target[PATH_MAX] = "";
    cleanup_free char *link = xasprintf("/proc/%d/fd/%d", pid, STDERR_FILENO);
    const char *rest =
        readlink(link, target, sizeof target - 1) > 0 ? after_prefix(target, log) : NULL;
    return rest && (streq(rest, "") || streq(rest, " (deleted)"));
}

int end_unsaved_processes(const struct box *box, struct error *err)
{
    cleanup_free char *log = xasprintf("%s/" BOX_LOG, box->path);
    cleanup_dir DIR *all = open_dir(AT_FDCWD, "/proc");
    if (!all)
        return error_errno(err, "cannot list /proc");
    for (bool found = true; found; rewinddir(all)) { /* one may fork as it is found */
        found = false;
        for (pid_t pid; (pid = next_pid(all));) {
            struct process_status unsaved;
            if (!logs_to(pid, log) || !process_look(pid, &unsaved) || !logs_to(pid, log))
                continue;
            if (process_end(unsaved.process, 0, err) < 0)
                return -1;
            found = true;
        }
    }
    return 0;
}

static int log_output(const struct box *box, struct error *err)
{
    cleanup_close int log = openat(box->dir, BOX_LOG, O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (log < 0 || dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0)
        return error_errno(err, "cannot open %s/" BOX_LOG, box->path);
    return 0;
}

int explain_fork(struct error *err)
{
    return error_set(err, errno, "cannot start a process: %s",
                     errno == ENOSYS   ? "local sandboxes need Linux 5.3 or later"
                     : errno == EAGAIN ? NO_MORE_PROCESSES
                                       : strerror(errno));
}

pid_t spawn(const struct box *box, become_fn *become, void *context, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");
    cleanup_close int hears = ends[0];
    cleanup_close int tells = ends[1];
    /* With fork, libuv's atfork handler would close two descriptors whose numbers are in use again.
     */
    pid_t pid = _Fork();
    if (pid < 0)
        return explain_fork(err);
    if (pid == 0) {
        if (log_output(box, err) == 0)
            become(box, context, err);
        write_all(tells, (struct span){ (const char *)err, sizeof *err });
        _exit(1);
    }
    close_at(&tells);
    if (read(hears, err, sizeof *err) <= 0)
        return pid;
    waitpid(pid, NULL, 0);
    return -1;
}

int run_to_end(const struct box *box, become_fn *become, void *context, struct error *err)
{
    int status = 0;
    pid_t pid = spawn(box, become, context, err);
    if (pid < 0)
        return -1;
    if (waitpid(pid, &status, 0) == pid && status == 0)
        return 0;
    cleanup_buf struct buf said = { 0 };
    return error_set(err, EREMOTEIO, "status %d: %s", exit_status(status),
                     box_log_tail(box, &said));
}

const char *pass_fd(int fd)
{
    static char number[16];
    fcntl(fd, F_SETFD, 0);
    snprintf(number, sizeof number, "%d", fd);
    return number;
}
