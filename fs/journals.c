/* `journal`: a link into the state directory or, with -o journal=inline, that folder served here.
 */
#include "common/file.h"
#include "fs/tree.h"
#include "journal/state.h"
#include "providers/sandbox/journal.h"

/* Below the state directory; NULL if there is none. The caller frees it. */
static char *journal_dir(const struct place *place)
{
    struct error err;
    if (!place->sandbox)
        return xstrdup("journal");
    const struct journal *journal = sandbox_journal(place->sandbox, &err);
    if (!journal || !journal->dir)
        return NULL;
    return place->run ? xasprintf("%s/runs/%s", journal->dir, place->run->id)
                      : xstrdup(journal->dir);
}

bool bind_journal_link(struct place *place)
{
    return !the_mount.options.is_journal_inline;
}

void render_journal_link(const struct place *place, struct buf *out)
{
    cleanup_free char *dir = journal_dir(place);
    buf_printf(out, "%s/%s", state_path(), dir ? dir : "removed");
}

bool bind_journal_dir(struct place *place)
{
    if (!the_mount.options.is_journal_inline)
        return false;
    free(place->name);
    return (place->name = journal_dir(place)) != NULL;
}

static void reply_from(const struct io *io, int fd)
{
    cleanup_free char *bytes = xrealloc(NULL, io->size);
    ssize_t got = fd < 0 ? -1 : pread(fd, bytes, io->size, (off_t)io->offset);
    if (got < 0)
        fuse_reply_err(io->req, errno);
    else
        fuse_reply_buf(io->req, bytes, (size_t)got);
}

void reply_from_state(const struct io *io, const char *path)
{
    cleanup_close int fd = openat(state_dir(), path, O_RDONLY | O_CLOEXEC);
    reply_from(io, fd);
}

static uint64_t stored_size(const struct tree_node *node)
{
    struct stat st = { 0 };
    fstatat(state_dir(), node->place.name, &st, 0);
    return (uint64_t)st.st_size;
}

/* Held open, so that a reader keeps its file when a new sandbox takes the name. */
static int open_stored(struct handle *handle, struct span prepared, struct error *err)
{
    cleanup_free int *fd = NEW(int);
    if ((*fd = openat(state_dir(), handle->node->place.name, O_RDONLY | O_CLOEXEC)) < 0)
        return error_errno(err, "cannot open %s", handle->node->place.name);
    handle->state = steal(&fd);
    return 0;
}

static void read_stored(const struct io *io)
{
    reply_from(io, *(int *)io->handle->state);
}

static void release_stored(struct handle *handle)
{
    close_at(handle->state);
    free(handle->state);
}

static const struct entry *find_stored(struct place *place, const char *name)
{
    static const struct file_type stored_file = {
        .size = stored_size, .open = open_stored, .read = read_stored, .release = release_stored
    };
    static const struct entry file = { .mode = S_IFREG | 0400, .type = &stored_file };
    static const struct entry folder = { .mode = S_IFDIR | 0500,
                                         .traits = PRIVATE,
                                         .changing = &journal_files };
    cleanup_free char *path = xasprintf("%s/%s", place->name, name);
    struct stat st;
    if (streq(name, "..") || fstatat(state_dir(), path, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return NULL;
    set_string(&place->name, path);
    return S_ISDIR(st.st_mode) ? &folder : &file;
}

static void list_stored(const struct place *place, struct listing *listing)
{
    cleanup_dir DIR *entries = open_dir(state_dir(), place->name);
    for (struct dirent *entry; entries && (entry = next_entry(entries));)
        listing_add(listing, entry->d_name, DTTOIF(entry->d_type));
}

const struct changing_children journal_files = { find_stored, list_stored };
