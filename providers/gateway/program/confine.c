#include "providers/gateway/program/confine.h"

#include <fcntl.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <linux/capability.h>

static const char *const forbidden[] = {
    /* Other programs and processes. */
    "execve",
    "execveat",
    "ptrace",
    "process_vm_readv",
    "process_vm_writev",
    "pidfd_getfd",
    "kill",
    "unshare",
    "setns",
    "keyctl",
    "bpf",
    /* Changes to files. */
    "creat",
    "truncate",
    "mknod",
    "mknodat",
    "rename",
    "renameat",
    "renameat2",
    "link",
    "linkat",
    "symlink",
    "symlinkat",
    "unlink",
    "unlinkat",
    "rmdir",
    "chmod",
    "fchmod",
    "fchmodat",
};

/* Like libseccomp's own functions, this gives a negative errno. */
static int add_rules(scmp_filter_ctx filter)
{
    static const uint64_t writing[] = { O_WRONLY, O_RDWR, O_CREAT, O_TRUNC };
    /* A filter cannot see the arguments of these two. On ENOSYS, libraries use the older calls. */
    int result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(io_uring_setup), 0)
                     ?: seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(openat2), 0);
    for_each_row (call, forbidden)
        result = result
                     ?: seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM),
                                         seccomp_syscall_resolve_name(*call), 0);
    for_each_row (flag, writing)
        result = result ?: seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(open), 1,
                                            SCMP_A1(SCMP_CMP_MASKED_EQ, *flag, *flag))
                 ?: seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(openat), 1,
                                     SCMP_A2(SCMP_CMP_MASKED_EQ, *flag, *flag));
    return result;
}

/* Root keeps the right to read files, since a secret's file may be another user's. */
static int drop_capabilities(void)
{
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[2] = { 0 };
    if (syscall(SYS_capget, &header, sets) < 0)
        return -1;
    uint32_t kept = sets[0].permitted & CAP_TO_MASK(CAP_DAC_READ_SEARCH);
    return (int)syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){ { kept, kept } });
}

int confine(struct error *err)
{
    /* A core file would hold the secrets. */
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        drop_capabilities() < 0)
        return error_errno(err, "cannot give up its rights");
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int result = !filter ? -ENOMEM : add_rules(filter);
#ifndef __SANITIZE_ADDRESS__ /* a sanitizer must be able to write its report */
    result = result ?: seccomp_load(filter);
#endif
    seccomp_release(filter);
    if (result < 0)
        return error_set(err, -result, "cannot filter its system calls: %s", strerror(-result));
    return 0;
}
