#include "common/transfer/draft.h"

#include <inttypes.h>
#include <stdio.h>

struct draft draft_of(const struct folder *folder, const struct item *item)
{
    return (struct draft){ .folder = folder, .item = item, .fd = -1 };
}

static void choose_name(struct draft *draft)
{
    static uint64_t serial;
    serial = serial ? serial + 1 : random_id();
    snprintf(draft->name, sizeof draft->name, ".sbxfs-draft-%016" PRIx64, serial);
}

static int make(struct draft *draft)
{
    const int dir = draft->folder->fd;
    const struct item *item = draft->item;
    if (S_ISLNK(item->mode))
        return symlinkat(item->target, dir, draft->name);
    if (!S_ISREG(item->mode))
        return mknodat(dir, draft->name, (item->mode & S_IFMT) | 0600, item->size);
    return draft->fd = openat(dir, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

int draft_begin(struct draft *draft, struct error *err)
{
    choose_name(draft);
    if (make(draft) >= 0)
        return 0;
    *draft->name = '\0';
    return draft_error(draft, "make", err);
}

static int take_name(struct draft *draft, struct error *err)
{
    const int dir = draft->folder->fd;
    const char *name = draft->item->name;
    if (renameat(dir, draft->name, dir, name) < 0 &&
        (errno != EISDIR || unlinkat(dir, name, AT_REMOVEDIR) < 0 ||
         renameat(dir, draft->name, dir, name) < 0))
        return draft_error(draft, "replace", err);
    *draft->name = '\0';
    return 0;
}

static int set_mode_and_time(const struct draft *draft)
{
    const int dir = draft->folder->fd;
    const mode_t mode = draft->item->mode;
    const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, draft->item->mtime };
    if (draft->fd >= 0)
        return fchmod(draft->fd, mode & ALLPERMS) < 0 ? -1 : futimens(draft->fd, times);
    if (!S_ISLNK(mode) && fchmodat(dir, draft->name, mode & ALLPERMS, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    return utimensat(dir, draft->name, times, AT_SYMLINK_NOFOLLOW);
}

int draft_commit(struct draft *draft, struct error *err)
{
    if (set_mode_and_time(draft) < 0)
        return draft_error(draft, "set the mode and time of", err);
    if (draft->fd >= 0 && close(steal_fd(&draft->fd)) < 0)
        return draft_error(draft, "write", err);
    return take_name(draft, err);
}

void draft_discard(struct draft *draft)
{
    close_at(&draft->fd);
    if (*draft->name)
        unlinkat(draft->folder->fd, draft->name, 0);
}

/* Leaves the draft without a name if the item is that file already. */
static int link_here(const struct folder *from, const char *name, struct draft *draft,
                     struct error *err)
{
    const mode_t mode = draft->item->mode;
    struct stat first, present;
    if (fstatat(from->fd, name, &first, AT_SYMLINK_NOFOLLOW) < 0)
        return folder_error(from, name, "link to", err);
    errno = ESTALE;
    if ((first.st_mode ^ mode) & S_IFMT || first.st_mode & ~mode)
        return folder_error(from, name, "link to", err);
    if (fstatat(draft->folder->fd, draft->item->name, &present, AT_SYMLINK_NOFOLLOW) == 0 &&
        same_inode(&first, &present))
        return 0;
    choose_name(draft);
    if (linkat(from->fd, name, draft->folder->fd, draft->name, 0) < 0)
        return draft_error(draft, "make the hard link", err);
    return 0;
}

static int link_below(const struct folder *from, char *path, struct draft *draft, struct error *err)
{
    const char *name = strsep(&path, "/");
    if (!is_plain_name(name)) {
        errno = EINVAL;
        return draft_error(draft, "make the hard link", err);
    }
    if (!path)
        return link_here(from, name, draft, err);
    cleanup_folder struct folder next = folder_at(from, name);
    return folder_open(&next, ACCESS_READ, err) < 0 ? -1 : link_below(&next, path, draft, err);
}

int place_link(const struct folder *folder, const struct item *item, const char *first,
               struct error *err)
{
    return place_checked_link(folder, item, first, NULL, err);
}

int place_checked_link(const struct folder *folder, const struct item *item, const char *first,
                       draft_check_fn *check, struct error *err)
{
    const struct folder *top = folder;
    while (top->depth > 1)
        top = top->parent;
    cleanup_free char *path = xstrdup(first);
    cleanup_draft struct draft draft = draft_of(folder, item);
    if (link_below(top, path, &draft, err) < 0)
        return -1;
    int is_kept = !*draft.name ? 0 : check ? check(&draft, err) : 1;
    return is_kept > 0 ? take_name(&draft, err) : is_kept;
}
