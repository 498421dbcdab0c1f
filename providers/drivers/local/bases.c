#include "providers/drivers/local/bases.h"

#include "providers/drivers/local/large.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/file.h>

/* The holders' links are hard links to this one, so the kernel counts them. */
#define BASE_HOLD "hold"

static char *link_for(const char *tree)
{
    return xasprintf(BOX_BASES "/%s", tree);
}

char *base_id(const struct box *box, const char *tree)
{
    char id[NAME_MAX] = "";
    cleanup_free char *link = link_for(tree);
    return readlinkat(box->dir, link, id, sizeof id - 1) < 0 ? NULL : xstrdup(id);
}

int base_open(const struct box *box, const char *tree)
{
    cleanup_free char *id = base_id(box, tree);
    if (!id)
        return -1;
    cleanup_free char *path = xasprintf("%s/" BASES_DIR "/%s", box->provider_dir, id);
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int base_open_tree(const struct box *box, const char *tree)
{
    cleanup_close int base = base_open(box, tree);
    return base < 0 ? -1 : openat(base, BASE_TREE, O_DIRECTORY | O_CLOEXEC);
}

void base_release(const struct box *box, const char *tree)
{
    cleanup_free char *link = link_for(tree);
    unlinkat(box->dir, link, 0);
}

/* The link comes first, so that the base is never without a holder. */
int base_make(const struct box *box, const char *tree)
{
    cleanup_free char *link = link_for(tree);
    cleanup_free char *id = xasprintf("%016" PRIx64, random_id());
    cleanup_free char *path = xasprintf("%s/" BASES_DIR "/%s", box->provider_dir, id);
    base_release(box, tree);
    if (make_dirs(box->dir, BOX_BASES, 0700) < 0 || symlinkat(id, box->dir, link) < 0 ||
        make_dirs(AT_FDCWD, path, 0700) < 0)
        return -1;
    cleanup_close int base = base_open(box, tree);
    return base < 0 || linkat(box->dir, link, base, BASE_HOLD, 0) < 0 ? -1 : steal_fd(&base);
}

int base_hold(const struct box *from, const char *held, const struct box *to, const char *tree)
{
    cleanup_free char *original = link_for(held);
    cleanup_free char *link = link_for(tree);
    base_release(to, tree);
    return make_dirs(to->dir, BOX_BASES, 0700) < 0 ? -1
                                                   : linkat(from->dir, original, to->dir, link, 0);
}

DIR *bases_lock(const char *provider_dir)
{
    cleanup_free char *path = xasprintf("%s/" BASES_DIR, provider_dir);
    cleanup_dir DIR *bases = open_dir(AT_FDCWD, path);
    return bases && flock(dirfd(bases), LOCK_EX) == 0 ? steal(&bases) : NULL;
}

static bool has_linked_holder(int bases, const char *id)
{
    cleanup_free char *path = xasprintf("%s/" BASE_HOLD, id);
    struct stat hold;
    return fstatat(bases, path, &hold, AT_SYMLINK_NOFOLLOW) == 0 && hold.st_nlink > 1;
}

/* One that has no holder may have been partly removed. */
int base_join(const struct box *box, const char *tree, int bases, const char *id)
{
    cleanup_free char *hold = xasprintf("%s/" BASE_HOLD, id);
    cleanup_free char *link = link_for(tree);
    if (!has_linked_holder(bases, id) || make_dirs(box->dir, BOX_BASES, 0700) < 0)
        return -1;
    return linkat(bases, hold, box->dir, link, 0);
}

/* In these two, whatever cannot be read counts as a holder. */
static bool is_held_by(int boxes, const char *box, const char *id)
{
    cleanup_free char *path = xasprintf("%s/" BOX_BASES, box);
    cleanup_dir DIR *links = open_dir(boxes, path);
    for (struct dirent *link; links && (link = next_entry(links));) {
        char held[NAME_MAX] = "";
        if (readlinkat(dirfd(links), link->d_name, held, sizeof held - 1) > 0 && streq(held, id))
            return true;
    }
    return !links && errno != ENOENT && errno != ENOTDIR;
}

static bool is_held_in(const char *provider_dir, const char *folder, const char *id)
{
    cleanup_free char *path = xasprintf("%s/%s", provider_dir, folder);
    cleanup_dir DIR *boxes = open_dir(AT_FDCWD, path);
    for (struct dirent *box; boxes && (box = next_entry(boxes));)
        if (is_held_by(dirfd(boxes), box->d_name, id))
            return true;
    return !boxes && errno != ENOENT;
}

/* A copy of the state directory may have lost its hard links, so a count of one proves nothing. */
static bool is_held(const char *provider_dir, int bases, const char *id)
{
    return has_linked_holder(bases, id) || is_held_in(provider_dir, ".", id) ||
           is_held_in(provider_dir, SNAPSHOTS_DIR, id);
}

int bases_remove_unused(const char *provider_dir, struct error *err)
{
    cleanup_dir DIR *bases = bases_lock(provider_dir);
    for (struct dirent *base; bases && (base = next_entry(bases));)
        if (!is_held(provider_dir, dirfd(bases), base->d_name) &&
            discard_tree(dirfd(bases), base->d_name) < 0 && errno != ENOENT)
            return error_errno(err, "cannot remove %s/" BASES_DIR "/%s", provider_dir,
                               base->d_name);
    return 0;
}
