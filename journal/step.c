#include "journal/step.h"

#include "common/file.h"
#include "common/hash.h"
#include "journal/state.h"

#include <assert.h>

enum {
    WRITES_MAX = 8
};

#define REPLACE UINT64_MAX /* in place of an offset */
#define REDO_MAX (256 * MIB)

static struct write {
    char *path;
    int fd;
    uint64_t offset;
    struct buf bytes, recipe;
} writes[WRITES_MAX];

static size_t write_count;
static int redo = -1;

struct buf *step_write(const char *path, int fd, uint64_t offset)
{
    assert(write_count < WRITES_MAX);
    struct write *write = &writes[write_count++];
    set_string(&write->path, path);
    write->fd = fd;
    write->offset = offset;
    buf_clear(&write->bytes);
    buf_clear(&write->recipe);
    return &write->bytes;
}

struct buf *step_replace(const char *path)
{
    return step_write(path, -1, REPLACE);
}

struct buf *step_recipe(void)
{
    return &writes[write_count - 1].recipe;
}

static int apply(const char *path, int fd, uint64_t offset, struct span bytes)
{
    if (offset == REPLACE)
        return swap_file(state_dir(), path, bytes, 0600);
    cleanup_close int opened = fd < 0 ? openat(state_dir(), path, O_WRONLY | O_CLOEXEC) : -1;
    if (fd < 0 && (fd = opened) < 0)
        return -1;
    if (pwrite_all(fd, bytes, offset) == 0)
        return 0;
    int cause = errno;
    if (ftruncate(fd, (off_t)offset) == 0)
        errno = cause;
    return -1;
}

/* A hash, then counted bytes: each write's path, its offset, and its bytes or their recipe. */
static void write_redo(void)
{
    cleanup_buf struct buf list = { 0 };
    cleanup_buf struct buf saved = { 0 };
    for (struct write *write = writes; write < writes + write_count; write++) {
        put_string(&list, write->path);
        put_u64(&list, write->offset);
        put_u8(&list, write->recipe.len > 0);
        put_bytes(&list, buf_span(write->recipe.len ? &write->recipe : &write->bytes));
    }
    put_u64(&saved, XXH3_64bits(buf_string(&list), list.len));
    put_bytes(&saved, buf_span(&list));
    if (pwrite_all(redo, buf_span(&saved), 0) < 0)
        step_forget();
}

int step_commit(struct error *err)
{
    int result = 0;
    write_redo();
    for (struct write *write = writes; write < writes + write_count; write++)
        if (apply(write->path, write->fd, write->offset, buf_span(&write->bytes)) < 0 && !result)
            result = error_errno(err, "cannot write %s/%s", state_path(), write->path);
    write_count = 0;
    return result;
}

void step_forget(void)
{
    static const char zeros[sizeof(uint64_t)];
    pwrite_all(redo, (struct span){ zeros, sizeof zeros }, 0);
}

static void redo_write(struct reader *list, remake_fn *remake)
{
    const char *path = get_string(list);
    uint64_t offset = get_u64(list);
    bool is_recipe = get_u8(list);
    struct span bytes = get_bytes(list);
    cleanup_buf struct buf remade = { 0 };
    struct stat st;
    bool fits = offset == REPLACE ||
                (fstatat(state_dir(), path, &st, 0) == 0 && (uint64_t)st.st_size >= offset);
    if (is_recipe)
        remake(&(struct reader){ .rest = bytes }, &remade);
    if (fits && !list->bad)
        apply(path, -1, offset, is_recipe ? buf_span(&remade) : bytes);
}

int step_recover(remake_fn *remake, struct error *err)
{
    cleanup_buf struct buf saved = { 0 };
    close_at(&redo);
    redo = openat(state_dir(), "redo", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (redo < 0 || read_all(redo, REDO_MAX, &saved) < 0)
        return error_errno(err, "cannot read %s/redo", state_path());
    struct reader in = { .rest = buf_span(&saved) };
    uint64_t hash = get_u64(&in);
    struct reader list = { .rest = get_bytes(&in) };
    /* A step that is not all there was never begun. */
    if (hash == XXH3_64bits(list.rest.data, list.rest.len))
        while (list.rest.len && !list.bad)
            redo_write(&list, remake);
    step_forget();
    return 0;
}
