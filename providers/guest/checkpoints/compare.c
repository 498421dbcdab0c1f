#include "providers/guest/checkpoints/compare.h"

#include "providers/guest/checkpoints/foreign.h"
#include "providers/guest/checkpoints/verified.h"
#include "providers/guest/checkpoints/xattrs.h"

int walk_pairs(const struct folder *folder, struct span listing, pair_fn *visit, void *context,
               struct error *err)
{
    cleanup_scan struct scan scan = { 0 };
    struct record saved;
    if (scan_first(&scan, folder, err) < 0)
        return -1;
    const enum folder_kind kind = classify_folder(&scan);
    for (bool has_saved = listing_next(&listing, &saved); scan.name || has_saved;) {
        int order = !has_saved ? -1 : !scan.name ? 1 : strcmp(scan.name, saved.item.name);
        struct pair pair = {
            .folder = folder,
            .name = order > 0 ? saved.item.name : scan.name,
            .live = order <= 0 ? &scan.st : NULL,
            .saved = order >= 0 ? &saved : NULL,
        };
        bool is_skipped = is_foreign(folder, kind, pair.name);
        if ((!is_skipped && visit(context, &pair, err) < 0) ||
            (pair.live && scan_next(&scan, err) < 0))
            return -1;
        if (pair.saved)
            has_saved = listing_next(&listing, &saved);
    }
    return 0;
}

int open_file_matches(const struct store *store, const struct pair *pair, int fd, struct error *err)
{
    const struct record *saved = pair->saved;
    if (!record_resembles(saved, pair->live))
        return 0;
    cleanup_buf struct buf xattrs = { 0 };
    if (xattrs_read(fd, &xattrs) < 0)
        return pair_error(pair, "read the attributes of", err);
    if (xattrs.len != saved->xattrs.len ||
        memcmp(buf_span(&xattrs).data, saved->xattrs.data, xattrs.len) != 0)
        return 0;
    if (!S_ISREG(saved->item.mode))
        return 1;

    struct contents copy;
    if (open_object(store, saved, &copy, err) < 0)
        return -1;
    int equal = contents_equal(contents_of(fd, pair->live), copy);
    close_at(&copy.fd);
    return equal < 0 ? pair_error(pair, "read", err) : equal;
}

static int regular_file_matches(const struct store *store, const struct pair *pair,
                                struct error *err)
{
    if (pair->saved->stamp == stamp_of(pair->live) || is_verified(store, pair->saved, pair->live))
        return 1;
    struct stat st;
    cleanup_close int fd = folder_open_file(pair->folder, pair->name, ACCESS_READ, &st);
    if (fd < 0)
        return errno == ENOENT ? 0 : pair_error(pair, "read", err);
    bool will_hold = stamp_will_hold(fd, &st);
    struct pair opened = { pair->folder, pair->name, &st, pair->saved };
    int matches = open_file_matches(store, &opened, fd, err);
    if (matches == 1 && will_hold)
        note_verified(store, pair->saved, &st);
    return matches;
}

int pair_matches(const struct store *store, const struct pair *pair, struct error *err)
{
    if (!pair->live || !pair->saved || !record_resembles(pair->saved, pair->live))
        return 0;
    if (S_ISREG(pair->live->st_mode))
        return regular_file_matches(store, pair, err);
    cleanup_spare struct buf room = spare_take();
    struct item live = item_of(pair->name, pair->live);
    if (item_read_target(&live, pair->folder, &room) < 0)
        return errno == ENOENT ? 0 : pair_error(pair, "read", err);
    return streq(live.target, pair->saved->item.target);
}
