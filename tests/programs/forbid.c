/*
 * usage: forbid group-kills|kills COMMAND...
 *
 * Runs COMMAND as the strictest sandboxes would: with no pidfds, memfds or clone3, and with kill(2)
 * refused for groups of processes, or altogether.
 */
#include "common/base.h"

#include <err.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define FAIL(code) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (code))
#define FAIL_IF(value, code) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), FAIL(code)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: forbid group-kills|kills COMMAND...");
    uint32_t least_refused = streq(argv[1], "kills") ? 0 : (uint32_t)INT32_MAX + 1;
    struct sock_filter rules[] = {
        LOAD(nr),
        FAIL_IF(SYS_pidfd_open, ENOSYS),
        FAIL_IF(SYS_pidfd_send_signal, EPERM),
        FAIL_IF(SYS_memfd_create, EPERM),
        FAIL_IF(SYS_clone3, ENOSYS),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_kill, 1, 0),
        ALLOW,
        LOAD(args[0]),
        FAIL_IF(0, EPERM),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, least_refused, 0, 1),
        FAIL(EPERM),
        ALLOW,
    };
    struct sock_fprog filter = { ARRAY_LEN(rules), rules };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
        err(1, "cannot install the filter");
    execvp(argv[2], argv + 2);
    err(127, "%s", argv[2]);
}
