#include "providers/drivers/local/jail.h"

#include "providers/drivers/local/process.h"

#include <grp.h>
#include <limits.h>
#include <linux/mount.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Where root puts what bubblewrap is to mount. Bubblewrap needs it too, so it is certainly there.
 */
#define BWRAP_MOUNTS "/tmp"

enum {
    /* Above the numbers that distributions give to accounts and to containers. */
    FIRST_USER = 0x70000000,
    USERS = 0x0ff00000,
    NOBODY = 65534,
};

static const char *const program_dirs[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32",
};

/* Bubblewrap's file, opened while we could still reach it. */
static int bwrap = -1;

/* Each sandbox gets its own id, so that they share no per-user limit. In a container there may be
 * too few ids for that. */
uid_t choose_user(void)
{
    if (geteuid() != 0)
        return geteuid();
    cleanup_buf struct buf map = { 0 };
    read_file(AT_FDCWD, "/proc/self/uid_map", MIB, &map);
    bool has_all = strstr(buf_string(&map), " 4294967295");
    return has_all ? FIRST_USER + (uid_t)(random_id() % USERS) : NOBODY;
}

int give_to(uid_t uid, int dir, const char *path)
{
    return geteuid() == 0 ? fchownat(dir, path, uid, uid, AT_SYMLINK_NOFOLLOW) : 0;
}

void jail_add_all(struct jail *jail, const char *const *words)
{
    for (; *words; words++)
        words_add(&jail->argv, *words);
}

static int find_bwrap(struct error *err)
{
    const char *path = getenv("PATH");
    for (path = path ? path : "/usr/bin:/bin"; *path; path += strspn(path, ":")) {
        size_t len = strcspn(path, ":");
        cleanup_free char *file = xasprintf("%.*s/bwrap", (int)len, path);
        if (len && access(file, X_OK) == 0 && (bwrap = open(file, O_PATH | O_CLOEXEC)) >= 0)
            return 0;
        path += len;
    }
    return error_set(err, EOPNOTSUPP,
                     "local sandboxes need bwrap, which is not on the daemon's PATH: install the "
                     "package bubblewrap");
}

bool bwrap_is_at_least(const char *version)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    cleanup_close int output = ends[0];
    pid_t pid = _Fork();
    if (pid == 0) {
        dup2(ends[1], STDOUT_FILENO);
        jail_exec(&(struct jail){ .argv.word = (char *[]){ "bwrap", "--version", NULL } },
                  &(struct error){ 0 });
        _exit(1);
    }
    close(ends[1]);
    cleanup_buf struct buf said = { 0 };
    read_all(output, KIB, &said);
    if (pid > 0)
        waitpid(pid, NULL, 0);
    const char *found = after_prefix(buf_string(&said), "bubblewrap ");
    return found && strverscmp(found, version) >= 0;
}

static int mount_simply(const char *type, const char *path, unsigned long flags, const char *data)
{
    return (int)syscall(SYS_mount, type, path, type, flags, data);
}

int enter_own_mounts(struct error *err)
{
    static bool has_entered;
    if (!has_entered &&
        (unshare(CLONE_NEWNS) < 0 || mount_simply(NULL, "/", MS_REC | MS_SLAVE, NULL) < 0))
        return error_set(err, EOPNOTSUPP,
                         "root cannot make a mount namespace here (%s): give it CAP_SYS_ADMIN, or "
                         "mount as an ordinary user",
                         strerror(errno));
    has_entered = true;
    return 0;
}

int jail_begin(struct jail *jail, const struct box *box, struct error *err)
{
    struct stat st;
    if (find_bwrap(err) < 0)
        return -1;
    if (fstatat(box->dir, BOX_FILES, &st, 0) < 0)
        return error_errno(err, "cannot use %s/" BOX_FILES, box->path);
    if (st.st_uid == 0)
        return error_set(err, EREMOTEIO, "%s/" BOX_FILES " is root's, and no sandbox runs as root",
                         box->path);
    if (geteuid() == 0 && enter_own_mounts(err) < 0)
        return -1;
    *jail = (struct jail){ .uid = st.st_uid };
    jail_add(jail, "bwrap", "--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts");
    cleanup_free char *files = xasprintf("%s/" BOX_FILES, box->path);
    jail->files = jail_reach(jail, files, false, err);
    return jail->files ? 0 : -1;
}

static int write_map(pid_t pid, const char *file, unsigned from, unsigned to)
{
    cleanup_free char *path = xasprintf("/proc/%d/%s", pid, file);
    cleanup_free char *line = xasprintf("%u %u 1\n", from, to);
    cleanup_close int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : write_all(fd, span_of(line));
}

/* The kernel takes a mapping of ids only as a user namespace, and that needs a process. */
static int open_mapping(const struct stat *owner, uid_t uid)
{
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);
    if (pid == 0)
        _exit(pause());
    if (pid < 0)
        return -1;
    cleanup_free char *path = xasprintf("/proc/%d/ns/user", pid);
    bool is_mapped = write_map(pid, "uid_map", owner->st_uid, uid) == 0 &&
                     write_map(pid, "gid_map", owner->st_gid, uid) == 0;
    int mapping = is_mapped ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return mapping;
}

static void map_owner(int tree, uid_t uid)
{
    struct stat owner;
    cleanup_close int mapping = fstat(tree, &owner) == 0 ? open_mapping(&owner, uid) : -1;
    struct mount_attr attr = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)mapping };
    if (mapping >= 0)
        syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH, &attr, sizeof attr);
}

