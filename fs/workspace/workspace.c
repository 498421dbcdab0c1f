/* A sandbox's views: they are made when first looked at, and dropped when the sandbox goes. */
#include "common/hash.h"
#include "fs/workspace/attrs.h"
#include "fs/workspace/barriers.h"
#include "fs/workspace/calls.h"
#include "fs/workspace/evict.h"
#include "fs/workspace/facts.h"
#include "fs/workspace/git.h"
#include "fs/workspace/kernel.h"
#include "fs/workspace/locks.h"
#include "fs/workspace/replay.h"
#include "fs/workspace/undelivered.h"
#include "providers/link/link.h"
#include "providers/sandbox/part.h"

#define FIRST_READ_WINDOW (2 * MIB)

enum {
    REWATCH_MAX = 4096
};

static struct workspace *workspaces;

struct workspace *workspace_ref(struct workspace *workspace)
{
    workspace->references++;
    return workspace;
}

static void stop_timers(struct workspace *workspace)
{
    worker_stop(&workspace->worker);
    notifier_stop(&workspace->notifier);
    timer_stop(&workspace->deferral);
    timer_stop(&workspace->replay);
}

void workspace_unref(struct workspace *workspace)
{
    if (--workspace->references)
        return;
    stop_timers(workspace);
    buf_free(&workspace->worker.partial);
    words_free(&workspace->chosen_remotes);
    DL_DELETE(workspaces, workspace);
    sandbox_unref(workspace->sandbox);
    free(workspace);
}

struct workspace *workspace_for(struct sandbox *sandbox)
{
    if (sandbox->files)
        return sandbox->files;
    struct workspace *workspace = sandbox->files = NEW(struct workspace);
    workspace->sandbox = sandbox_ref(sandbox);
    workspace->references = 1;
    workspace->needs_watches = true;
    workspace->worker.generation = 1;
    workspace->read_window = FIRST_READ_WINDOW;
    workspace->fastest_read_ms = UINT64_MAX;
    DL_APPEND(workspaces, workspace);
    return workspace;
}

static struct tree *find_tree(const struct workspace *workspace, enum view view,
                              const char *checkpoint)
{
    struct tree *tree;
    LL_FOREACH (workspace->trees, tree)
        if (tree->root && tree->view == view &&
            (view != VIEW_CHECKPOINT || streq(tree->checkpoint, checkpoint)))
            return tree;
    return NULL;
}

static struct tree *add_tree(struct workspace *workspace, enum view view, const char *checkpoint)
{
    struct tree *tree = NEW(struct tree);
    tree->workspace = workspace_ref(workspace);
    tree->view = view;
    tree->checkpoint = view == VIEW_CHECKPOINT ? xstrdup(checkpoint) : NULL;
    /* A file has one number in the workspace and in rootfs/, so cp knows it for the same. */
    cleanup_free char *name =
        xasprintf("%s/%s", workspace->sandbox->path, tree->checkpoint ? tree->checkpoint : "");
    tree->seed = XXH3_64bits(name, strlen(name));
    LL_PREPEND(workspace->trees, tree);

    /* A count of one link tells programs such as find that the number of subdirectories is unknown.
     */
    struct timespec now = time_now();
    struct attr unasked = { UINT64_MAX - view,    .mode = S_IFDIR | 0755, .links = 1,
                            .flags = ATTR_ACCESS, .atime = now,           .mtime = now,
                            .ctime = now };
    tree->root = inode_hold(inode_new(tree, &unasked));
    tree->root->attr.id = 0;
    return tree;
}

struct inode *workspace_top(struct workspace *workspace)
{
    const struct tree *tree = find_tree(workspace, VIEW_WORKSPACE, NULL);
    return (tree ? tree : add_tree(workspace, VIEW_WORKSPACE, NULL))->root;
}

void tree_free(struct tree *tree)
{
    struct workspace *workspace = tree->workspace;
    LL_DELETE(workspace->trees, tree);
    free(tree->checkpoint);
    free(tree);
    workspace_unref(workspace);
}

/* Its inodes stay for as long as the kernel has them, and give ESTALE. */
static void drop_tree(struct tree *tree)
{
    struct inode *root = steal(&tree->root);
    if (!root)
        return;
    invalidate_tree(tree);
    folder_clear(root->folder);
    inode_release(root);
}

static void detach(struct sandbox *sandbox)
{
    struct workspace *workspace = steal(&sandbox->files);
    struct tree *tree, *next;
    if (!workspace)
        return;
    workspace->is_detached = true;
    worker_close(workspace, ERROR(ENODEV, "the sandbox is gone"));
    LL_FOREACH_SAFE (workspace->trees, tree, next)
        drop_tree(tree);
    workspace_unref(workspace);
}

