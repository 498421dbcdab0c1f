/*
 * A program that misses the cache twice in a row is taken to be walking the tree, and what lies
 * ahead of it is fetched: in the order of the listings, in a window that grows while it is used.
 */
#include "fs/workspace/ops.h"

enum {
    SCAN_MS = 2000, /* a pause this long ends a scan */
    FIRST_WINDOW = 16,
    LAST_WINDOW = 1024,
    GROWTH = 4,
    FREE_GUESSES = 512, /* past these, each one that was used pays for GROWTH more */
    FOLDER_COST = 4,    /* in files */
};

struct prefetch_walk {
    struct dir_fetch *scan;
    bool wants_files, stays_in_folder;
    size_t wanted, steps, bytes;
    bool has_leader;
    struct call *call; /* a fetch that is being put together */
};

static void end_fetch(struct prefetch_walk *survey)
{
    if (survey->call)
        call_send(steal(&survey->call));
}

/* When the first of a window is used, the next window is asked for. */
static void count_guess(struct prefetch_walk *survey, struct inode *inode, size_t cost)
{
    survey->wanted -= MIN(survey->wanted, cost);
    if (survey->wants_files == !inode->folder) {
        inode->is_prefetched = true;
        inode->leads_scan = !survey->has_leader;
        survey->has_leader = true;
        survey->scan->fetched++;
    }
}

static void survey_file(struct prefetch_walk *survey, struct dentry *entry)
{
    static const struct call_kind fetch_call = { FILE_FETCH };
    struct inode *inode = entry->inode;
    if (!S_ISREG(inode->attr.mode) || inode->content || inode->fetch || inode->files ||
        !inode->is_trusted || !(inode->attr.flags & R_OK) || inode->attr.size > FILE_SMALL)
        return;
    if (inode->attr.size > survey->bytes) {
        survey->wanted = 0;
        return;
    }
    if (!survey->call)
        survey->call = call_begin(&fetch_call, NULL, entry->parent);
    put_string(survey->call->args, entry->name);
    buf_add(&survey->call->batch, &inode, sizeof(void *));
    inode_hold(inode)->fetch = survey->call;
    survey->bytes -= inode->attr.size;
    count_guess(survey, inode, 1);
}

static void survey_entries(struct prefetch_walk *survey, struct dentry *entry);

static void survey_folder(struct prefetch_walk *survey, struct inode *dir)
{
    if (!dir->is_trusted || survey->stays_in_folder)
        return;
    end_fetch(survey);
    /* One that has missed already is too large to be listed on a guess. */
    if (!listing_is_fresh(dir) && !dir->fetch && !dir->folder->misses) {
        dir->folder->misses++;
        list_ahead(dir);
        count_guess(survey, dir, FOLDER_COST);
    }
    survey_entries(survey, dir->folder->entries);
}

static void survey_entries(struct prefetch_walk *survey, struct dentry *entry)
{
    for (; entry && survey->wanted && survey->steps; entry = entry->hh.next) {
        survey->steps--;
        if (entry->inode && entry->inode->folder)
            survey_folder(survey, entry->inode);
        else if (entry->inode && survey->wants_files)
            survey_file(survey, entry);
    }
    end_fetch(survey);
}

static void look_ahead(struct dir_fetch *scan, struct inode *from, bool wants_files)
{
    size_t allowance = FREE_GUESSES + GROWTH * scan->used;
    struct prefetch_walk survey = {
        .scan = scan,
        .wants_files = wants_files,
        .stays_in_folder = scan->window == FIRST_WINDOW,
        .wanted = MIN(scan->window, allowance - MIN(allowance, scan->fetched)),
        .steps = 16 * scan->window,
        .bytes = MIN(scan->window * 16 * KIB, workspace_of(from)->read_window),
    };
    survey.bytes = MIN(survey.bytes, the_mount.options.cache_bytes / 8);
    survey.wanted = MIN(survey.wanted, the_mount.options.cache_bytes / (32 * KIB));
    while (from->names) {
        survey_entries(&survey, from->names->hh.next);
        from = from->names->parent;
        if (survey.stays_in_folder)
            break;
    }
    /* Not every program goes in the order of the listings. */
    if (from->folder)
        survey_entries(&survey, from->folder->entries);
}

static void follow_scan(struct dir_fetch *scan, struct inode *inode, bool is_miss, bool wants_files)
{
    bool goes_on = is_miss || inode->leads_scan;
    scan->used += inode->is_prefetched;
    inode->is_prefetched = inode->leads_scan = false;
    if (!goes_on || !inode->is_trusted)
        return;
    if (is_recent(scan->active_at, SCAN_MS))
        scan->window = MIN(GROWTH * scan->window, LAST_WINDOW);
    else
        *scan = (struct dir_fetch){ .window = FIRST_WINDOW };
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
