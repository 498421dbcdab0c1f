#include "providers/drivers/local/overlay.h"

#include "common/protocol.h"
#include "providers/drivers/local/bases.h"
#include "providers/drivers/local/copy.h"
#include "providers/drivers/local/jail.h"
#include "providers/drivers/local/process.h"
#include "providers/drivers/local/view.h"

#include <linux/mount.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

/* The kernel keeps renames in attributes of this class, and a careless copy drops them all. */
#define CHANGES_MARK "trusted.sbxfs.changes"

const struct shared_tree shared_trees[TREE_COUNT] = {
    [TREE_WORKSPACE] = { "workspace", BOX_WORKSPACE, BOX_CHANGES "/workspace", "workspace.next" },
    [TREE_HOME] = { "home", BOX_HOME, BOX_CHANGES "/home", "home.next" },
    [TREE_CHECKPOINTS] = { "checkpoints", BOX_GUEST "/" GUEST_CHECKPOINTS,
                           BOX_CHANGES "/checkpoints", "checkpoints.next" },
};

struct layers {
    int base, changes;
    int work; /* -1 for an overlay that is only read */
    bool is_trial;
};

static int set_option(int setup, const char *key, const char *text)
{
    return (int)syscall(SYS_fsconfig, setup, text ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key,
                        text, 0);
}

/* Layers are named by descriptor, so that no path needs quoting or shows in the sandbox. */
static int set_layers(int setup, const struct layers *layers)
{
    cleanup_free char *base = xasprintf("/proc/self/fd/%d", layers->base);
    cleanup_free char *changes = xasprintf("/proc/self/fd/%d", layers->changes);
    cleanup_free char *work = xasprintf("/proc/self/fd/%d", layers->work);
    cleanup_free char *both = xasprintf("%s:%s", changes, base);
    if (layers->work < 0)
        return set_option(setup, "lowerdir", both);
    if (set_option(setup, "lowerdir", base) < 0 || set_option(setup, "upperdir", changes) < 0)
        return -1;
    return set_option(setup, "workdir", work);
}

/*
 * With metacopy, a rename, link or chmod of a file does not copy and sync its contents. An index
 * would tie the changes to the inode numbers of the base, which a copy of the state directory
 * lacks.
 */