/* A program may be watching any directory that the kernel has, without ever having read it. */
void restore_watches(struct workspace *workspace)
{
    const struct tree *tree = find_tree(workspace, VIEW_WORKSPACE, NULL);
    if (!workspace->needs_watches || !tree)
        return;
    struct inode *inode;
    size_t count = 0;
    workspace->needs_watches = false;
    DL_FOREACH (tree->inodes, inode) {
        bool is_wanted = is_root(inode) || (inode->was_watched && inode->folder && inode->names);
        if (is_wanted && inode->lookups && !inode->attr.watch && count++ < REWATCH_MAX)
            refresh_attr(inode);
    }
}

void workspace_lookup_root(struct sandbox *sandbox, enum view view, const char *checkpoint,
                           struct fuse_entry_param *entry)
{
    struct workspace *workspace = workspace_for(sandbox);
    struct tree *tree = find_tree(workspace, view, checkpoint);
    if (!tree)
        tree = add_tree(workspace, view, checkpoint);
    fill_entry(tree->root, entry);
    tree->root->lookups++;
    if (!sandbox->is_listed)
        detach(sandbox);
    else if (view == VIEW_WORKSPACE && link_is_up(sandbox->link))
        restore_watches(workspace);
}

void workspace_drop_checkpoint(struct sandbox *sandbox, const char *checkpoint)
{
    struct tree *tree =
        sandbox->files ? find_tree(sandbox->files, VIEW_CHECKPOINT, checkpoint) : NULL;
    if (tree)
        drop_tree(tree);
}

/* What is shown of git's files depends on `trust`. */
static void apply_changes(struct sandbox *sandbox, const struct order *order, struct op *op)
{
    struct tree *tree;
    if (!sandbox->files || !options_find(order->changes, "trust")) {
        op_finish(op, NULL);
        return;
    }
    LL_FOREACH (sandbox->files->trees, tree)
        invalidate_tree(tree);
    kernel_wait(sandbox->files, op);
}

static void load(struct sandbox *sandbox, const json_t *record)
{
    load_chosen_remotes(sandbox, record);
    undelivered_load(sandbox, record);
}

const struct sandbox_part cache_part = {
    .options = git_options,
    .apply_changes = apply_changes,
    .load = load,
    .save = save_chosen_remotes,
    .hold_still = workspace_hold_still,
    .verb_ended = workspace_verb_ended,
    .awaits_answer = workspace_awaits_answer,
    .flush = workspace_flush,
    .settle = workspace_settle,
    .close = detach,
};

int workspace_prepare(struct error *err)
{
    return replay_prepare(err);
}

void workspace_negotiate(struct fuse_conn_info *conn)
{
    conn->want |= conn->capable & (FUSE_CAP_ASYNC_READ | FUSE_CAP_ASYNC_DIO | FUSE_CAP_POSIX_LOCKS |
                                   FUSE_CAP_FLOCK_LOCKS | FUSE_CAP_READDIRPLUS);
    /* The kernel is told of each change, so its own guesses from file times would only throw good
     * pages away. */
    conn->want &=
        ~(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_WRITEBACK_CACHE);
    /* The kernel's read-ahead uses background requests, and one stalled sandbox must not use up all
     * that are allowed. */
    conn->max_background = UINT16_MAX;
    conn->congestion_threshold = UINT16_MAX;
}

void workspace_wind_down(void)
{
    struct workspace *workspace;
    stop_lock_waits();
    DL_FOREACH (workspaces, workspace) {
        workspace_ref(workspace)->is_detached = true;
        worker_close(workspace, ERROR(ENOTCONN, "the mount has ended"));
    }
    kernel_wind_down();
}

void workspace_finish(void)
{
    struct workspace *workspace;
    replay_finish();
    workspace_wind_down();
    DL_FOREACH (workspaces, workspace)
        stop_timers(workspace);
    cache_stop();
}

json_t *workspace_stats(void)
{
    const struct cache_stats *stats = &cache_stats;
    return json_pack("{sI sI sI sI sI sI sI sI}", "hits", (json_int_t)stats->hits, "misses",
                     (json_int_t)stats->misses, "bytes", (json_int_t)cache_bytes(), "limit",
                     (json_int_t)the_mount.options.cache_bytes, "inodes", (json_int_t)stats->inodes,
                     "prefetched", (json_int_t)stats->prefetched, "invalidations",
                     (json_int_t)stats->invalidations, "replayed", (json_int_t)stats->replayed);
}
