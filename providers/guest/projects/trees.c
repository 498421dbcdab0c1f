#include "providers/guest/projects/trees.h"

#include "common/projects.h"

#define DATA_MAX (256 * KIB)

static bool means_no_folder(int code)
{
    return code == ENOENT || code == ENOTDIR || code == ELOOP;
}

int at_path(const struct folder *top, const char *path, at_path_fn *visit, void *context,
            struct error *err)
{
    const char *slash = strchr(path, '/');
    if (!slash || top->fd < 0)
        return visit(context, top, path, err);
    cleanup_free char *name = xstrndup(path, (size_t)(slash - path));
    cleanup_folder struct folder below = folder_at(top, name);
    if (folder_open(&below, ACCESS_READ, err) < 0 && !means_no_folder(err->code))
        return -1;
    return at_path(&below, slash + 1, visit, context, err);
}

struct bounded_read {
    size_t limit;
    struct buf *out;
};

static int read_here(void *context, const struct folder *parent, const char *name,
                     struct error *err)
{
    const struct bounded_read *read = context;
    struct stat st;
    if (parent->fd < 0)
        return 0;
    cleanup_close int fd = folder_open_file(parent, name, ACCESS_READ, &st);
    if (fd < 0 ? errno != ENOENT && errno != ENXIO : read_all(fd, read->limit, read->out) < 0)
        return folder_error(parent, name, "read", err);
    return 0;
}

int read_live_file(const struct folder *top, const char *path, size_t limit, struct buf *out,
                   struct error *err)
{
    return at_path(top, path, read_here, &(struct bounded_read){ limit, out }, err);
}

bool listing_find(struct span listing, const char *name, struct record *record)
{
    while (listing_next(&listing, record))
        if (streq(record->item.name, name))
            return true;
    return false;
}

int read_saved_file(const struct store *store, struct span listing, const char *path, size_t limit,
                    struct buf *out, struct error *err)
{
    const char *end = strchrnul(path, '/');
    cleanup_free char *name = xstrndup(path, (size_t)(end - path));
    struct record record;
    if (!listing_find(listing, name, &record))
        return 0;
    if (*end) {
        cleanup_buf struct buf below = { 0 };
        if (load_listing(store, &record, &below, err) < 0)
            return -1;
        return read_saved_file(store, buf_span(&below), end + 1, limit, out, err);
    }
    struct contents contents;
    if (!S_ISREG(record.item.mode))
        return 0;
    if (open_object(store, &record, &contents, err) < 0)
        return -1;
    cleanup_close int fd = contents.fd;
    return read_all(fd, limit, out) < 0 ? error_errno(err, "cannot read the saved %s", name) : 0;
}

int send_file_data(struct wire *wire, int fd, uint64_t size, const char *name, struct error *err)
{
    for (uint64_t at = 0; at < size;) {
        size_t len = MIN(DATA_MAX, size - at);
        char *room = buf_room(&wire->out, MESSAGE_HEADER + len) + MESSAGE_HEADER;
        ssize_t got = pread(fd, room, len, (off_t)at);
        if (got <= 0)
            return got < 0 ? error_errno(err, "cannot read %s", name) : 0;
        size_t mark = message_begin(&wire->out, PROJECT_DATA);
        wire->out.len += (size_t)got;
        message_end(&wire->out, mark);
        at += (uint64_t)got;
        if (wire_pace(wire, err) < 0)
            return -1;
    }
    return 0;
}
