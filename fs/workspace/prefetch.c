/*
 * A program that misses the cache twice in a row is taken to be walking the tree, and what lies
 * ahead of it is fetched: in the order of the listings, in a window that grows while it is used.
 */
#include "fs/workspace/prefetch.h"

#include "fs/workspace/calls.h"
#include "fs/workspace/evict.h"
#include "fs/workspace/facts.h"
#include "fs/workspace/lookup.h"

enum {
    SCAN_MS = 2000, /* a pause this long ends a scan */
    FIRST_WINDOW = 16,
    LAST_WINDOW = 1024,
    GROWTH = 4,
    /* Past this many prefetched entries, each one that is used allows GROWTH more. */
    FREE_GUESSES = 512,
    FOLDER_COST = 4, /* in files */
};

struct prefetch_walk {
    struct tree_fetch *scan;
    bool wants_files, stays_in_folder;
    size_t wanted, steps, bytes;
    bool has_window_start;
    struct call *call; /* a fetch that is being put together */
};

static void end_fetch(struct prefetch_walk *walk)
{
    if (walk->call)
        call_send(steal(&walk->call));
}

/* Marks the first inode of the window. When that is used, the next window is fetched. */
static void count_guess(struct prefetch_walk *walk, struct inode *inode, size_t cost)
{
    walk->wanted -= MIN(walk->wanted, cost);
    if (walk->wants_files == !inode->folder) {
        inode->is_prefetched = true;
        inode->starts_window = !walk->has_window_start;
        walk->has_window_start = true;
        walk->scan->fetched++;
    }
}

static void prefetch_file(struct prefetch_walk *walk, struct dentry *entry)
{
    static const struct call_kind fetch_call = { FILE_FETCH };
    struct inode *inode = entry->inode;
    if (!S_ISREG(inode->attr.mode) || inode->content || inode->fetch || inode->files ||
        !inode->is_tracked || !(inode->attr.flags & R_OK) || inode->attr.size > FILE_SMALL)
        return;
    if (inode->attr.size > walk->bytes) {
        walk->wanted = 0;
        return;
    }
    if (!walk->call)
        walk->call = call_begin(&fetch_call, NULL, entry->parent);
    put_string(walk->call->args, entry->name);
    buf_add(&walk->call->batch, &inode, sizeof(void *));
    inode_hold(inode)->fetch = walk->call;
    walk->bytes -= inode->attr.size;
    count_guess(walk, inode, 1);
}

static void prefetch_entries(struct prefetch_walk *walk, struct dentry *entry);

static void prefetch_folder(struct prefetch_walk *walk, struct inode *dir)
{
    if (!dir->is_tracked || walk->stays_in_folder)
        return;
    end_fetch(walk);
    /* A directory that has had a miss and is still not listed is too large to be listed on a guess.
     */
    if (!listing_is_fresh(dir) && !dir->fetch && !dir->folder->misses) {
        dir->folder->misses++;
        list_ahead(dir);
        count_guess(walk, dir, FOLDER_COST);
    }
    prefetch_entries(walk, dir->folder->entries);
}

static void prefetch_entries(struct prefetch_walk *walk, struct dentry *entry)
{
    for (; entry && walk->wanted && walk->steps; entry = entry->hh.next) {
        walk->steps--;
        if (entry->inode && entry->inode->folder)
            prefetch_folder(walk, entry->inode);
        else if (entry->inode && walk->wants_files)
            prefetch_file(walk, entry);
    }
    end_fetch(walk);
}

static void look_ahead(struct tree_fetch *scan, struct inode *from, bool wants_files)
{
    size_t allowance = FREE_GUESSES + GROWTH * scan->used;
    struct prefetch_walk walk = {
        .scan = scan,
        .wants_files = wants_files,
        .stays_in_folder = scan->window == FIRST_WINDOW,
        .wanted = MIN(scan->window, allowance - MIN(allowance, scan->fetched)),
        .steps = 16 * scan->window,
        .bytes = MIN(scan->window * 16 * KIB, workspace_of(from)->read_window),
    };
    walk.bytes = MIN(walk.bytes, the_mount.options.cache_bytes / 8);
    walk.wanted = MIN(walk.wanted, the_mount.options.cache_bytes / (32 * KIB));
    while (from->names) {
        prefetch_entries(&walk, from->names->hh.next);
        from = from->names->parent;
        if (walk.stays_in_folder)
            break;
    }
    /* Some programs do not follow the order of the listings, so the rest of the window starts again
     * from the top. */
    if (from->folder)
        prefetch_entries(&walk, from->folder->entries);
}

static void follow_scan(struct tree_fetch *scan, struct inode *inode, bool is_miss,
                        bool wants_files)
{
    bool goes_on = is_miss || inode->starts_window;
    scan->used += inode->is_prefetched;
    inode->is_prefetched = inode->starts_window = false;
    if (!goes_on || !inode->is_tracked)
        return;
    if (is_recent(scan->active_at, SCAN_MS))
        scan->window = MIN(GROWTH * scan->window, LAST_WINDOW);
    else
        *scan = (struct tree_fetch){ .window = FIRST_WINDOW };
    scan->active_at = stamp();
    look_ahead(scan, inode, wants_files);
}

void prefetch_folders(struct inode *dir, bool is_miss)
{
    follow_scan(&workspace_of(dir)->folder_scan, dir, is_miss, false);
}

void prefetch_files(struct inode *inode, bool is_miss)
{
    follow_scan(&workspace_of(inode)->file_scan, inode, is_miss, true);
}
