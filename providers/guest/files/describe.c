/* A file's attributes, as the protocol has them. */
#include "common/hash.h"
#include "providers/guest/files/worker.h"
#include "providers/guest/mappings.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

/* The kernel's struct statx, which not every C library has. */
struct kernel_statx {
    uint32_t mask, block_size;
    uint64_t attributes;
    uint32_t links, uid, gid;
    uint16_t mode;
    uint64_t ino, size, blocks, attributes_mask;
    struct kernel_time {
        int64_t seconds;
        uint32_t nanoseconds;
    } atime, btime, ctime, mtime;
    uint32_t rdev_major, rdev_minor, dev_major, dev_minor;
    uint64_t spare[14];
};

enum {
    WANT_BASICS = 0x7ff,
    WANT_BIRTH = 0x800,
    STAT_FLAGS = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT,
};

/* These change without this kernel's knowledge, or without an event. */
static const uint32_t unwatchable[] = {
    NFS_SUPER_MAGIC,     V9FS_MAGIC,         CEPH_SUPER_MAGIC, AFS_FS_MAGIC,
    OCFS2_SUPER_MAGIC,   PROC_SUPER_MAGIC,   SYSFS_MAGIC,      CGROUP_SUPER_MAGIC,
    CGROUP2_SUPER_MAGIC, DEVPTS_SUPER_MAGIC, 0x65735546, /* FUSE and virtiofs */
    0xff534d42,                                          /* CIFS */
    0xfe534d42,                                          /* SMB2 */
    0x0bd00bd0,                                          /* Lustre */
    0x47504653,                                          /* GPFS */
    0x786f4256,                                          /* VirtualBox's shared folders */
};

static struct timespec timespec_of(struct kernel_time time)
{
    return (struct timespec){ time.seconds, time.nanoseconds };
}

static int stat_with_birth(int dir, const char *name, struct stat *st, uint32_t *birth)
{
    static bool lacks_statx;
    struct kernel_statx x;
    *birth = 0;
    if (lacks_statx || syscall(SYS_statx, dir, name, STAT_FLAGS, WANT_BASICS | WANT_BIRTH, &x)) {
        if (!lacks_statx && errno != ENOSYS && errno != EPERM)
            return -1;
        int result = fstatat(dir, name, st, STAT_FLAGS);
        lacks_statx |= result == 0;
        return result;
    }
    *st = (struct stat){
        .st_dev = makedev(x.dev_major, x.dev_minor),
        .st_ino = x.ino,
        .st_mode = x.mode,
        .st_nlink = x.links,
        .st_uid = x.uid,
        .st_gid = x.gid,
        .st_rdev = makedev(x.rdev_major, x.rdev_minor),
        .st_size = (off_t)x.size,
        .st_blocks = (blkcnt_t)x.blocks,
        .st_atim = timespec_of(x.atime),
        .st_mtim = timespec_of(x.mtime),
        .st_ctim = timespec_of(x.ctime),
    };
    if (x.mask & WANT_BIRTH)
        *birth = (uint32_t)x.btime.seconds * 1000000000U + x.btime.nanoseconds;
    return 0;
}

/* The workspace's own device is left out, since its number may differ after a restart. */
static uint64_t id_of(const struct stat *st)
{
    static struct stat home;
    if (!home.st_mode && stat(guest.workspace, &home) < 0)
        home.st_mode = S_IFDIR;
    if (st->st_dev == home.st_dev && st->st_ino)
        return st->st_ino;
    return XXH3_64bits_withSeed(&st->st_ino, sizeof st->st_ino, st->st_dev) | UINT64_C(1) << 63;
}

/* 0 if it cannot be learnt. */
static uint32_t file_system_of(int dir, const char *name, dev_t device)
{
    static struct known_inode {
        dev_t device;
        uint32_t type;
    } known[16];
    static size_t count;
    for (size_t i = 0; i < MIN(count, ARRAY_LEN(known)); i++)
        if (known[i].device == device)
            return known[i].type;

    cleanup_close int fd = *name ? openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
    struct statfs fs;
    if (fstatfs(*name ? fd : dir, &fs) < 0)
        return 0;
    known[count++ % ARRAY_LEN(known)] = (struct known_inode){ device, (uint32_t)fs.f_type };
    return (uint32_t)fs.f_type;
}