static int open_overlay(const struct layers *layers)
{
    cleanup_close int setup = (int)syscall(SYS_fsopen, "overlay", FSOPEN_CLOEXEC);
    if (setup < 0 || set_layers(setup, layers) < 0 || set_option(setup, "redirect_dir", "on") < 0 ||
        set_option(setup, "metacopy", "on") < 0 || set_option(setup, "index", "off") < 0 ||
        (layers->is_trial && set_option(setup, "volatile", NULL) < 0) ||
        syscall(SYS_fsconfig, setup, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return (int)syscall(SYS_fsmount, setup, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
}

static int make_and_open(int dir, const char *path)
{
    if (make_dirs(dir, path, 0700) < 0)
        return -1;
    return openat(dir, path, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int make_changes(int dir, const char *path)
{
    cleanup_close int changes = make_and_open(dir, path);
    return changes < 0 || fsetxattr(changes, CHANGES_MARK, "", 0, 0) < 0 ? -1 : steal_fd(&changes);
}

int overlay_make_changes(const struct box *box, const struct shared_tree *tree)
{
    return make_changes(box->dir, tree->changes);
}

bool profile_allows_overlays(const struct options *options)
{
    return filter_parts(options) & FILTER_STANDARD;
}

bool can_mount_overlay(int dir)
{
    cleanup_close int base = make_and_open(dir, "trial/base");
    cleanup_close int changes = make_changes(dir, "trial/changes");
    cleanup_close int work = make_and_open(dir, "trial/work");
    int overlay = work < 0 ? -1 : open_overlay(&(struct layers){ base, changes, work, true });
    bool works = overlay >= 0;
    close_at(&overlay);
    return remove_tree(dir, "trial") == 0 && works;
}

static void layers_close(struct layers *layers)
{
    close_at(&layers->base);
    close_at(&layers->changes);
    close_at(&layers->work);
}

#define cleanup_layers __attribute__((cleanup(layers_close)))
#define NO_LAYERS ((struct layers){ -1, -1, -1 })

static int layers_open(struct layers *layers, const struct box *box, const struct shared_tree *tree,
                       struct error *err)
{
    layers->changes = openat(box->dir, tree->changes, O_DIRECTORY | O_CLOEXEC);
    if (layers->changes < 0)
        return error_errno(err, "cannot open %s/%s", box->path, tree->changes);
    if (fgetxattr(layers->changes, CHANGES_MARK, NULL, 0) < 0)
        return error_set(err, EREMOTEIO,
                         "%s/%s has lost its extended attributes: copy the state directory again, "
                         "as root, with cp -a or rsync -aHX",
                         box->path, tree->changes);
    layers->base = base_open_tree(box, tree->name);
    return layers->base < 0 ? error_errno(err, "cannot open the base of its %s", tree->name) : 0;
}

int overlay_open_to_read(const struct box *box, const struct shared_tree *tree, struct error *err)
{
    cleanup_layers struct layers layers = NO_LAYERS;
    if (layers_open(&layers, box, tree, err) < 0)
        return -1;
    int overlay = open_overlay(&layers);
    return overlay < 0 ? error_errno(err, "cannot mount the overlay of its %s", tree->name)
                       : overlay;
}

static int mount_tree(const struct box *box, const struct shared_tree *tree, bool writes,
                      struct error *err)
{
    struct stat top;
    cleanup_layers struct layers layers = NO_LAYERS;
    if (fstatat(box->dir, tree->changes, &top, 0) < 0)
        return errno == ENOENT ? 0
                               : error_errno(err, "cannot open %s/%s", box->path, tree->changes);
    if (layers_open(&layers, box, tree, err) < 0)
        return -1;

    cleanup_free char *work_path = xasprintf(BOX_CHANGES_WORK "/%s", tree->name);
    layers.work = writes ? make_and_open(box->dir, work_path) : -1;
    cleanup_close int place = make_and_open(box->dir, tree->path);
    /* As in box_make_directories, it must not be able to shut itself out. */
    if (place < 0 ||
        (writes && (layers.work < 0 || fchmod(layers.changes, top.st_mode | S_IRWXU) < 0)))
        return error_errno(err, "cannot prepare %s/%s", box->path, tree->path);
    cleanup_close int overlay = open_overlay(&layers);
    if (overlay < 0 || syscall(SYS_move_mount, overlay, "", place, "",
                               MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return error_errno(err, "cannot mount the overlay of its %s", tree->name);
    /* With no room for its work directory, the kernel mounts it read-only and reports success. */
    struct statvfs mounted;
    if (writes && fstatvfs(overlay, &mounted) == 0 && (mounted.f_flag & ST_RDONLY))
        return error_set(err, ENOSPC, "its %s would be read-only: make room on the disk of %s",
                         tree->name, box->path);
    return 0;
}

/* A descriptor belongs to the namespace in which it was opened, so the box is opened again. */
static int mount_trees(const struct box *box, bool writes, struct error *err)
{
    struct box here = *box;
    if (box_open(&here, err) < 0)
        return -1;
    cleanup_close int dir = here.dir;
    for_each_row (tree, shared_trees)
        if (mount_tree(&here, tree, writes, err) < 0)
            return -1;
    int files = openat(dir, BOX_FILES, O_DIRECTORY | O_CLOEXEC);
    return files < 0 ? error_errno(err, "cannot open %s/" BOX_FILES, box->path) : files;
}

/* An overlay writes as whoever mounted it, and root may use the blocks that a disk keeps back. */
static int become_mounter(const struct box *box, void *context, struct error *err)
{
    if (act_as_owner(openat(box->dir, BOX_FILES, O_PATH | O_CLOEXEC)) < 0)
        return error_errno(err, "cannot act as the owner of %s/" BOX_FILES, box->path);
    if (mount_trees(box, true, err) < 0)
        return -1;
    _exit(0);
}

int overlays_mount(const struct box *box, struct error *err)
{
    if (!box_has(box, BOX_CHANGES))
        return 0;
    return enter_own_mounts(err) < 0 ? -1 : run_to_end(box, become_mounter, NULL, err);
}

int overlays_mount_to_read(const struct box *box, struct error *err)
{
    return enter_own_mounts(err) < 0 ? -1 : mount_trees(box, false, err);
}

int overlays_hold(const struct box *box)
{
    struct host_process supervisor;
    if (!box_has(box, BOX_CHANGES) || process_load(box, BOX_SUPERVISOR, &supervisor) < 0)
        return -1;
    cleanup_free char *path = xasprintf("/proc/%d/ns/mnt", supervisor.pid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

void overlays_release(int *mounts)
{
    int ends[2];
    if (*mounts < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return;
    if (_Fork() == 0) {
        close_others((const int[]){ *mounts, ends[0] }, 2);
        _exit(read(ends[0], &(char){ 0 }, 1) != 0); /* until its parent has let go */
    }
    close_at(mounts);
    close(ends[0]);
    close(ends[1]);
}
