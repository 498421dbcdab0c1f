/* Directories of the tree. Each open takes a snapshot, so a reader never sees half a change. */
#include "common/hash.h"
#include "fs/tree.h"
#include "fs/walks.h"

#include <utlist.h>

struct listing {
    struct buf items; /* for each, a mode and a name; a directory offset is a byte offset here */
    uint64_t walk;
    struct listing *prev, *next;
};

static struct listing *open_listings;

/* A path keeps its number. The high bits keep these apart from the workspace's. */
uint64_t child_ino(uint64_t parent, const char *name)
{
    return XXH3_64bits_withSeed(name, strlen(name), parent) >> 2 | UINT64_C(1) << 62;
}

void listing_add(struct listing *listing, const char *name, mode_t mode)
{
    put_u32(&listing->items, mode);
    put_string(&listing->items, name);
}

static void listing_free(struct listing *listing)
{
    walk_close_dir(listing->walk);
    DL_DELETE(open_listings, listing);
    buf_free(&listing->items);
    free(listing);
}

static bool is_there(const struct entry *row, const struct place *parent)
{
    if (row->is_listed && !row->is_listed(parent))
        return false;
    struct place place = *parent;
    place.name = parent->name ? xstrdup(parent->name) : NULL;
    bool is_bound = !row->bind || row->bind(&place);
    free(place.name);
    return is_bound;
}

/* If `prepare` failed, what is on record is listed; `error` and `providers` say why. */
static void resume_opendir(struct parked *parked, const struct error *err)
{
    const struct tree_node *node = parked->node;
    const struct entry *dir = node->key.entry;
    struct listing *listing = NEW(struct listing);
    DL_APPEND(open_listings, listing);
    listing->walk = walk_open_dir(parked->io.req, node->place.sandbox, true);
    if (dir->changing && dir->changing->remove)
        walk_note(parked->io.req, node->place.sandbox, WALK_ENTERS);
    listing_add(listing, ".", S_IFDIR);
    listing_add(listing, "..", S_IFDIR);
    if (dir->changing)
        dir->changing->list(&node->place, listing);
    for (const struct entry *row = dir->children; row && row->name; row++)
        if (!(row->traits & UNLISTED) && is_there(row, &node->place))
            listing_add(listing, row->name, row->mode);
    if (fuse_reply_open(parked->io.req, &(struct fuse_file_info){ .fh = (uintptr_t)listing }) != 0)
        listing_free(listing);
}

void tree_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi)
{
    if (is_allowed(req, tree_node_of(id)->key.entry))
        park_to_prepare(req, tree_node_of(id), fi->flags, resume_opendir);
    else
        fuse_reply_err(req, EACCES);
}

static struct listing *listing_of(const struct fuse_file_info *fi)
{
    return (struct listing *)(uintptr_t)fi->fh; /* NOLINT(performance-no-int-to-ptr) */
}

/* The "plus" form names no node, so that the kernel looks each up when it needs to. */
static void read_listing(fuse_req_t req, fuse_ino_t id, size_t size, off_t at,
                         const struct listing *listing, bool is_plus)
{
    struct span items = buf_span(&listing->items);
    struct reader in = { .rest = span_after(items, MIN((size_t)at, items.len)) };
    uint64_t ino = tree_node_of(id)->key.ino;
    cleanup_free char *out = xcalloc(size, 1);
    size_t used = 0;
    if (tree_node_of(id)->is_sandbox)
        walk_note(req, tree_node_of(id)->place.sandbox, WALK_LISTS_SANDBOX);
    while (in.rest.len) {
        struct fuse_entry_param item = { .attr.st_mode = get_u32(&in) };
        const char *name = get_string(&in);
        off_t next = in.rest.data - items.data;
        if (in.bad)
            break;
        item.attr.st_ino = streq(name, ".") ? ino : child_ino(ino, name);
        size_t len = is_plus
                         ? fuse_add_direntry_plus(req, out + used, size - used, name, &item, next)
                         : fuse_add_direntry(req, out + used, size - used, name, &item.attr, next);
        if (len > size - used)
            break;
        used += len;
    }
    fuse_reply_buf(req, out, used);
}

void tree_readdir(fuse_req_t req, fuse_ino_t id, size_t size, off_t at, struct fuse_file_info *fi)
{
    read_listing(req, id, size, at, listing_of(fi), false);
}

void tree_readdirplus(fuse_req_t req, fuse_ino_t id, size_t size, off_t at,
                      struct fuse_file_info *fi)
{
    read_listing(req, id, size, at, listing_of(fi), true);
}

void tree_releasedir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi)
{
    listing_free(listing_of(fi));
    fuse_reply_err(req, 0);
}
