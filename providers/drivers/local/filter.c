/* The system calls that each profile refuses. */
#include "providers/drivers/local/view.h"

#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

enum {
    /* These numbers are the same on every architecture, and newer than some versions of libseccomp.
     */
    CALL_FCHMODAT2 = 452,
    CALL_OPEN_TREE_ATTR = 467,
};

#define BOTH (FILTER_STANDARD | FILTER_SET_ID)
#define HAS(argument, bit) argument, bit, bit
#define IS(argument, value) argument, UINT32_MAX, value
#define SETS_ID(call, argument)                                                                    \
    { FILTER_SET_ID, call, EPERM, HAS(argument, S_ISUID) },                                        \
    {                                                                                              \
        FILTER_SET_ID, call, EPERM, HAS(argument, S_ISGID)                                         \
    }

static const struct syscall_rule {
    unsigned parts;
    int call, code;
    unsigned argument; /* with a mask, only where the masked argument has the value */
    uint64_t mask, value;
} rules[] = {
    /* A user namespace would give back capabilities, and with them much of the kernel. */
    { BOTH, SCMP_SYS(unshare), EPERM, HAS(0, CLONE_NEWUSER) },
    { BOTH, SCMP_SYS(clone), EPERM, HAS(0, CLONE_NEWUSER) },
    /* A filter cannot see the arguments of these. On ENOSYS, programs use the older calls. */
    { BOTH, SCMP_SYS(clone3), ENOSYS },
    { BOTH, SCMP_SYS(io_uring_setup), ENOSYS },
    { FILTER_SET_ID, SCMP_SYS(openat2), ENOSYS },

    { FILTER_STANDARD, SCMP_SYS(ioctl), EPERM, IS(1, TIOCSTI) },
    { FILTER_STANDARD, SCMP_SYS(ioctl), EPERM, IS(1, TIOCLINUX) },
    /* Neither address family is bounded by a network namespace. */
    { FILTER_STANDARD, SCMP_SYS(socket), EAFNOSUPPORT, IS(0, AF_VSOCK) },
    { FILTER_STANDARD, SCMP_SYS(socket), EAFNOSUPPORT, IS(0, AF_ALG) },
    { FILTER_STANDARD, CALL_OPEN_TREE_ATTR, EPERM },

    SETS_ID(SCMP_SYS(chmod), 1),
    SETS_ID(SCMP_SYS(fchmod), 1),
    SETS_ID(SCMP_SYS(fchmodat), 2),
    SETS_ID(CALL_FCHMODAT2, 2),
    SETS_ID(SCMP_SYS(creat), 1),
    SETS_ID(SCMP_SYS(open), 2),
    SETS_ID(SCMP_SYS(openat), 3),
    SETS_ID(SCMP_SYS(mknod), 1),
    SETS_ID(SCMP_SYS(mknodat), 2),
};

/* These are refused with EPERM, whatever their arguments. */
static const struct call_group {
    unsigned parts;
    const char *calls;
} groups[] = {
    { FILTER_STANDARD, "add_key keyctl request_key" },
    { FILTER_STANDARD, "bpf perf_event_open userfaultfd fanotify_init modify_ldt" },
    { FILTER_STANDARD, "setns mount umount2 pivot_root chroot open_by_handle_at" },
    { FILTER_STANDARD, "open_tree move_mount fsopen fsconfig fsmount fspick mount_setattr" },
    { FILTER_STANDARD, "init_module finit_module delete_module kexec_load kexec_file_load" },
    { FILTER_STANDARD, "reboot swapon swapoff acct quotactl syslog iopl ioperm uselib" },
    { FILTER_MAXIMUM, "ptrace process_vm_readv process_vm_writev pidfd_getfd kcmp" },
    { FILTER_MAXIMUM, "personality move_pages migrate_pages" },
};

/* Under root, a file that the sandbox makes in a volume is the volume's owner's, often root's. */
static bool writes_as_another(const struct options *options)
{
    for_each_option (option, options) {
        cleanup_volume struct volume volume = { 0 };
        if (streq(option->key, "volume") &&
            volume_parse(option->text, &volume, &(struct error){ 0 }) == 0 && !volume.is_read_only)
            return geteuid() == 0;
    }
    return false;
}

unsigned filter_parts(const struct options *options)
{
    const char *profile = options_text(options, "profile", "standard");
    return (streq(profile, "development") ? 0 : FILTER_STANDARD) |
           (streq(profile, "maximum") ? FILTER_MAXIMUM : 0) |
           (writes_as_another(options) ? FILTER_SET_ID : 0);
}

/* Like libseccomp's own functions, these give a negative errno. */
static int add_rule(scmp_filter_ctx filter, const struct syscall_rule *rule)
{
    struct scmp_arg_cmp only = { rule->argument, SCMP_CMP_MASKED_EQ, rule->mask, rule->value };
    return seccomp_rule_add_array(filter, SCMP_ACT_ERRNO((unsigned)rule->code), rule->call,
                                  rule->mask ? 1 : 0, &only);
}

static int add_group(scmp_filter_ctx filter, const struct call_group *group)
{
    cleanup_words struct words names = { 0 };
    words_split(span_of(group->calls), &names, &(struct error){ 0 });
    int result = 0;
    for (size_t i = 0; i < names.count && result == 0; i++) {
        int call = seccomp_syscall_resolve_name(names.word[i]);
        result = add_rule(filter, &(struct syscall_rule){ .call = call, .code = EPERM });
    }
    return result;
}

static int compile(scmp_filter_ctx filter, unsigned parts, struct buf *program)
{
    /* Another architecture numbers its calls differently, so all of them are refused. */
    int result = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    for_each_row (rule, rules)
        if (result == 0 && (rule->parts & parts))
            result = add_rule(filter, rule);
    for_each_row (group, groups)
        if (result == 0 && (group->parts & parts))
            result = add_group(filter, group);
    if (result < 0)
        return result;
    cleanup_close int fd = memfd_create("filter", MFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    if ((result = seccomp_export_bpf(filter, fd)) < 0)
        return result;
    return lseek(fd, 0, SEEK_SET) < 0 || read_all(fd, MIB, program) < 0 ? -errno : 0;
}

int filter_program(unsigned parts, struct span *program, struct error *err)
{
    static struct buf compiled[FILTERS];
    if (!compiled[parts].len) {
        scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
        int result = filter ? compile(filter, parts, &compiled[parts]) : -ENOMEM;
        seccomp_release(filter);
        if (result < 0) {
            buf_clear(&compiled[parts]);
            return error_set(err, EOPNOTSUPP, "profile: libseccomp cannot make its filter: %s",
                             strerror(-result));
        }
    }
    *program = buf_span(&compiled[parts]);
    return 0;
}