const char *jail_reach(struct jail *jail, const char *path, bool as_owner, struct error *err)
{
    size_t index = jail->staged.count;
    cleanup_free char *stage = xasprintf(BWRAP_MOUNTS "/%zu", index);
    words_add(&jail->staged, geteuid() == 0 ? stage : path);
    if (geteuid() != 0)
        return jail->staged.word[index];
    int tree =
        (int)syscall(SYS_open_tree, AT_FDCWD, path, OPEN_TREE_CLONE | AT_RECURSIVE | O_CLOEXEC);
    if (tree < 0) {
        error_format_errno(err, "cannot mount %s", path);
        return NULL;
    }
    if (as_owner)
        map_owner(tree, jail->uid);
    jail->trees = xrealloc(jail->trees, (index + 1) * sizeof *jail->trees);
    jail->trees[index] = tree;
    return jail->staged.word[index];
}

int jail_bind(struct jail *jail, const char *how, const char *path, const char *inside,
              struct error *err)
{
    const char *source = jail_reach(jail, path, false, err);
    if (source)
        jail_add(jail, how, source, inside);
    return source ? 0 : -1;
}

const char *jail_data(struct span bytes, struct error *err)
{
    cleanup_close int fd = memfd_create("sbxfs", MFD_CLOEXEC);
    if (fd >= 0 && pwrite_all(fd, bytes, 0) == 0)
        return pass_fd(steal_fd(&fd));
    error_format_errno(err, "cannot make a file in memory");
    return NULL;
}

void jail_show_programs(struct jail *jail)
{
    for_each_row (dir, program_dirs) {
        char target[PATH_MAX] = "";
        if (readlink(*dir, target, sizeof target - 1) > 0)
            jail_add(jail, "--symlink", target, *dir);
        else if (errno == EINVAL)
            jail_add(jail, "--ro-bind", *dir, *dir);
    }
}

bool is_among_programs(const char *path)
{
    for_each_row (dir, program_dirs)
        if (is_within(path, *dir))
            return true;
    return false;
}

static int mount_for_bwrap(int tree, const char *path)
{
    struct stat st;
    if (fstat(tree, &st) < 0 ||
        (S_ISDIR(st.st_mode) ? mkdir(path, 0755) : mknod(path, S_IFREG, 0)) < 0)
        return -1;
    return (int)syscall(SYS_move_mount, tree, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH);
}

int jail_seal(struct jail *jail, struct error *err)
{
    uid_t uid = jail->uid;
    if (chdir("/") < 0)
        return error_errno(err, "cannot go to /");
    if (geteuid() != 0)
        return 0;
    if (mount_simply("tmpfs", BWRAP_MOUNTS, 0, "mode=755") < 0)
        return error_errno(err, "cannot mount a tmpfs on " BWRAP_MOUNTS);
    for (size_t i = 0; i < jail->staged.count; i++)
        if (mount_for_bwrap(jail->trees[i], jail->staged.word[i]) < 0)
            return error_errno(err, "cannot mount %s", jail->staged.word[i]);
    if (setgroups(0, NULL) < 0 || setresgid(uid, uid, uid) < 0 || setresuid(uid, uid, uid) < 0)
        return error_errno(err, "cannot become user %u", uid);
    return 0;
}

int jail_exec(struct jail *jail, struct error *err)
{
    /* Bubblewrap's own environment shows in the sandbox's /proc, so it gets none of the daemon's.
     */
    char *env[] = { "PATH=" SYSTEM_PATH, NULL };
    fexecve(bwrap, jail->argv.word, env);
    if (errno == ENOENT && pass_fd(bwrap)) /* a script, which its interpreter must open */
        fexecve(bwrap, jail->argv.word, env);
    return error_errno(err, "cannot run bwrap");
}

int jail_explain(struct error *err)
{
    static const char allow[] =
        "the kernel refuses a user namespace: raise the sysctl user.max_user_namespaces, set "
        "kernel.unprivileged_userns_clone=1, or allow them to bwrap in AppArmor or the container";
    static const struct {
        const char *symptom, *cure;
        int code;
    } known[] = {
        { "temporarily unavailable", NO_MORE_PROCESSES, EDQUOT },
        { "namespaces exceeded",
          "no more namespaces are allowed: destroy some sandboxes, or raise the sysctl "
          "user.max_user_namespaces and its like for mnt, pid, net, ipc and uts",
          EDQUOT },
        { "new namespace", allow, EOPNOTSUPP },
        { "uid map", allow, EOPNOTSUPP },
        { "RTM_NEWADDR", allow, EOPNOTSUPP },
        { "option --perms", "local sandboxes need bubblewrap 0.5 or later: install it",
          EOPNOTSUPP },
        { "option --overlay", "image= needs bubblewrap 0.11 or later: install it", EOPNOTSUPP },
    };
    cleanup_buf struct buf most = { 0 };
    read_file(AT_FDCWD, "/proc/sys/user/max_user_namespaces", KIB, &most);
    if (streq(buf_string(&most), "0\n"))
        return error_set(err, EOPNOTSUPP, "%s (%s)", allow, err->text);
    for_each_row (row, known) {
        if (!strstr(err->text, row->symptom))
            continue;
        if (row->cure == allow && apparmor_restricts_namespaces())
            return apparmor_explain(err);
        return error_set(err, row->code, "%s (%s)", row->cure, err->text);
    }
    return -1;
}
