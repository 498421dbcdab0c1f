/*
 * `.applied/KEY`: what `sbxfs apply` has delivered from a sandbox, kept among its records where the
 * sandbox cannot reach. A key that was never written reads as empty. A writer first gives the
 * length as a u64, and the file is replaced by the write that completes it, so a killed one changes
 * nothing.
 */
#include "common/file.h"
#include "common/pack.h"
#include "fs/tree.h"
#include "journal/state.h"
#include "providers/sandbox/records.h"

#include <inttypes.h>
#include <stdio.h>

#define APPLIED_LIMIT (2 * GIB)

enum {
    KEY_LENGTH = 16
};

struct applied_handle {
    int fd;      /* of the record or, for a writer, of its draft; -1 if there is none yet */
    char *path;  /* below the state directory */
    char *draft; /* NULL unless a draft is on disk */
    uint64_t missing;
};

static int applied_open(struct handle *handle, struct span prepared, struct error *err)
{
    const struct place *place = &handle->node->place;
    cleanup_free char *dir = sandbox_record_dir(place->provider, place->sandbox->name);
    cleanup_free char *path = xasprintf("%s/applied/%s", dir, place->name);
    bool reads = (handle->flags & O_ACCMODE) == O_RDONLY;
    int fd = reads ? openat(state_dir(), path, O_RDONLY | O_CLOEXEC) : -1;
    if (reads && fd < 0 && errno != ENOENT)
        return error_errno(err, "cannot read %s/%s", state_path(), path);
    struct applied_handle *applied = handle->state = NEW(struct applied_handle);
    *applied = (struct applied_handle){ fd, steal(&path) };
    return 0;
}

static void applied_read(const struct io *io)
{
    const struct applied_handle *applied = io->handle->state;
    cleanup_free char *bytes = xcalloc(io->size, 1);
    ssize_t got = applied->fd < 0 ? 0 : pread(applied->fd, bytes, io->size, (off_t)io->offset);
    if (got < 0)
        fuse_reply_err(io->req, errno);
    else
        fuse_reply_buf(io->req, bytes, (size_t)got);
}

static int begin_draft(struct applied_handle *applied, struct span *bytes)
{
    struct reader in = { .rest = *bytes };
    cleanup_free char *dir = xstrndup(applied->path, strlen(applied->path) - KEY_LENGTH);
    applied->missing = get_u64(&in);
    *bytes = in.rest;
    errno = in.bad ? EINVAL : EFBIG;
    if (in.bad || applied->missing > APPLIED_LIMIT || make_dirs(state_dir(), dir, 0700) < 0)
        return -1;
    applied->draft = xasprintf("%s.%016" PRIx64, applied->path, random_id());
    applied->fd = openat(state_dir(), applied->draft, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return applied->fd < 0 ? -1 : 0;
}

static int add_to_draft(struct applied_handle *applied, struct span bytes)
{
    if (applied->fd < 0 && !applied->draft && begin_draft(applied, &bytes) < 0)
        return -1;
    errno = EINVAL;
    if (!applied->draft || bytes.len > applied->missing || write_all(applied->fd, bytes) < 0)
        return -1;
    if ((applied->missing -= bytes.len) > 0)
        return 0;
    if (renameat(state_dir(), applied->draft, state_dir(), applied->path) < 0)
        return -1;
    set_string(&applied->draft, NULL);
    return 0;
}

static void applied_write(const struct io *io, struct span bytes)
{
    struct applied_handle *applied = io->handle->state;
    const struct place *place = &io->handle->node->place;
    struct error err;
    if (!place->sandbox->is_listed)
        error_format(&err, ENODEV, "%s has been destroyed", place->sandbox->path);
    else if (add_to_draft(applied, bytes) < 0)
        error_format_errno(&err, "cannot write %s/%s", state_path(), applied->path);
    else
        err.code = 0;
    if (err.code)
        reply_failure(io->req, place, &err);
    else
        fuse_reply_write(io->req, io->size);
}

static void applied_release(struct handle *handle)
{
    struct applied_handle *applied = handle->state;
    if (applied->draft)
        unlinkat(state_dir(), applied->draft, 0);
    close_at(&applied->fd);
    free(applied->draft);
    free(applied->path);
    free(applied);
}

static const struct entry *find_applied(struct place *place, const char *name)
{
    static const struct file_type type = {
        .open = applied_open,
        .read = applied_read,
        .write = applied_write,
        .release = applied_release,
    };
    static const struct entry row = { .mode = S_IFREG | 0600, .type = &type };
    set_string(&place->name, name);
    return strlen(name) == KEY_LENGTH && !name[strspn(name, "0123456789abcdef")] ? &row : NULL;
}

static void list_none(const struct place *place, struct listing *listing)
{
}

const struct changing_children applied_files = { find_applied, list_none };
