#include "providers/drivers/local/share.h"

#include "common/hash.h"
#include "providers/drivers/local/bases.h"
#include "providers/drivers/local/changes.h"
#include "providers/drivers/local/large.h"
#include "providers/drivers/local/process.h"

/* A base is whole once it has this file. */
#define BASE_REUSE "reuse"

struct reuse_limits {
    uint64_t boot;        /* a base is not synced, so none is used again after a power cut */
    int64_t most_changes; /* past this cost, a new base is cheaper */
};

enum {
    NOT_SHARED = 1
};

static uint64_t this_boot(void)
{
    return XXH3_64bits(boot_id(), strlen(boot_id()));
}

int share_begin(struct tree_copy *copy)
{
    copy->may_share =
        copy->is_by_root && profile_allows_overlays(copy->box->options ?: copy->source->options);
    if (copy->may_share || !box_has(copy->source, BOX_CHANGES))
        return 0;
    close(copy->from);
    copy->from = overlays_mount_to_read(copy->source, copy->err);
    return copy->from < 0 ? -1 : 0;
}

static int write_changes(struct split *split, const struct shared_tree *tree, int64_t most_cost)
{
    struct tree_copy *copy = split->copy;
    cleanup_close int upper = overlay_make_changes(copy->box, tree);
    if (upper < 0 || base_hold(copy->source, copy->box, tree->name) < 0)
        return copy_failed(copy, tree->changes);
    copy->has_met_whiteout = false;
    int result = split_write_changes(split, upper, most_cost);
    if (result < 0 || (result == 0 && !copy->has_met_whiteout))
        return result;
    base_release(copy->box, tree->name);
    return remove_tree(copy->box->dir, tree->changes) < 0 || copy_forget_links(copy) < 0
               ? copy_failed(copy, tree->changes)
               : NOT_SHARED;
}

static int share_on_last_base(struct tree_copy *copy, const struct shared_tree *tree, int from)
{
    struct reuse_limits limits;
    cleanup_stamps struct stamps stamps = { 0 };
    cleanup_close int holder = base_open(copy->source, tree->name);
    cleanup_close int base = openat(holder, BASE_TREE, O_DIRECTORY | O_CLOEXEC);
    cleanup_close int saved = openat(holder, BASE_REUSE, O_RDONLY | O_CLOEXEC);
    if (base < 0 || read(saved, &limits, sizeof limits) != sizeof limits ||
        limits.boot != this_boot() || stamps_load(&stamps, holder) < 0)
        return NOT_SHARED;
    if (stamps_find_changes(&stamps, from) < 0)
        return copy_failed(copy, tree->name);
    return write_changes(&(struct split){ copy, from, base, &stamps }, tree, limits.most_changes);
}

/* What no base can hold is a change in every copy, so it does not count against this one. */
static int fill_new_base(struct split *split, const struct shared_tree *tree, int holder)
{
    if (split_fill_base(split) < 0)
        return -1;
    int64_t shared = split->cost;
    int result = write_changes(split, tree, INT64_MAX);
    if (result != 0)
        return result;
    struct reuse_limits limits = { this_boot(), split->cost + shared / 4 };
    if (stamps_save(split->stamps, holder) < 0 ||
        swap_file(holder, BASE_REUSE, (struct span){ (char *)&limits, sizeof limits }, 0600) < 0)
        return copy_failed(split->copy, BASES_DIR);
    return 0;
}

static int share_on_new_base(struct tree_copy *copy, const struct shared_tree *tree, int from)
{
    if (!is_slow_to_copy(from, ".") || !stamps_are_reliable(from) || !can_mount_overlay(copy->to))
        return NOT_SHARED;
    cleanup_close int holder = base_make(copy->source, tree->name);
    if (holder < 0 || mkdirat(holder, BASE_TREE, 0700) < 0)
        return copy_failed(copy, BASES_DIR);
    cleanup_close int base = openat(holder, BASE_TREE, O_DIRECTORY | O_CLOEXEC);
    cleanup_stamps struct stamps stamps = { 0 };
    return fill_new_base(&(struct split){ copy, from, base, &stamps }, tree, holder);
}

/* Whatever the outcome, the source keeps no base that its next copy could not use. */
static int share_plain_tree(struct tree_copy *copy, const struct shared_tree *tree)
{
    cleanup_close int from =
        openat(copy->from, IN_FILES(tree->path), O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int result = from < 0 ? NOT_SHARED : share_on_last_base(copy, tree, from);
    if (result != NOT_SHARED)
        return result;
    result = from < 0 ? NOT_SHARED : share_on_new_base(copy, tree, from);
    if (result != 0)
        base_release(copy->source, tree->name);
    return result;
}

int share_tree(struct tree_copy *copy, const struct shared_tree *tree)
{
    if (copy->may_share && box_has(copy->source, tree->changes))
        return base_hold(copy->source, copy->box, tree->name) < 0
                   ? copy_failed(copy, BOX_BASES)
                   : copy_path(copy, IN_FILES(tree->changes));
    int result = copy->may_share ? share_plain_tree(copy, tree) : NOT_SHARED;
    return result == NOT_SHARED ? copy_path(copy, IN_FILES(tree->path)) : result;
}
