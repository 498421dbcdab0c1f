#include "providers/projects/send.h"

#include "common/projects.h"
#include "common/transfer/contents.h"
#include "providers/projects/changes.h"
#include "providers/projects/worker.h"

#include <inttypes.h>

#define DATA_MAX (256 * KIB)

/* The paths that are still to be sent. Being sorted, those of one directory are together. */
struct path_cursor {
    char *const *next, *const *end;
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

static int unless_vanished(const struct folder *folder, const char *name, struct error *err)
{
    return errno == ENOENT ? 0 : folder_error(folder, name, "read", err);
}

static int send_regular(struct project_sender *sender, const struct folder *folder,
                        const char *name, const char *path, bool is_recorded, struct error *err)
{
    struct stat st;
    XXH3_state_t hash;
    cleanup_close int fd = folder_open_file(folder, name, ACCESS_AS_IS, &st);
    if (fd < 0)
        return unless_vanished(folder, name, err);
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

/* A tracked file may be a directory by now. Its files, if they are wanted, are listed separately.
 */
static int send_file(struct project_sender *sender, const struct folder *folder, const char *name,
                     const char *path, bool is_recorded, struct error *err)
{
    struct stat st;
    if (fstatat(folder->fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return unless_vanished(folder, name, err);
    if (S_ISREG(st.st_mode))
        return send_regular(sender, folder, name, path, is_recorded, err);
    if (S_ISDIR(st.st_mode) || !type_travels(st.st_mode))
        return 0;
    cleanup_spare struct buf room = spare_take();
    struct item item = item_of(name, &st);
    if (item_read_target(&item, folder, &room) < 0)
        return unless_vanished(folder, name, err);
    put_entry(sender->wire, item);
    if (S_ISLNK(st.st_mode) && is_recorded)
        manifest_add(sender->manifest, path,
                     manifest_hash(sender->manifest, S_IFLNK, span_of(item.target)));
    count(sender, is_recorded, 0);
    return 0;
}

static bool is_next_below(const struct path_cursor *cursor, struct span prefix)
{
    return cursor->next < cursor->end && strncmp(*cursor->next, prefix.data, prefix.len) == 0;
}

static int send_children(struct project_sender *sender, struct path_cursor *cursor,
                         const struct folder *folder, struct span prefix, struct error *err);

static int send_directory(struct project_sender *sender, struct path_cursor *cursor,
                          const struct folder *parent, struct span prefix, size_t name_at,
                          struct error *err)
{
    cleanup_free char *name = xstrndup(prefix.data + name_at, prefix.len - name_at - 1);
    cleanup_folder struct folder folder = folder_at(parent, name);
    if (folder_open(&folder, ACCESS_AS_IS, err) < 0) {
        while (is_next_below(cursor, prefix))
            cursor->next++;
        return err->code == ENOENT || err->code == ENOTDIR || err->code == ELOOP ? 0 : -1;
    }
    /* A directory on the way to a submodule's history has been sent once already. */
    if (!cursor->is_of_source && !memmem(prefix.data, prefix.len, ".git/", strlen(".git/"))) {
        cleanup_free char *own = xasprintf("%s/%.*s", sender->source, (int)prefix.len, prefix.data);
        stat(own, &folder.st);
    }
    put_entry(sender->wire, item_of(name, &folder.st));
    if (send_children(sender, cursor, &folder, prefix, err) < 0)
        return -1;
    put_directory_end(sender->wire);
    return 0;
}

static int send_children(struct project_sender *sender, struct path_cursor *cursor,
                         const struct folder *folder, struct span prefix, struct error *err)
{
    while (is_next_below(cursor, prefix)) {
        const char *path = *cursor->next, *name = path + prefix.len, *slash = strchr(name, '/');
        cursor->next += !slash;
        if (slash ? send_directory(sender, cursor, folder,
                                   (struct span){ path, (size_t)(slash + 1 - path) }, prefix.len,
                                   err) < 0
                  : *name && send_file(sender, folder, name, path, cursor->is_of_source, err) < 0)
            return -1;
        if (wire_pace(sender->wire, err) < 0)
            return -1;
    }
    return 0;
}

int send_paths(struct project_sender *sender, const char *dir, const struct words *paths,
               struct error *err)
{
    const struct folder origin = FOLDER_ORIGIN(NULL);
    cleanup_folder struct folder top = folder_at(&origin, dir);
    if (folder_open(&top, ACCESS_AS_IS, err) < 0)
        return -1;
    if (!paths->count)
        return 0;
    struct path_cursor cursor = { paths->word, paths->word + paths->count,
                                  streq(dir, sender->source) };
    return send_children(sender, &cursor, &top, NO_BYTES, err);
}

int send_tree_end(struct project_sender *sender, struct error *err)
{
    put_directory_end(sender->wire);
    return wire_flush(sender->wire, err);
}
