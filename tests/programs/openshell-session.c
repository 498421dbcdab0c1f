/*
 * usage: openshell-session GENERATION PID COMMAND
 *
 * An ssh session of the OpenShell stand-in: COMMAND runs under `bash -lc` in the namespaces of PID,
 * behind OpenShell's system-call filter. Its standard input has no back-pressure: 0.0 queues all of
 * it, and 0.1 ends it with status 74 once too much is waiting.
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

static bool is_old;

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

static int deny(scmp_filter_ctx filter, int code, const char *name)
{
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO((unsigned)code),
                            seccomp_syscall_resolve_name(name), 0);
}

static int add_new_rules(scmp_filter_ctx filter)
{
    static const char *const denied[] = { "unshare", "chroot",   "setpriority",
                                          "setuid",  "setreuid", "setresuid" };
    const uint64_t sign = UINT32_C(1) << 31;
    const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
    int result = 0;
    for_each_row (name, denied)
        result |= deny(filter, EPERM, *name);
    result |= seccomp_rule_add(filter, refuse, SCMP_SYS(kill), 1,
                               SCMP_A0(SCMP_CMP_MASKED_EQ, sign, sign));
    result |= seccomp_rule_add(filter, refuse, SCMP_SYS(kill), 1,
                               SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, 0));
    result |= seccomp_rule_add(filter, refuse, SCMP_SYS(prlimit64), 1, SCMP_A0(SCMP_CMP_NE, 0));
    result |= seccomp_rule_add(filter, refuse, SCMP_SYS(fcntl), 1, SCMP_A1(SCMP_CMP_EQ, F_SETOWN));
    return result;
}

static void restrict_calls(void)
{
    static const char *const denied[] = {
        "pidfd_send_signal", "pidfd_getfd", "memfd_create", "execveat",
        "io_uring_setup",    "ptrace",      "mount",        "seccomp"
    };
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int result = is_old ? 0 : add_new_rules(filter);
    for_each_row (name, denied)
        result |= deny(filter, EPERM, *name);
    result |= deny(filter, ENOSYS, "clone3");
    result |= deny(filter, is_old ? EPERM : ENOSYS, "pidfd_open");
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

/* Gives the session's status. A cut stream closes the input on 0.0, and kills the group on 0.1. */
static int feed(pid_t child, int input)
{
    struct buf waiting = { 0 };
    size_t limit = is_old ? SIZE_MAX : WAITING_LIMIT;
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
        if (waiting.len >= limit || (!is_open && !waiting.len) || ends[1].revents & POLLERR) {
            if (waiting.len >= limit)
                fputs("process stdin buffer is full\n", stderr);
            if (!is_old)
                kill(-child, SIGKILL);
            close(input);
            waitpid(child, &status, 0);
            break;
        }
    }
    return waiting.len >= limit ? BUFFER_FULL : WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

int main(int argc, char **argv)
{
    int input[2];
    if (argc != 4 || pipe2(input, O_CLOEXEC) < 0)
        errx(2, "usage: openshell-session GENERATION PID COMMAND");
    is_old = streq(argv[1], "0.0");
    enter(argv[2]);
    pid_t child = fork();
    if (child < 0)
        err(1, "fork");
    if (child == 0)
        run(argv[3], input[0]);
    close(input[0]);
    set_nonblocking(input[1]);
    signal(SIGPIPE, SIG_IGN);
    _exit(feed(child, input[1])); /* a leak checker would look for itself in the wrong /proc */
}
