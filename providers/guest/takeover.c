#include "providers/guest/takeover.h"

#include "common/file.h"
#include "common/helper_features.h"
#include "common/transfer/folder.h"
#include "providers/guest/guest.h"
#include "providers/guest/runs/process_tree.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/xattr.h>

enum {
    SIGNAL_MS = 2000, /* how long a process may take to stop, or to die */
    POLL_US = 1000,
};

static bool has_tcp_socket(pid_t pid)
{
    cleanup_free char *path = xasprintf("/proc/%d/fd", pid);
    cleanup_dir DIR *descriptors = open_dir(AT_FDCWD, path);
    for (struct dirent *entry; descriptors && (entry = next_entry(descriptors));) {
        cleanup_free char *link = xasprintf("%s/%s", path, entry->d_name);
        char protocol[32] = "";
        if (getxattr(link, "system.sockprotoname", protocol, sizeof protocol - 1) > 0 &&
            after_prefix(protocol, "TCP"))
            return true;
    }
    return false;
}

/* Runs, shells, open files and transfers all have processes. A forwarded connection has a socket.
 */
static bool is_idle(pid_t supervisor)
{
    return process_tree_signal(&(struct process_tree){ .root = supervisor }, 0) == 0 &&
           !has_tcp_socket(supervisor);
}

static bool is_stopped(pid_t pid)
{
    cleanup_free char *path = xasprintf("/proc/%d/stat", pid);
    cleanup_buf struct buf text = { 0 };
    read_file(AT_FDCWD, path, MIB, &text);
    const char *name_end = strrchr(buf_string(&text), ')');
    return name_end && after_prefix(name_end, ") T");
}

static bool is_gone(pid_t pid)
{
    struct guest_process process;
    return !read_process(pid, &process) || process.is_dead;
}

static bool signal_and_await(pid_t pid, int number, bool (*has_obeyed)(pid_t pid))
{
    if (kill(pid, number) < 0)
        return false;
    for (uint64_t began = monotonic_ms(); monotonic_ms() - began < SIGNAL_MS; usleep(POLL_US))
        if (has_obeyed(pid))
            return true;
    return false;
}

/* It is stopped for the second look, so that another mount cannot start a run in between. */
static void end_if_idle(pid_t supervisor)
{
    if (is_gone(supervisor) || !is_idle(supervisor))
        return;
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    if (signal_and_await(supervisor, SIGSTOP, is_stopped) && is_idle(supervisor))
        signal_and_await(supervisor, SIGKILL, is_gone);
    else
        kill(supervisor, SIGCONT);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

void end_older_supervisor(void)
{
    cleanup_close int lock = openat(guest.dir, GUEST_LOCK, O_RDONLY | O_CLOEXEC);
    pid_t supervisor;
    if (!supervisor_is_older(lock, &supervisor))
        return;
    /* Two mounts may connect at once, and one must not wake what the other has stopped. */
    cleanup_close int turn = openat(guest.dir, ".", O_RDONLY | O_CLOEXEC);
    if (flock(turn, LOCK_EX) == 0 && supervisor_is_older(lock, &supervisor) && supervisor > 1)
        end_if_idle(supervisor);
}

static bool has_open(pid_t pid, const struct stat *file)
{
    cleanup_free char *path = xasprintf("/proc/%d/fd", pid);
    cleanup_dir DIR *descriptors = open_dir(AT_FDCWD, path);
    struct stat st;
    for (struct dirent *entry; descriptors && (entry = next_entry(descriptors));)
        if (fstatat(dirfd(descriptors), entry->d_name, &st, 0) == 0 && same_inode(&st, file))
            return true;
    return false;
}

/* The server leads a session. The processes of its clients do not, and they close the lock. */
static bool end_if_server(pid_t pid, void *lock)
{
    struct guest_process process;
    if (pid == getpid() || !read_process(pid, &process) || process.session != pid ||
        !has_open(pid, lock))
        return true;
    signal_and_await(pid, SIGKILL, is_gone);
    return false;
}

/* The size of the lock file is the number of the server's features. That takes no disk space. */
void mark_server_version(int lock)
{
    if (ftruncate(lock, HELPER_FEATURES) < 0)
        return; /* the next mount then replaces this server, which does no harm */
}

void end_older_server(int lock)
{
    struct stat st;
    if (fstat(lock, &st) == 0 && st.st_size < HELPER_FEATURES)
        each_pid(end_if_server, &st);
}
