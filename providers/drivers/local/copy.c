/*
 * The tree is untrusted, so each name is opened within its directory and no link is followed. The
 * work is done in a process of its own, since it changes its user or its namespace.
 */
#include "providers/drivers/local/copy.h"

#include "providers/drivers/local/process.h"
#include "providers/drivers/local/threads.h"

#include <limits.h>
#include <linux/fs.h>
#include <linux/securebits.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>

/* Each file with several names has one more here while the copy lasts, made of its inode's number.
 */
#define HARD_LINKS "links~"

enum {
    DEEPEST = 4096
};

/* What the threads that copy one path share. */
struct parallel_copy {
    struct thread_group threads;
    _Atomic bool has_failed;
    struct error failure; /* set by the thread that set has_failed */
};

/* A directory that has been made, and is still to get its entries and its metadata. */
struct directory_task {
    struct tree_copy copy;
    struct error err;
    char *name;
    int from, to;
    struct stat st;
    int depth;
};

/* Where the file system cannot share the blocks, only those that hold data are written. */
static int copy_contents(int from, int to, off_t size)
{
    if (size == 0 || ioctl(to, FICLONE, from) == 0)
        return 0;
    for (off_t at = 0; at < size;) {
        if ((at = lseek(from, at, SEEK_DATA)) < 0)
            return errno == ENXIO ? ftruncate(to, size) : -1;
        off_t end = lseek(from, at, SEEK_HOLE);
        if (end < 0 || (at && lseek(to, at, SEEK_SET) < 0))
            return -1;
        for (ssize_t sent = 1; at < end && sent > 0;)
            if ((sent = sendfile(to, from, &at, (size_t)(end - at))) < 0)
                return -1;
    }
    return 0;
}

/* Security labels are for the host to give, and file capabilities must not be handed on. */
static int copy_attributes(int from, int to)
{
    /* Most files have none, and the kernel would allocate as much room as it is offered. */
    ssize_t len = flistxattr(from, NULL, 0);
    if (len <= 0)
        return len < 0 && errno != EOPNOTSUPP ? -1 : 0;
    cleanup_free char *names = xrealloc(NULL, XATTR_LIST_MAX);
    cleanup_free char *value = xrealloc(NULL, XATTR_SIZE_MAX);
    len = flistxattr(from, names, XATTR_LIST_MAX);
    for (const char *name = names; name < names + MAX(len, 0); name += strlen(name) + 1) {
        if (after_prefix(name, "security."))
            continue;
        ssize_t size = fgetxattr(from, name, value, XATTR_SIZE_MAX);
        if (size < 0 || fsetxattr(to, name, value, (size_t)size, 0) < 0)
            return -1;
    }
    return len < 0 ? -1 : 0;
}

int copy_metadata(int from, int to, const struct stat *st)
{
    if (copy_attributes(from, to) < 0 || fchmod(to, st->st_mode & ALLPERMS) < 0)
        return -1;
    return futimens(to, (const struct timespec[]){ st->st_atim, st->st_mtim });
}

int copy_failed(struct tree_copy *copy, const char *name)
{
    return copy->err->code ? -1 : error_errno(copy->err, "%.255s", name);
}

static int copy_entry(struct tree_copy *copy, int from, int to, const char *name, int depth);

static bool is_given_up(const struct tree_copy *copy)
{
    return copy->parallel && copy->parallel->has_failed;
}

static int copy_entries(struct tree_copy *copy, int from, int to, int depth)
{
    cleanup_dir DIR *entries = fdopendir(fcntl(from, F_DUPFD_CLOEXEC, 0));
    if (!entries)
        return -1;
    for (struct dirent *entry; errno = 0, !is_given_up(copy) && (entry = next_entry(entries));)
        if (copy_entry(copy, from, to, entry->d_name, depth + 1) < 0)
            return -1;
    return errno ? -1 : 0;
}

static void give_up(const struct tree_copy *copy)
{
    if (!atomic_exchange(&copy->parallel->has_failed, true))
        copy->parallel->failure = *copy->err;
}

static void finish_directory(void *context)
{
    cleanup_free struct directory_task *task = context;
    if (copy_entries(&task->copy, task->from, task->to, task->depth) < 0 ||
        copy_metadata(task->from, task->to, &task->st) < 0) {
        copy_failed(&task->copy, task->name);
        give_up(&task->copy);
    }
    close(task->from);
    close(task->to);
    free(task->name);
}

