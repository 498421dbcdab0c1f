/*
 * A tree that a box shares with others is an overlay of BOX_CHANGES/TREE on a base. It is mounted
 * in the sandbox's namespace alone, so on the host the tree's usual directory is empty. Only root's
 * overlays can rename a directory of the base.
 */
#pragma once

#include "providers/drivers/local/box.h"

enum {
    TREE_WORKSPACE,
    TREE_HOME,
    TREE_CHECKPOINTS,
    TREE_COUNT
};

struct shared_tree {
    const char *name;
    const char *path, *changes; /* in a box */
    const char *next; /* names its hold on a base for its copies, while it lies on another */
};

extern const struct shared_tree shared_trees[TREE_COUNT];

/* A sandbox that may nest containers needs plain trees, since one overlay cannot write to another.
 */
bool profile_allows_overlays(const struct options *options);
/* Tries one in an empty directory, which it leaves empty. */
bool can_mount_overlay(int dir);
/* Makes the tree's empty upper layer, and opens it. */
int overlay_make_changes(const struct box *box, const struct shared_tree *tree);

/* One tree that is an overlay, to be read, and mounted nowhere. Gives its top, or -1. */
int overlay_open_to_read(const struct box *box, const struct shared_tree *tree, struct error *err);

/* These two move the process to a mount namespace of its own, if the box has an overlay. */
int overlays_mount(const struct box *box, struct error *err);
/* For a reader beside the sandbox's own mounts. Gives BOX_FILES with every tree whole, or -1. */
int overlays_mount_to_read(const struct box *box, struct error *err);

/*
 * The last process to leave an overlay waits for the whole disk to be synced. So whoever ends a
 * sandbox holds its mounts meanwhile, and then leaves that wait to a process that nobody awaits.
 */
int overlays_hold(const struct box *box);
void overlays_release(int *mounts);
