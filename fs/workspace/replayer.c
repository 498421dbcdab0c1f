/* The process that acts out changes. Between two steps it holds nothing of the mount. */
#include "common/file.h"
#include "fs/workspace/replay.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/statfs.h>

static int make(int dir, const char *name, mode_t mode)
{
    if (S_ISDIR(mode))
        return mkdirat(dir, name, 0);
    return S_ISLNK(mode) ? symlinkat(".", dir, name) : mknodat(dir, name, mode & S_IFMT, 0);
}

static int open_and_close(int dir, const char *name)
{
    cleanup_close int fd = openat(dir, name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
    return fd < 0 ? -1 : 0;
}

/* A step can fail because of a later change, which will be replayed in its turn. */
static int take_step(enum replay_step step, int dir, const char *name, const char *old_name,
                     mode_t mode)
{
    static const struct timespec mtime_alone[] = { { .tv_nsec = UTIME_OMIT },
                                                   { .tv_nsec = UTIME_NOW } };
    switch (step) {
    case STEP_REMOVE:
        return unlinkat(dir, name, S_ISDIR(mode) ? AT_REMOVEDIR : 0);
    case STEP_MOVE:
        return renameat(dir, old_name, dir, name);
    case STEP_MAKE:
        return make(dir, name, mode);
    case STEP_MODIFY:
        return utimensat(dir, name, mtime_alone, AT_SYMLINK_NOFOLLOW);
    case STEP_CLOSE:
        return open_and_close(dir, name);
    case STEP_TOUCH:
        return utimensat(dir, name, NULL, AT_SYMLINK_NOFOLLOW);
    default:
        return fstatat(dir, name, &(struct stat){ 0 }, AT_SYMLINK_NOFOLLOW);
    }
}

static void act_out(struct reader *packet)
{
    enum replay_step step = get_u8(packet);
    mode_t mode = get_u32(packet);
    const char *path = get_string(packet), *name = get_string(packet),
               *old_name = get_string(packet);
    cleanup_close int dir = packet->bad ? -1 : open(path, O_PATH | O_DIRECTORY);
    /* If the path no longer leads into this daemon's mount, the step would change real files, so it
     * is left out. */
    struct statfs fs;
    if (dir >= 0 && fstatfs(dir, &fs) == 0 && fs.f_files == REPLAY_MAGIC)
        take_step(step, dir, name, old_name, mode);
}

static _Noreturn void serve(int socket)
{
    static char packet[2 * PATH_MAX];
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fd != socket)
            dup2(null, fd);
    close_others(&socket, 1);
    prctl(PR_SET_NAME, "sbxfs-replay");
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    ssize_t got = chdir("/");
    while (got >= 0 && (got = recv(socket, packet, sizeof packet, 0)) > 0) {
        act_out(&(struct reader){ { packet, (size_t)got } });
        got = send(socket, "", 1, MSG_NOSIGNAL);
    }
    _exit(0);
}

pid_t replayer_start(int *socket, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot make a socket");
    cleanup_close int ours = pair[0];
    cleanup_close int theirs = pair[1];
    pid_t pid = fork();
    if (pid == 0)
        serve(theirs);
    if (pid < 0)
        return error_errno(err, "cannot start a process");
    *socket = steal_fd(&ours);
    return pid;
}
