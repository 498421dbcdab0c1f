#include "tools/sbxfs/daemon_files.h"

#include "common/file.h"
#include "common/log.h"

#include <pwd.h>
#include <stdio.h>
#include <sys/file.h>

enum {
    TURN_WAIT_MS = 60000,
};

char *xdg_dir(const char *variable, const char *fallback)
{
    const char *base = getenv(variable), *home = getenv("HOME");
    if (base && *base == '/')
        return xasprintf("%s/sbxfs", base);
    if (!home || *home != '/') {
        const struct passwd *user = getpwuid(getuid());
        home = user ? user->pw_dir : NULL;
    }
    return home ? xasprintf("%s/%s/sbxfs", home, fallback) : NULL;
}

static int open_state_file(const char *state_dir, const char *name, int flags)
{
    cleanup_free char *path = xasprintf("%s/%s", state_dir, name);
    return open(path, flags | O_CLOEXEC | O_NOFOLLOW, 0600);
}

off_t log_size(const char *state_dir)
{
    cleanup_close int fd = open_state_file(state_dir, LOG_FILE, O_RDONLY);
    return fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
}

void log_show_from(const char *state_dir, off_t offset)
{
    cleanup_close int fd = open_state_file(state_dir, LOG_FILE, O_RDONLY);
    cleanup_buf struct buf text = { 0 };
    if (fd >= 0 && lseek(fd, offset, SEEK_SET) >= 0)
        read_all(fd, 64 * KIB, &text);
    write_all(STDERR_FILENO, buf_span(&text));
}

int pid_file_lock(const char *state_dir, struct error *err)
{
    cleanup_close int fd = -1;
    if (make_dirs(AT_FDCWD, state_dir, 0700) == 0)
        fd = open_state_file(state_dir, "daemon.pid", O_RDWR | O_CREAT);
    if (fd < 0)
        return error_set(err, errno, "cannot keep state in %s: %s; name another with --state",
                         state_dir, strerror(errno));
    for (uint64_t end = monotonic_ms() + TURN_WAIT_MS; flock(fd, LOCK_EX | LOCK_NB) < 0;) {
        if (errno != EWOULDBLOCK || monotonic_ms() > end)
            return error_errno(err, "another 'sbxfs mount' does not let go of %s", state_dir);
        usleep(5000);
    }
    return steal_fd(&fd);
}

void pid_file_claim(int fd)
{
    if (ftruncate(fd, 0) == 0)
        dprintf(fd, "%d\n", getpid());
    flock(fd, LOCK_UN);
}

void pid_file_clear(const char *state_dir)
{
    if (pid_file_read(state_dir) == getpid())
        close(open_state_file(state_dir, "daemon.pid", O_WRONLY | O_TRUNC));
}

pid_t pid_file_read(const char *state_dir)
{
    cleanup_close int fd = open_state_file(state_dir, "daemon.pid", O_RDONLY);
    cleanup_buf struct buf text = { 0 };
    return fd < 0 || read_all(fd, 32, &text) < 0 ? 0 : (pid_t)strtol(buf_string(&text), NULL, 10);
}
