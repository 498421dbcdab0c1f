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
    NOT_SHARED = 1,
    CHANGED_PART = 4, /* once a quarter of a base has changed, copies get a new one */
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

/* One tree of the source. */
struct share_source {
    struct tree_copy *copy;
    const struct shared_tree *tree;
    const char *held;  /* names the source's hold on the base for its copies */
    int from, written; /* as in struct split */
};

static int write_changes(const struct share_source *source, struct split *split, int64_t most_cost)
{
    struct tree_copy *copy = source->copy;
    const struct shared_tree *tree = source->tree;
    cleanup_close int upper = overlay_make_changes(copy->box, tree);
    if (upper < 0 || base_hold(copy->source, source->held, copy->box, tree->name) < 0)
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

static int share_on_last_base(const struct share_source *source)
{
    struct reuse_limits limits;
    cleanup_stamps struct stamps stamps = { 0 };
    cleanup_close int holder = base_open(source->copy->source, source->held);
    cleanup_close int base = openat(holder, BASE_TREE, O_DIRECTORY | O_CLOEXEC);
    cleanup_close int saved = openat(holder, BASE_REUSE, O_RDONLY | O_CLOEXEC);
    if (base < 0 || read(saved, &limits, sizeof limits) != sizeof limits ||
        limits.boot != this_boot() || stamps_load(&stamps, holder) < 0)
        return NOT_SHARED;
    if (stamps_find_changes(&stamps, source->from) < 0)
        return copy_failed(source->copy, source->tree->name);
    struct split split = { source->copy, source->from, base, &stamps, source->written };
    return write_changes(source, &split, limits.most_changes);
}

/* What no base can hold is a change in every copy, so it does not count against this one. */
static int fill_new_base(const struct share_source *source, int holder)
{
    cleanup_stamps struct stamps stamps = { 0 };
    cleanup_close int base = openat(holder, BASE_TREE, O_DIRECTORY | O_CLOEXEC);
    struct split split = { source->copy, source->from, base, &stamps, source->written };
    if (split_fill_base(&split) < 0)
        return -1;
    int64_t shared = split.cost;
    int result = write_changes(source, &split, INT64_MAX);
    if (result != 0)
        return result;
    struct reuse_limits limits = { this_boot(), split.cost + shared / CHANGED_PART };
    if (stamps_save(&stamps, holder) < 0 ||
        swap_file(holder, BASE_REUSE, (struct span){ (char *)&limits, sizeof limits }, 0600) < 0)
        return copy_failed(source->copy, BASES_DIR);
    return 0;
}

static int share_on_new_base(const struct share_source *source)
{
    struct tree_copy *copy = source->copy;
    if (!is_slow_to_copy(source->from, ".") || !stamps_are_reliable(source->written) ||
        !can_mount_overlay(copy->to))
        return NOT_SHARED;
    cleanup_close int holder = base_make(copy->source, source->held);
    if (holder < 0 || mkdirat(holder, BASE_TREE, 0700) < 0)
        return copy_failed(copy, BASES_DIR);
    return fill_new_base(source, holder);
}

/* Whatever the outcome, the source keeps no base that its next copy could not use. */
static int share_on_base(const struct share_source *source)
{
    int result = source->from < 0 ? NOT_SHARED : share_on_last_base(source);
    if (result != NOT_SHARED)
        return result;
    result = source->from < 0 ? NOT_SHARED : share_on_new_base(source);
    if (result != 0)
        base_release(source->copy->source, source->held);
    return result;
}

static int open_tree(const struct tree_copy *copy, const char *path)
{
    return openat(copy->from, IN_FILES(path), O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int share_plain_tree(struct tree_copy *copy, const struct shared_tree *tree)
{
    cleanup_close int from = open_tree(copy, tree->path);
    int result = share_on_base(&(struct share_source){ copy, tree, tree->name, from, from });
    return result == NOT_SHARED ? copy_path(copy, IN_FILES(tree->path)) : result;
}

static bool has_outgrown_base(const struct box *box, const struct shared_tree *tree)
{
    if (!is_slow_to_copy(box->dir, tree->changes))
        return false;
    cleanup_close int base = base_open_tree(box, tree->name);
    int64_t enough = CHANGED_PART * copy_cost_of_tree(box->dir, tree->changes, INT32_MAX);
    return copy_cost_of_tree(base, ".", enough) < enough;
}

static int share_outgrown_overlay(struct tree_copy *copy, const struct shared_tree *tree)
{
    cleanup_close int upper = open_tree(copy, tree->changes);
    cleanup_close int overlay = overlay_open_to_read(copy->source, tree, copy->err);
    if (overlay < 0)
        return -1;
    cleanup_close int from = openat(overlay, ".", O_DIRECTORY | O_CLOEXEC);
    return share_on_base(&(struct share_source){ copy, tree, tree->next, from, upper });
}

/* The copy lies on the same base as its source, unless the source has changed much of that. */
static int share_overlay(struct tree_copy *copy, const struct shared_tree *tree)
{
    cleanup_free char *next = base_id(copy->source, tree->next);
    int result = next || has_outgrown_base(copy->source, tree) ? share_outgrown_overlay(copy, tree)
                                                               : NOT_SHARED;
    if (result != NOT_SHARED)
        return result;
    if (base_hold(copy->source, tree->name, copy->box, tree->name) < 0)
        return copy_failed(copy, BOX_BASES);
    return copy_path(copy, IN_FILES(tree->changes));
}

int share_tree(struct tree_copy *copy, const struct shared_tree *tree)
{
    if (!copy->may_share)
        return copy_path(copy, IN_FILES(tree->path));
    return box_has(copy->source, tree->changes) ? share_overlay(copy, tree)
                                                : share_plain_tree(copy, tree);
}
