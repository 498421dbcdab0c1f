/*
 * usage: openshell-session PID COMMAND
 *
 * An ssh session of the OpenShell stand-in: COMMAND runs under `bash -lc` in the namespaces of PID,
 * behind OpenShell's system-call filter. Its standard input has no back-pressure: once too much is
 * waiting, it is ended with status 74.
 */
#include "common/file.h"

#include <err.h>
#include <poll.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

enum {
    WAITING_LIMIT = 4 * MIB,
    BUFFER_FULL = 74,
    LOOK_MS = 20,
};

static void enter(const char *pid)
{
    static const char *const spaces[] = { "user", "pid", "net", "mnt" };
    cleanup_free char *path = xasprintf("/proc/%s/ns", pid);
    int fds[ARRAY_LEN(spaces)];
    cleanup_close int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; i < ARRAY_LEN(spaces); i++)
        fds[i] = openat(dir, spaces[i], O_RDONLY | O_CLOEXEC);
    for (size_t i = 0; i < ARRAY_LEN(spaces); i++)
        if (setns(fds[i], 0) < 0)
            err(1, "supervisor relay failed: %s", spaces[i]);
    if (chdir("/sandbox") < 0)
        err(1, "/sandbox");
}

static void restrict_calls(void)
{
    static const struct {
        const char *name;
        int code;
    } denied[] = {
        { "pidfd_open", ENOSYS },    { "pidfd_send_signal", EPERM },
        { "pidfd_getfd", EPERM },    { "memfd_create", EPERM },
        { "execveat", EPERM },       { "clone3", ENOSYS },
        { "io_uring_setup", EPERM }, { "ptrace", EPERM },
        { "mount", EPERM },          { "unshare", EPERM },
        { "chroot", EPERM },         { "setpriority", EPERM },
        { "setuid", EPERM },         { "setreuid", EPERM },
        { "setresuid", EPERM },      { "seccomp", EPERM },
    };
    const uint64_t sign = UINT32_C(1) << 31;
    const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int result = 0;
    for_each_row (call, denied)
        result |= seccomp_rule_add(filter, SCMP_ACT_ERRNO((unsigned)call->code),
                                   seccomp_syscall_resolve_name(call->name), 0);
    result |= seccomp_rule_add(filter, refuse, SCMP_SYS(kill), 1,
                               SCMP_A0(SCMP_CMP_MASKED_EQ, sign, sign));
    result |= seccomp_rule_add(filter, refuse, SCMP_SYS(kill), 1,
                               SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, 0));
    result |= seccomp_rule_add(filter, refuse, SCMP_SYS(prlimit64), 1, SCMP_A0(SCMP_CMP_NE, 0));
    result |= seccomp_rule_add(filter, refuse, SCMP_SYS(fcntl), 1, SCMP_A1(SCMP_CMP_EQ, F_SETOWN));
    if (result != 0 || seccomp_load(filter) < 0)
        errx(1, "cannot load the filter");
}

static _Noreturn void run(char *command, int input)
{
    char *const env[] = { "PATH=/usr/local/bin:/usr/bin:/bin", "HOME=/sandbox", "USER=sandbox",
                          NULL };
    dup2(input, STDIN_FILENO);
    setpgid(0, 0);
    restrict_calls();
    execve("/bin/bash", (char *[]){ "bash", "-lc", command, NULL }, env);
    err(1, "/bin/bash");
}

/* Gives the session's status. A cut stream ends the command's process group. */
static int feed(pid_t child, int input)
{
    struct buf waiting = { 0 };
    int status = 0;
    for (bool is_open = true; waitpid(child, &status, WNOHANG) == 0;) {
        struct pollfd ends[] = { { is_open ? STDIN_FILENO : -1, POLLIN },
                                 { input, waiting.len ? POLLOUT : 0 } };
        poll(ends, ARRAY_LEN(ends), LOOK_MS);
        ssize_t got = ends[0].revents ? read(STDIN_FILENO, buf_room(&waiting, MIB), MIB) : 0;
        is_open &= !ends[0].revents || got > 0;
        waiting.len += (size_t)MAX(got, 0);
        ssize_t wrote = waiting.len ? write(input, waiting.data, waiting.len) : 0;
        buf_drop(&waiting, (size_t)MAX(wrote, 0));
        if (waiting.len >= WAITING_LIMIT || (!is_open && !waiting.len) ||
            ends[1].revents & POLLERR) {
            if (waiting.len >= WAITING_LIMIT)
                fputs("process stdin buffer is full\n", stderr);
            kill(-child, SIGKILL);
            waitpid(child, &status, 0);
            break;
        }
    }
    return waiting.len >= WAITING_LIMIT ? BUFFER_FULL : WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

int main(int argc, char **argv)
{
    int input[2];
    if (argc != 3 || pipe2(input, O_CLOEXEC) < 0)
        errx(2, "usage: openshell-session PID COMMAND");
    enter(argv[1]);
    pid_t child = fork();
    if (child < 0)
        err(1, "fork");
    if (child == 0)
        run(argv[2], input[0]);
    close(input[0]);
    set_nonblocking(input[1]);
    signal(SIGPIPE, SIG_IGN);
    _exit(feed(child, input[1])); /* a leak checker would look for itself in the wrong /proc */
}