static bool is_local(uint32_t file_system)
{
    for_each_row (type, unwatchable)
        if (*type == file_system)
            return false;
    return file_system != 0;
}

/* On an overlay no event comes when a mapping ends, as one does elsewhere. */
static bool are_changes_reported(uint32_t file_system, const struct stat *st)
{
    if (file_system != OVERLAYFS_SUPER_MAGIC || !S_ISREG(st->st_mode) || !is_mapped(st))
        return is_local(file_system);
    mappings_forget_if_old();
    return false;
}

static uint32_t rights_to(int dir, const char *name, const struct stat *st)
{
    static uid_t user = (uid_t)-1;
    if (user == (uid_t)-1)
        user = geteuid();
    if (user == 0)
        return ATTR_OWNED | R_OK | W_OK | (S_ISDIR(st->st_mode) || st->st_mode & 0111 ? X_OK : 0);
    if (user == st->st_uid)
        return ATTR_OWNED | (st->st_mode >> 6 & ATTR_ACCESS);
    uint32_t rights = st->st_mode & ATTR_ACCESS;
    if (S_ISLNK(st->st_mode) || (!*name && !S_ISDIR(st->st_mode)))
        return rights | (st->st_mode >> 3 & ATTR_ACCESS);
    /* What the group's bits add depends on groups and access lists, which the kernel knows. */
    for (uint32_t right = X_OK; right <= R_OK; right <<= 1)
        if ((st->st_mode >> 3 & ~rights & right) && !faccessat(dir, *name ? name : ".", right, 0))
            rights |= right;
    return rights;
}

int describe(int dir, const char *name, struct attr *attr)
{
    static char link[PATH_MAX];
    struct stat st;
    uint32_t birth;
    if (stat_with_birth(dir, name, &st, &birth) < 0)
        return -1;
    uint32_t file_system = file_system_of(dir, name, st.st_dev);
    /* On overlayfs a file's birth time changes when it is copied up, so it cannot identify the
     * file. */
    if (file_system == OVERLAYFS_SUPER_MAGIC)
        birth = 0;
    ssize_t len = S_ISLNK(st.st_mode) ? readlinkat(dir, name, link, sizeof link - 1) : 0;
    link[MAX(len, 0)] = '\0';
    *attr = (struct attr){
        .id = id_of(&st),
        .birth = birth,
        .mode = st.st_mode & S_IFMT ? st.st_mode : st.st_mode | S_IFREG,
        .links = (uint32_t)st.st_nlink,
        .device = (uint32_t)st.st_rdev,
        .flags =
            rights_to(dir, name, &st) | (are_changes_reported(file_system, &st) ? ATTR_LOCAL : 0),
        .size = (uint64_t)st.st_size,
        .blocks = (uint64_t)st.st_blocks,
        .atime = st.st_atim,
        .mtime = st.st_mtim,
        .ctime = st.st_ctim,
        .link = link,
    };
    return 0;
}

int describe_watched(int dir, const char *name, unsigned type, struct attr *attr)
{
    if (type == DT_UNKNOWN) {
        if (describe(dir, name, attr) < 0)
            return -1;
        type = IFTODT(attr->mode);
    }
    uint32_t watch = watch_add(dir, name, type == DT_DIR);
    if (describe(dir, name, attr) < 0)
        return -1;
    attr->watch = IFTODT(attr->mode) == type ? watch : 0;
    return 0;
}

int describe_child(const struct target *folder, const char *name, struct attr *attr)
{
    if (!folder->is_watched)
        return describe(folder->dir, name, attr);
    return describe_watched(folder->dir, name, *name ? DT_UNKNOWN : DT_DIR, attr);
}

int describe_target(const struct target *target, struct attr *attr)
{
    if (target->handle)
        return describe(target->handle->fd, "", attr);
    return describe_child(target, target->name, attr);
}

int finish_change(struct request *request)
{
    const struct target *target = &request->target;
    struct attr attr;
    report_events(true);
    if (describe(target->handle ? target->handle->fd : target->dir,
                 target->handle ? "" : target->name, &attr) < 0)
        return -1;
    put_attr(&request->result, &attr);
    return 0;
}
