#include "providers/drivers/local/template.h"

#include "providers/drivers/local/bases.h"
#include "providers/drivers/local/copy.h"
#include "providers/drivers/local/overlay.h"
#include "providers/drivers/local/process.h"
#include "providers/drivers/local/stamps.h"
#include "providers/drivers/local/view.h"

#include <stdio.h>

/* These are in the workspace's base. The first is made last, and has the text from label_of and
 * then the id of the checkpoints' base. */
#define TEMPLATE_LABEL "template"
#define TEMPLATE_NOTES "notes"

static const struct shared_tree *const workspace = &shared_trees[TREE_WORKSPACE];
static const struct shared_tree *const checkpoints = &shared_trees[TREE_CHECKPOINTS];

/* A volume in the workspace would leave its mount point there. */
bool template_suits(const struct options *options)
{
    if (geteuid() != 0 || !profile_allows_overlays(options) || options_find(options, "from") ||
        *options_text(options, "workspace", "/") != '/')
        return false;
    cleanup_free char *top = trim_slashes(view_workspace(options));
    for_each_option (option, options) {
        cleanup_volume struct volume volume = { 0 };
        if (streq(option->key, "volume") &&
            (volume_parse(option->text, &volume, &(struct error){ 0 }) < 0 ||
             is_within(volume.inside, top)))
            return false;
    }
    return !is_within(INSIDE_HOME, top) && !is_within("/tmp", top);
}

/* A base is not synced, so none is used again after a power cut. */
static char *label_of(const char *key)
{
    return xasprintf("%s%s\n", boot_id(), key);
}

static int copy_note(int from, int to, const char *name)
{
    struct stat st;
    cleanup_buf struct buf bytes = { 0 };
    if (fstatat(from, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(st.st_mode))
        return 0;
    return read_file(from, name, GIB, &bytes) < 0 ? -1
                                                  : swap_file(to, name, buf_span(&bytes), 0600);
}

/* They are small, and a link would fail where the records are on another file system. */
static int copy_notes(int from_dir, const char *from, int to_dir, const char *to)
{
    cleanup_dir DIR *source = open_dir(from_dir, from);
    cleanup_dir DIR *made =
        !source || make_dirs(to_dir, to, 0700) < 0 ? NULL : open_dir(to_dir, to);
    for (struct dirent *entry; made && (errno = 0, entry = next_entry(source));)
        if (copy_note(dirfd(source), dirfd(made), entry->d_name) < 0)
            return -1;
    return made && !errno ? 0 : -1;
}

/* An overlay's top directory has the owner, mode and times of its upper layer. */
static int make_empty_changes(const struct box *box, const struct shared_tree *tree)
{
    struct stat st;
    cleanup_close int top = base_open_tree(box, tree->name);
    cleanup_close int changes = top < 0 ? -1 : overlay_make_changes(box, tree);
    if (changes < 0 || fstat(top, &st) < 0 || fchown(changes, st.st_uid, st.st_gid) < 0)
        return -1;
    return copy_metadata(top, changes, &st);
}

static bool hold_if_labelled(const struct box *box, int bases, const char *id, const char *label)
{
    cleanup_free char *path = xasprintf("%s/" TEMPLATE_LABEL, id);
    cleanup_buf struct buf text = { 0 };
    read_file(bases, path, KIB, &text);
    const char *other_id = after_prefix(buf_string(&text), label);
    if (!other_id)
        return false;
    if (base_join(box, workspace->name, bases, id) == 0 &&
        base_join(box, checkpoints->name, bases, other_id) == 0)
        return true;
    base_release(box, workspace->name);
    return false;
}

static bool find_and_hold(const struct box *box, const char *key)
{
    cleanup_free char *label = label_of(key);
    cleanup_dir DIR *bases = bases_lock(box->provider_dir);
    for (struct dirent *base; bases && (base = next_entry(bases));)
        if (hold_if_labelled(box, dirfd(bases), base->d_name, label))
            return true;
    return false;
}

/* The sandbox gets the user who owns the template's files, as a fork gets its source's. */
int template_use(const struct box *box, const char *key, const char *notes, struct error *err)
{
    struct stat top;
    if (!find_and_hold(box, key))
        return 0;
    cleanup_close int holder = base_open(box, workspace->name);
    if (holder < 0 || fstatat(holder, BASE_TREE, &top, 0) < 0 ||
        mkdirat(box->dir, BOX_FILES, 0700) < 0 || give_to(top.st_uid, box->dir, BOX_FILES) < 0 ||
        make_empty_changes(box, workspace) < 0 || make_empty_changes(box, checkpoints) < 0 ||
        copy_notes(holder, TEMPLATE_NOTES, AT_FDCWD, notes) < 0)
        return error_errno(err, "cannot give %s the shared copy of its project", box->path);
    return 1;
}

/* As in changes.c, a base has no special file, and no path that an overlay could not rename. */
static bool fits_base(int dir, const char *name, size_t path_len)
{
    cleanup_dir DIR *entries = open_dir(dir, name);
    for (struct dirent *entry; entries && (errno = 0, entry = next_entry(entries));) {
        size_t len = path_len + 1 + strlen(entry->d_name);
        if (len > BASE_PATH_MAX ||
            (entry->d_type != DT_REG && entry->d_type != DT_LNK &&
             (entry->d_type != DT_DIR || !fits_base(dirfd(entries), entry->d_name, len))))
            return false;
    }
    return entries && !errno;
}

/* The files keep their inodes and change times, so the stamps in the checkpoint stay true. */
static int move_to_base(const struct box *box, const struct shared_tree *tree)
{
    cleanup_close int holder = base_make(box, tree->name);
    if (holder < 0 || renameat(box->dir, tree->path, holder, BASE_TREE) < 0)
        return -1;
    return make_empty_changes(box, tree);
}

static int publish(const struct box *box, const char *key, const char *notes)
{
    cleanup_close int holder = base_open(box, workspace->name);
    cleanup_free char *other_id = base_id(box, checkpoints->name);
    if (holder < 0 || !other_id || copy_notes(AT_FDCWD, notes, holder, TEMPLATE_NOTES) < 0)
        return -1;
    cleanup_free char *label = label_of(key);
    cleanup_free char *text = xasprintf("%s%s", label, other_id);
    return swap_file(holder, TEMPLATE_LABEL, span_of(text), 0600);
}

int template_make(struct box *box, const char *key, const char *notes, struct error *err)
{
    if (!stamps_are_reliable(box->dir) || !fits_base(box->dir, workspace->path, 0) ||
        !can_mount_overlay(box->dir))
        return 0;
    if (box_halt(box, 0, err) < 0)
        return -1;
    if (move_to_base(box, workspace) < 0 || move_to_base(box, checkpoints) < 0 ||
        publish(box, key, notes) < 0)
        return error_errno(err, "cannot move the project of %s to " BASES_DIR, box->path);
    return box_make_directories(box, err) < 0 ? -1 : box_launch(box, err);
}
