#include "providers/projects/send.h"

#include "common/projects.h"
#include "common/transfer/contents.h"
#include "providers/projects/changes.h"
#include "providers/projects/walk.h"
#include "providers/projects/worker.h"

#include <inttypes.h>

#define DATA_MAX (256 * KIB)

struct send_walk {
    struct path_visitor visitor;
    struct project_sender *sender;
    bool is_of_source;
};

static void put_entry(struct wire *wire, struct item item)
{
    item.mode &= TRANSFER_MODE;
    size_t mark = message_begin(&wire->out, PROJECT_ITEM);
    put_item(&wire->out, &item);
    message_end(&wire->out, mark);
}

static void put_directory_end(struct wire *wire)
{
    message_end(&wire->out, message_begin(&wire->out, PROJECT_END));
}

static void hash_hole(XXH3_state_t *hash, uint64_t len)
{
    static const char zeros[4 * KIB];
    for (; len; len -= MIN(len, sizeof zeros))
        hash_add(hash, zeros, MIN(len, sizeof zeros));
}

static void count(struct project_sender *sender, uint64_t files, uint64_t bytes)
{
    sender->files += files;
    sender->bytes += bytes;
    if (bytes == DATA_MAX || (files && sender->files % 64 == 1))
        work_progress("%" PRIu64 " of %zu files, %" PRIu64 " MiB",
                      MIN(sender->files, sender->expected_files), sender->expected_files,
                      sender->bytes / MIB);
}

/* `hash` may be NULL. */
static int send_contents(struct project_sender *sender, struct contents contents,
                         XXH3_state_t *hash, const char *path, struct error *err)
{
    const size_t header = MESSAGE_HEADER + sizeof(uint64_t);
    struct buf *out = &sender->wire->out;
    uint64_t sent = 0;
    for (;; sent = contents.at) {
        char *data = buf_room(out, header + DATA_MAX) + header;
        ssize_t got = contents_read(&contents, data, DATA_MAX);
        if (got < 0)
            return error_errno(err, "cannot read %s", path);
        if (got == 0)
            break;
        const uint64_t offset = contents.at - (uint64_t)got;
        if (hash) {
            hash_hole(hash, offset - sent);
            hash_add(hash, data, (size_t)got);
        }
        size_t mark = message_begin(out, PROJECT_BYTES);
        put_u64(out, offset);
        out->len += (size_t)got;
        message_end(out, mark);
        count(sender, 0, (uint64_t)got);
        if (wire_pace(sender->wire, err) < 0)
            return -1;
    }
    if (hash)
        hash_hole(hash, contents.size - sent);
    size_t mark = message_begin(out, PROJECT_END);
    put_u64(out, contents.size);
    message_end(out, mark);
    return 0;
}

static void note_file(struct project_sender *sender, const char *path, int fd,
                      const struct stat *st)
{
    fingerprint_check_entry(sender->fingerprint, fd, st);
    fingerprint_add_entry(sender->fingerprint, span_of(path), st);
}

static int send_regular(struct project_sender *sender, const struct folder *folder,
                        const char *name, const char *path, bool is_recorded, struct error *err)
{
    struct stat st;
    XXH3_state_t hash;
    cleanup_close int fd = folder_open_file(folder, name, ACCESS_AS_IS, &st);
    if (fd < 0)
        return unless_vanished(folder, name, err);
    if (is_recorded)
        note_file(sender, path, fd, &st);
    /* No diff can hold a larger file, so its contents are never checked. */
    const bool is_hashed = is_recorded && (uint64_t)st.st_size <= DIFF_BYTES_MAX;
    manifest_start_hash(sender->manifest, git_mode(st.st_mode), &hash);
    put_entry(sender->wire, item_of(name, &st));
    if (send_contents(sender, contents_of(fd, &st), is_hashed ? &hash : NULL, path, err) < 0)
        return -1;
    if (is_recorded)
        manifest_add(sender->manifest, path, XXH3_64bits_digest(&hash));
    count(sender, is_recorded, 0);
    return 0;
}

static int send_other(struct project_sender *sender, const struct folder *folder, const char *name,
                      const char *path, const struct stat *st, bool is_recorded, struct error *err)
{
    cleanup_spare struct buf room = spare_take();
    struct item item = item_of(name, st);
    if (is_recorded)
        note_file(sender, path, folder->fd, st);
    if (item_read_target(&item, folder, &room) < 0)
        return unless_vanished(folder, name, err);
    put_entry(sender->wire, item);
    if (S_ISLNK(st->st_mode) && is_recorded)
        manifest_add(sender->manifest, path,
                     manifest_hash(sender->manifest, S_IFLNK, span_of(item.target)));
    count(sender, is_recorded, 0);
    return 0;
}

static int send_file(struct path_visitor *visitor, const struct folder *folder, const char *name,
                     const char *path, const struct stat *st, struct error *err)
{
    const struct send_walk *walk = container_of(visitor, struct send_walk, visitor);
    if ((S_ISREG(st->st_mode)
             ? send_regular(walk->sender, folder, name, path, walk->is_of_source, err)
             : send_other(walk->sender, folder, name, path, st, walk->is_of_source, err)) < 0)
        return -1;
    return wire_pace(walk->sender->wire, err);
}

static void begin_directory(struct path_visitor *visitor, struct folder *folder, struct span path)
{
    const struct send_walk *walk = container_of(visitor, struct send_walk, visitor);
    struct project_sender *sender = walk->sender;
    if (walk->is_of_source) {
        fingerprint_add_entry(sender->fingerprint, path, &folder->st);
    } else if (!memmem(path.data, path.len, ".git/", strlen(".git/"))) {
        /* A directory on the way to a submodule's history has been sent once already. */
        cleanup_free char *own = xasprintf("%s/%.*s", sender->source, (int)path.len, path.data);
        stat(own, &folder->st);
    }
    put_entry(sender->wire, item_of(folder->name, &folder->st));
}

static int end_directory(struct path_visitor *visitor, struct error *err)
{
    struct wire *wire = container_of(visitor, struct send_walk, visitor)->sender->wire;
    put_directory_end(wire);
    return wire_pace(wire, err);
}

int send_paths(struct project_sender *sender, const char *dir, const struct words *paths,
               struct error *err)
{
    struct send_walk walk = { { begin_directory, end_directory, send_file },
                              sender,
                              streq(dir, sender->source) };
    return walk_paths(&walk.visitor, dir, paths, err);
}

int send_tree_end(struct project_sender *sender, struct error *err)
{
    put_directory_end(sender->wire);
    return wire_flush(sender->wire, err);
}
