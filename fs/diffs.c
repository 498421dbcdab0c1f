#include "fs/diffs.h"

#include "providers/checkpoints/checkpoint.h"
#include "providers/projects/diff.h"

#include <fcntl.h>

static int diff_file_open(struct handle *handle, struct span prepared, struct error *err)
{
    cleanup_free int *fd = NEW(int);
    memcpy(fd, prepared.data, sizeof *fd);
    if ((*fd = fcntl(*fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return error_errno(err, "cannot keep the diff open");
    handle->state = steal(&fd);
    return 0;
}

static void diff_file_read(const struct io *io)
{
    cleanup_free char *bytes = xrealloc(NULL, io->size);
    ssize_t got = pread(*(int *)io->handle->state, bytes, io->size, (off_t)io->offset);
    if (got < 0)
        fuse_reply_err(io->req, errno);
    else
        fuse_reply_buf(io->req, bytes, (size_t)got);
}

static void diff_file_release(struct handle *handle)
{
    close_at(handle->state);
    free(handle->state);
}

const struct file_type diff_file = { .open = diff_file_open,
                                     .read = diff_file_read,
                                     .release = diff_file_release };

static void make_patch(const struct place *place, struct op *op)
{
    diff_open(place->sandbox, place->name, NULL, DIFF_PATCH, op);
}

static void make_versions(const struct place *place, struct op *op)
{
    diff_open(place->sandbox, place->name, NULL, DIFF_VERSIONS, op);
}

/* The unlisted diffs/.NAME has both versions of each changed file, for `sbxfs apply`. */
const struct entry *find_diff(struct place *place, const char *name)
{
    static const struct entry patch = { .mode = S_IFREG | 0400,
                                        .prepare = make_patch,
                                        .type = &diff_file };
    static const struct entry versions = { .mode = S_IFREG | 0400,
                                           .prepare = make_versions,
                                           .type = &diff_file };
    const bool is_patch = name[0] != '.' || checkpoint_exists(place->sandbox, name);
    set_string(&place->name, is_patch ? name : name + 1);
    if (!checkpoint_exists(place->sandbox, place->name))
        return NULL;
    return is_patch ? &patch : &versions;
}
