/*
 * A patch is made by importing the old and the new versions as two commits of an empty repository.
 * They never become files there, so no .gitattributes among them can change what the patch shows.
 */
#include "providers/projects/patch.h"

#include "common/git/git.h"

#define WRITE_BATCH (256 * KIB)

/* Bytes on their way to a file, a batch at a time. */
struct batched_file {
    int fd;
    struct buf waiting;
};

static int batch_flush(struct batched_file *file, struct error *err)
{
    int wrote = write_all(file->fd, buf_span(&file->waiting));
    buf_clear(&file->waiting);
    return wrote < 0 ? error_errno(err, "cannot write the diff in the state directory") : 0;
}

static int batch_pace(struct batched_file *file, struct error *err)
{
    return file->waiting.len < WRITE_BATCH ? 0 : batch_flush(file, err);
}

struct patch_import {
    struct batched_file stream; /* for git fast-import */
    struct buf old_tree, new_tree;
    size_t blobs;
};

static int import_side(struct patch_import *import, const char *path, const struct file_side *side,
                       struct buf *tree, struct error *err)
{
    if (!side->mode)
        return 0;
    buf_printf(tree, "M %o :%zu ", side->mode, ++import->blobs);
    git_quote(tree, path);
    buf_putc(tree, '\n');
    buf_printf(&import->stream.waiting, "blob\nmark :%zu\ndata %zu\n", import->blobs,
               side->contents.len);
    buf_add_span(&import->stream.waiting, buf_span(&side->contents));
    buf_putc(&import->stream.waiting, '\n');
    return batch_pace(&import->stream, err);
}

static int import_file(void *context, const struct changed_file *file, struct error *err)
{
    struct patch_import *import = context;
    if (import_side(import, file->path, &file->old, &import->old_tree, err) < 0)
        return -1;
    return import_side(import, file->path, &file->new, &import->new_tree, err);
}

static void import_commit(struct buf *out, const char *branch, const struct buf *tree)
{
    buf_printf(out, "commit refs/heads/%s\ncommitter sbxfs <> 0 +0000\ndata 0\n", branch);
    buf_add_span(out, buf_span(tree));
    buf_putc(out, '\n');
}

static int run_diff(struct patch_import *import, int output, struct error *err)
{
    import_commit(&import->stream.waiting, "old", &import->old_tree);
    import_commit(&import->stream.waiting, "new", &import->new_tree);
    if (batch_flush(&import->stream, err) < 0 || git_make_repository("patch.git", false, err) < 0)
        return -1;
    lseek(import->stream.fd, 0, SEEK_SET);
    if (git_run(&(struct git_call){ .git_dir = "patch.git", .input_fd = import->stream.fd },
                GIT_ARGS("-c", "core.bare=true", "-c", "core.compression=0", "-c",
                         "core.fsync=none", "-c", "core.protectNTFS=false", "-c",
                         "fastimport.unpackLimit=0", "fast-import", "--quiet", "--depth=0"),
                err) < 0)
        return -1;
    return git_run(&(struct git_call){ .git_dir = "patch.git", .output_fd = output },
                   GIT_ARGS("-c", "core.bare=true", "diff-tree", "-r", "--binary", "--full-index",
                            "--no-renames", "refs/heads/old", "refs/heads/new", "--"),
                   err);
}

int write_patch(struct change_reader reader, int output, struct error *err)
{
    cleanup_close int stream = open("import", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (stream < 0)
        return error_errno(err, "cannot make a file in the state directory");
    struct patch_import import = { .stream.fd = stream };
    reader.take = import_file;
    reader.context = &import;
    int result = read_changes(&reader, err);
    if (result == 0 && import.blobs)
        result = run_diff(&import, output, err);
    buf_free(&import.stream.waiting);
    buf_free(&import.old_tree);
    buf_free(&import.new_tree);
    return result;
}

static int pack_file(void *context, const struct changed_file *file, struct error *err)
{
    struct batched_file *out = context;
    put_string(&out->waiting, file->path);
    put_u32(&out->waiting, file->old.mode);
    put_bytes(&out->waiting, buf_span(&file->old.contents));
    put_u32(&out->waiting, file->new.mode);
    put_bytes(&out->waiting, buf_span(&file->new.contents));
    return batch_pace(out, err);
}

int write_versions(struct change_reader reader, int output, struct error *err)
{
    struct batched_file out = { output };
    reader.take = pack_file;
    reader.context = &out;
    int result = read_changes(&reader, err) < 0 ? -1 : batch_flush(&out, err);
    buf_free(&out.waiting);
    return result;
}