/* Nothing that is made in it changes its parent, so the parent need not wait for it. */
static bool hand_over_directory(const struct tree_copy *copy, int from, int to, const char *name,
                                const struct stat *st, int depth)
{
    if (!copy->parallel)
        return false;
    struct directory_task *task = NEW(struct directory_task);
    *task = (struct directory_task){ *copy, .name = xstrdup(name), from, to, *st, depth };
    task->copy.err = &task->err;
    if (threads_offer(&copy->parallel->threads, finish_directory, task))
        return true;
    free(task->name);
    free(task);
    return false;
}

static int copy_file_or_directory(struct tree_copy *copy, int from, int to, const char *name,
                                  const struct stat *st, int depth)
{
    bool is_dir = S_ISDIR(st->st_mode);
    cleanup_close int source = openat(from, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (source < 0 || (is_dir && mkdirat(to, name, 0700) < 0))
        return -1;
    cleanup_close int made =
        openat(to, name, O_CLOEXEC | (is_dir ? O_DIRECTORY : O_WRONLY | O_CREAT | O_EXCL), 0600);
    if (made < 0)
        return -1;
    if (is_dir && depth && hand_over_directory(copy, source, made, name, st, depth)) {
        steal_fd(&source);
        steal_fd(&made);
        return 0;
    }
    if ((is_dir ? copy_entries(copy, source, made, depth)
                : copy_contents(source, made, st->st_size)) < 0)
        return -1;
    return copy_metadata(source, made, st);
}

static int copy_link(int from, int to, const char *name)
{
    static _Thread_local char target[PATH_MAX + 1];
    ssize_t len = readlinkat(from, name, target, PATH_MAX);
    target[MAX(len, 0)] = '\0';
    return len < 0 ? -1 : symlinkat(target, to, name);
}

static int copy_link_or_node(struct tree_copy *copy, int from, int to, const char *name,
                             const struct stat *st)
{
    copy->has_met_whiteout |= S_ISCHR(st->st_mode) && st->st_rdev == 0;
    if ((S_ISLNK(st->st_mode) ? copy_link(from, to, name)
                              : mknodat(to, name, st->st_mode, st->st_rdev)) < 0)
        return -1;
    const struct timespec times[] = { st->st_atim, st->st_mtim };
    return utimensat(to, name, times, AT_SYMLINK_NOFOLLOW);
}

static int make_copy(struct tree_copy *copy, int from, int to, const char *name,
                     const struct stat *st, int depth)
{
    return S_ISDIR(st->st_mode) || S_ISREG(st->st_mode)
               ? copy_file_or_directory(copy, from, to, name, st, depth)
               : copy_link_or_node(copy, from, to, name, st);
}

static int link_or_make_copy(struct tree_copy *copy, int from, int to, const char *name,
                             const struct stat *st, int depth)
{
    cleanup_free char *inode = xasprintf("%ju", (uintmax_t)st->st_ino);
    if (linkat(copy->hard_links, inode, to, name, 0) == 0)
        return 0;
    if (make_copy(copy, from, to, name, st, depth) < 0)
        return -1;
    /* At the file system's limit of names, the next ones go to this new file. */
    unlinkat(copy->hard_links, inode, 0);
    return linkat(to, name, copy->hard_links, inode, 0);
}

int copy_inode(struct tree_copy *copy, int from, int to, const char *name, const struct stat *st,
               int depth)
{
    /* Two threads that met names of one file at once would each make it. */
    static pthread_mutex_t linking = PTHREAD_MUTEX_INITIALIZER;
    if (S_ISDIR(st->st_mode) || st->st_nlink <= 1)
        return make_copy(copy, from, to, name, st, depth);
    pthread_mutex_lock(&linking);
    int result = link_or_make_copy(copy, from, to, name, st, depth);
    pthread_mutex_unlock(&linking);
    return result;
}

static int copy_entry(struct tree_copy *copy, int from, int to, const char *name, int depth)
{
    struct stat st;
    if (depth > DEEPEST)
        return error_set(copy->err, EINVAL, "its directories are nested more than %d deep",
                         DEEPEST);
    if (fstatat(from, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
        copy_inode(copy, from, to, name, &st, depth) == 0)
        return 0;
    return copy_failed(copy, name);
}

static int copy_on_threads(const struct tree_copy *copy, int from, int to, const char *name)
{
    struct parallel_copy parallel = { 0 };
    struct tree_copy own = *copy;
    own.parallel = &parallel;
    threads_begin(&parallel.threads);
    if (copy_entry(&own, from, to, name, 0) < 0)
        give_up(&own);
    threads_await(&parallel.threads);
    if (!parallel.has_failed)
        return 0;
    *copy->err = parallel.failure;
    return -1;
}

int copy_path(struct tree_copy *copy, const char *path)
{
    const char *slash = strchr(path, '/'), *name = slash ? slash + 1 : path;
    cleanup_free char *parent = slash ? xstrndup(path, (size_t)(slash - path)) : xstrdup(".");
    cleanup_dir DIR *source = open_dir(copy->from, parent);
    if (!source || fstatat(dirfd(source), name, &(struct stat){ 0 }, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : error_errno(copy->err, "%s", path);
    mkdirat(copy->to, parent, 0700);
    cleanup_dir DIR *made = open_dir(copy->to, parent);
    return made ? copy_on_threads(copy, dirfd(source), dirfd(made), name)
                : error_errno(copy->err, "%s", path);
}

static int write_text(const char *file, const char *text)
{
    cleanup_close int fd = open(file, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : write_all(fd, span_of(text));
}

int act_as_owner(int files)
{
    struct stat st;
    if (fstat(files, &st) < 0 || prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0)
        return -1;
    setfsgid(st.st_gid);
    setfsuid(st.st_uid);
    errno = EPERM;
    return (uid_t)setfsuid((uid_t)-1) == st.st_uid ? 0 : -1;
}

/* In a user namespace, an ordinary user can read its own files whatever their modes. */
static int enter_own_namespace(void)
{
    cleanup_free char *users = xasprintf("0 %u 1\n", geteuid());
    cleanup_free char *groups = xasprintf("0 %u 1\n", getegid());
    if (unshare(CLONE_NEWUSER) < 0 || write_text("/proc/self/setgroups", "deny") < 0 ||
        write_text("/proc/self/uid_map", users) < 0)
        return -1;
    return write_text("/proc/self/gid_map", groups);
}

int copy_forget_links(struct tree_copy *copy)
{
    close_at(&copy->hard_links);
    if (remove_tree(copy->to, HARD_LINKS) < 0 || mkdirat(copy->to, HARD_LINKS, 0700) < 0)
        return -1;
    copy->hard_links = openat(copy->to, HARD_LINKS, O_DIRECTORY | O_CLOEXEC);
    return copy->hard_links < 0 ? -1 : 0;
}

struct copier {
    const struct box *from;
    int (*work)(struct tree_copy *);
};

static int become_copier(const struct box *box, void *context, struct error *err)
{
    const struct copier *copier = context;
    struct tree_copy copy = { copier->from, box, .is_by_root = geteuid() == 0, .hard_links = -1,
                              .err = err };
    struct rlimit open_files;
    if (getrlimit(RLIMIT_NOFILE, &open_files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ open_files.rlim_max, open_files.rlim_max });
    umask(0);
    *err = (struct error){ 0 };
    copy.from = openat(copier->from->dir, BOX_FILES, O_DIRECTORY | O_CLOEXEC);
    copy.to = openat(box->dir, BOX_FILES, O_DIRECTORY | O_CLOEXEC);
    if (copy.from < 0 || copy.to < 0 ||
        (copy.is_by_root ? act_as_owner(copy.to) : enter_own_namespace()) < 0 ||
        copy_forget_links(&copy) < 0)
        return error_errno(err, "cannot begin");
    if (copier->work(&copy) < 0)
        return -1;
    if (remove_tree(copy.to, HARD_LINKS) < 0)
        return error_errno(err, "cannot remove " HARD_LINKS);
    _exit(0);
}

int run_copier(const struct box *from, const struct box *to, int (*work)(struct tree_copy *),
               struct error *err)
{
    return run_to_end(to, become_copier, &(struct copier){ from, work }, err);
}
