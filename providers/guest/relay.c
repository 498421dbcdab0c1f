/* The commands that a provider runs beside the supervisor: to reach it, and to end it. */
#include "common/descriptors.h"
#include "common/file.h"
#include "providers/guest/guest.h"
#include "providers/guest/lines.h"
#include "providers/guest/takeover.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    START_MS = 10000,
    STOP_MS = 20000,
    LOG_LIMIT = 64 * KIB
};

/* The supervisor's pid, 0 if there is none, or -1 if it is in another pid namespace. */
static pid_t find_supervisor(void)
{
    struct flock lock = { .l_type = F_WRLCK };
    cleanup_close int fd = openat(guest.dir, GUEST_LOCK, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fcntl(fd, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
        return 0;
    return lock.l_pid > 0 ? lock.l_pid : -1;
}

/* It gets a session of its own and none of the stream's descriptors, so it outlives the stream. */
static pid_t spawn_supervisor(void)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    int null = open("/dev/null", O_RDWR);
    int log = openat(guest.dir, GUEST_LOG, O_WRONLY | O_CREAT | O_APPEND | O_TRUNC, 0600);
    setsid();
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    dup2(log < 0 ? null : log, STDERR_FILENO);
    close_others(&guest.dir, 1);
    supervise(-1);
}

int reach_supervisor(const char *path, struct error *err)
{
    if (guest.dir < 0 && open_guest_dir(path, err) < 0)
        return -1;
    end_older_supervisor();
    pid_t spawned = 0;
    for (uint64_t began = monotonic_ms(); monotonic_ms() - began < START_MS; usleep(500)) {
        int fd = guest_socket(false);
        if (fd >= 0)
            return fd;
        if (find_supervisor() != 0)
            continue;
        if (spawned == 0 && (spawned = spawn_supervisor()) < 0)
            return error_errno(err, "cannot start the supervisor");
        if (waitpid(spawned, NULL, WNOHANG) != 0 && find_supervisor() == 0) {
            cleanup_buf struct buf log = { 0 };
            read_file(guest.dir, GUEST_LOG, LOG_LIMIT, &log);
            return error_set(err, EIO, "the supervisor did not start: %s", buf_string(&log));
        }
    }
    return error_set(err, ETIMEDOUT, "the supervisor of %s does not answer", path);
}

/*
 * Passes the stream's descriptors to the supervisor, so that no byte is copied here. It then waits
 * until they are no longer in use, because the provider closes the stream when this process ends.
 */
int relay_command(char **args, struct error *err)
{
    cleanup_close int supervisor = reach_supervisor(args[0], err);
    if (supervisor < 0)
        return -1;
    if (args[1] && streq(args[1], "lines"))
        return relay_lines(supervisor, err);

    const int stream[2] = { STDIN_FILENO, STDOUT_FILENO };
    char byte = 0;
    if (send_with_descriptors(supervisor, (struct span){ &byte, 1 }, stream, 2) < 0)
        return error_errno(err, "cannot hand the stream to the supervisor");
    while (read(supervisor, &byte, 1) < 0 && errno == EINTR)
        continue;
    return 0;
}

int stop_command(char **args, struct error *err)
{
    if (access(args[0], F_OK) < 0 && errno == ENOENT)
        return 0;
    if (open_guest_dir(args[0], err) < 0)
        return -1;
    pid_t pid = find_supervisor();
    if (pid < 0)
        return error_set(err, EPERM, "the supervisor of %s runs out of reach", args[0]);
    if (pid > 0 && sigqueue(pid, SIGTERM, (union sigval){ 0 }) < 0 && errno != ESRCH)
        return error_errno(err, "cannot signal the supervisor");
    if (pid > 0)
        kill(pid, SIGCONT);
    for (uint64_t began = monotonic_ms(); find_supervisor() != 0; usleep(1000))
        if (monotonic_ms() - began > STOP_MS)
            return error_set(err, ETIMEDOUT, "the supervisor's runs have not all ended");
    return 0;
}

/* Removes only the helper's own files, since the directory may hold a user's files too. */
int erase_command(char **args, struct error *err)
{
    if (stop_command(args, err) < 0)
        return -1;
    if (guest.dir < 0)
        return 0;
    cleanup_dir DIR *entries = open_dir(guest.dir, ".");
    if (!entries)
        return error_errno(err, "cannot read %s", guest.path);
    for (struct dirent *entry; (entry = next_entry(entries));)
        if (after_prefix(entry->d_name, GUEST_PREFIX) && remove_tree(guest.dir, entry->d_name) < 0)
            return error_errno(err, "cannot remove %s/%s", guest.path, entry->d_name);
    rmdir(guest.path);
    return 0;
}

/*
 * Reaps orphans. As a container's first process it obeys only signals from outside, whose sender
 * shows as pid 0, so that no run can stop the container.
 */
int idle_command(char **args, struct error *err)
{
    sigset_t ending;
    sigfillset(&ending);
    sigdelset(&ending, SIGCHLD);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    signal(SIGCHLD, SIG_IGN);
    for (siginfo_t sent;;)
        if (sigwaitinfo(&ending, &sent) > 0 && sent.si_signo != SIGWINCH &&
            (sent.si_pid == 0 || getpid() != 1))
            return 0;
}
