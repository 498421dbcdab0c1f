/*
 * image=: a root directory is used where it is. An archive is unpacked once, into a directory of
 * IMAGES_DIR; whoever uses that has a hard link to its BOX_IMAGE_HOLD, so the kernel counts them.
 */
#include "providers/drivers/local/large.h"
#include "providers/drivers/local/process.h"
#include "providers/drivers/local/view.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/file.h>

static const struct compression {
    const char *magic, *flag;
} compressions[] = {
    { "\x1f\x8b", "--gzip" },
    { "\xfd\x37zXZ", "--xz" },
    { "BZh", "--bzip2" },
    { "\x28\xb5\x2f\xfd", "--zstd" },
};

/* The archive is as hostile as a sandbox, so tar runs in one. There it cannot make devices,
 * so those are left out. */
static int become_tar(const struct box *unpacked, void *context, struct error *err)
{
    int archive = *(int *)context;
    char start[8] = "";
    struct jail jail;
    if (pread(archive, start, sizeof start - 1, 0) < 0 || dup2(archive, STDIN_FILENO) < 0)
        return error_errno(err, "cannot read it");
    if (jail_begin(&jail, unpacked, err) < 0)
        return -1;
    jail_show_programs(&jail);
    jail_add(&jail, "--unshare-net", "--proc", "/proc", "--uid", "0", "--cap-add",
             "CAP_DAC_OVERRIDE", "--bind", jail.files, "/image", "tar", "--extract", "--file=-",
             "--directory=/image", "--no-same-owner", "--anchored", "--exclude=dev/*",
             "--exclude=./dev/*", "--exclude=/dev/*");
    for_each_row (compression, compressions)
        if (after_prefix(start, compression->magic))
            jail_add(&jail, compression->flag);
    return jail_seal(&jail, err) < 0 ? -1 : jail_exec(&jail, err);
}

static int unpack(const struct box *unpacked, int archive, struct error *err)
{
    if (end_unsaved_processes(unpacked, err) < 0)
        return -1;
    unlinkat(unpacked->dir, BOX_LOG, 0);
    if (remove_tree(unpacked->dir, BOX_FILES) < 0 || mkdirat(unpacked->dir, BOX_FILES, 0755) < 0 ||
        give_to(choose_user(), unpacked->dir, BOX_FILES) < 0)
        return error_errno(err, "cannot make %s/" BOX_FILES, unpacked->path);
    if (run_to_end(unpacked, become_tar, &archive, err) < 0) {
        error_format_prefix(err, "cannot unpack it");
        return jail_explain(err);
    }
    return box_mark(unpacked, BOX_IMAGE_HOLD, err);
}

/* images_remove_unused may remove the directory while this waits for its lock. */
static int lock_unpacked(struct box *unpacked, struct error *err)
{
    for (struct stat st = { 0 }; st.st_nlink == 0;) {
        close_at(&unpacked->dir);
        if (make_dirs(AT_FDCWD, unpacked->path, 0700) < 0)
            return error_errno(err, "cannot make %s", unpacked->path);
        if (box_lock(unpacked, err) == 0)
            fstat(unpacked->dir, &st);
        else if (err->code != ENODEV)
            return -1;
    }
    return 0;
}

static int link_root(const struct box *box, const char *root, struct error *err)
{
    if (symlinkat(root, box->dir, BOX_IMAGE) < 0)
        return error_errno(err, "cannot make %s/" BOX_IMAGE, box->path);
    return 0;
}

static int attach_archive(const struct box *box, int archive, const struct stat *st,
                          struct error *err)
{
    cleanup_box struct box unpacked = { .dir = -1 };
    unpacked.path = xasprintf("%s/" IMAGES_DIR "/%jx-%jx-%jx-%jx.%lx", box->provider_dir,
                              (uintmax_t)st->st_dev, (uintmax_t)st->st_ino, (uintmax_t)st->st_size,
                              (uintmax_t)st->st_ctim.tv_sec, st->st_ctim.tv_nsec);
    if (lock_unpacked(&unpacked, err) < 0 ||
        (!box_has(&unpacked, BOX_IMAGE_HOLD) && unpack(&unpacked, archive, err) < 0))
        return -1;
    if (linkat(unpacked.dir, BOX_IMAGE_HOLD, box->dir, BOX_IMAGE_HOLD, 0) < 0)
        return error_errno(err, "cannot make %s/" BOX_IMAGE_HOLD, box->path);
    cleanup_free char *root = xasprintf("%s/" BOX_FILES, unpacked.path);
    return link_root(box, root, err);
}

static int attach(const struct box *box, const char *image, struct error *err)
{
    struct stat st;
    cleanup_free char *path = resolve_source(image, false, err);
    if (!path)
        return -1;
    cleanup_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0)
        return error_set(err, EINVAL, "cannot use %.300s: %s", path, strerror(errno));
    if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        return error_set(err, EINVAL, "%.300s is neither a directory nor a tar archive", path);
    if (replace_file(box->dir, BOX_IMAGE_NAME, span_of(image), 0600) < 0)
        return error_errno(err, "cannot write %s/" BOX_IMAGE_NAME, box->path);
    return S_ISDIR(st.st_mode) ? link_root(box, path, err) : attach_archive(box, fd, &st, err);
}

int image_attach(const struct box *box, const char *image, struct error *err)
{
    return attach(box, image, err) < 0 ? error_prefix(err, "image") : 0;
}

int image_share(const struct box *from, const struct box *to, struct error *err)
{
    static const char *const files[] = { BOX_IMAGE_NAME, BOX_IMAGE_HOLD, BOX_IMAGE };
    for_each_row (file, files)
        if (linkat(from->dir, *file, to->dir, *file, 0) < 0 && errno != ENOENT)
            return error_errno(err, "cannot make %s/%s", to->path, *file);
    return 0;
}

int images_remove_unused(const char *provider_dir, struct error *err)
{
    cleanup_free char *path = xasprintf("%s/" IMAGES_DIR, provider_dir);
    cleanup_dir DIR *images = open_dir(AT_FDCWD, path);
    for (struct dirent *entry; images && (entry = next_entry(images));) {
        struct stat hold;
        cleanup_close int dir = openat(dirfd(images), entry->d_name, O_RDONLY | O_CLOEXEC);
        if (flock(dir, LOCK_EX | LOCK_NB) < 0 || fstat(dir, &hold) < 0 || hold.st_nlink == 0 ||
            (fstatat(dir, BOX_IMAGE_HOLD, &hold, 0) == 0 && hold.st_nlink > 1))
            continue;
        unlinkat(dir, BOX_IMAGE_HOLD, 0); /* first, since this file marks a whole tree */
        if (discard_tree(dirfd(images), entry->d_name) < 0)
            return error_errno(err, "cannot remove %s/%s", path, entry->d_name);
    }
    return 0;
}
