#include "journal/step.h"

#include "common/file.h"
#include "common/hash.h"
#include "journal/state.h"

#include <assert.h>

enum {
    WRITES_MAX = 8
};

/* These stand in place of an offset. */
#define REPLACE UINT64_MAX
#define REPLACE_OR_OVERWRITE (UINT64_MAX - 1)

#define REDO_MAX (256 * MIB)

static struct write {
    char *path;
    int fd;
    uint64_t offset;
    struct buf bytes, recipe;
    unsigned tag;
    bool is_required;
} writes[WRITES_MAX];

static size_t write_count;
static int redo = -1;
static unsigned missed_tags;
static bool was_refused;

/* How `redo` describes a write. */
enum {
    IS_RECIPE = 1 << 0,
    IS_REQUIRED = 1 << 1,
};

struct buf *step_write(const char *path, int fd, uint64_t offset)
{
    assert(write_count < WRITES_MAX);
    struct write *write = &writes[write_count++];
    set_string(&write->path, path);
    write->fd = fd;
    write->offset = offset;
    write->tag = 0;
    write->is_required = false;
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

void step_require(bool must_fit)
{
    writes[write_count - 1].is_required = true;
    if (must_fit)
        writes[write_count - 1].offset = REPLACE_OR_OVERWRITE;
}

void step_tag(unsigned bits)
{
    writes[write_count - 1].tag = bits;
}

unsigned step_missed(void)
{
    return missed_tags;
}

bool step_was_refused(void)
{
    return was_refused;
}

static int write_or_cut_back(int fd, uint64_t offset, struct span bytes)
{
    if (pwrite_all(fd, bytes, offset) == 0)
        return 0;
    int cause = errno;
    if (ftruncate(fd, (off_t)offset) == 0)
        errno = cause;
    return -1;
}

/* The file first grows by spaces, so that it is still the old JSON if there is no room for that. */
static int overwrite(const char *path, struct span bytes)
{
    int cause = errno;
    cleanup_close int fd = openat(state_dir(), path, O_WRONLY | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0) {
        errno = cause;
        return -1;
    }
    size_t old_size = (size_t)st.st_size, size = MAX(old_size, bytes.len);
    cleanup_free char *padded = memset(xrealloc(NULL, size), ' ', size);
    if (write_or_cut_back(fd, old_size, (struct span){ padded, size - old_size }) < 0)
        return -1;
    memcpy(padded, bytes.data, bytes.len);
    return pwrite_all(fd, (struct span){ padded, size }, 0);
}

static bool is_replacement(uint64_t offset)
{
    return offset == REPLACE || offset == REPLACE_OR_OVERWRITE;
}

static int apply(const char *path, int fd, uint64_t offset, struct span bytes)
{
    if (is_replacement(offset)) {
        if (swap_file(state_dir(), path, bytes, 0600) == 0)
            return 0;
        bool lacks_room = errno == ENOSPC || errno == EDQUOT;
        return lacks_room && offset == REPLACE_OR_OVERWRITE ? overwrite(path, bytes) : -1;
    }
    cleanup_close int opened = fd < 0 ? openat(state_dir(), path, O_WRONLY | O_CLOEXEC) : -1;
    if (fd < 0 && (fd = opened) < 0)
        return -1;
    return write_or_cut_back(fd, offset, bytes);
}

/* A hash, then counted bytes: each write's path, its offset, and its bytes or their recipe. */
static void write_redo(void)
{
    cleanup_buf struct buf list = { 0 };
    cleanup_buf struct buf saved = { 0 };
    for (struct write *write = writes; write < writes + write_count; write++) {
        put_string(&list, write->path);
        put_u64(&list, write->offset);
        put_u8(&list, (write->recipe.len ? IS_RECIPE : 0) | (write->is_required ? IS_REQUIRED : 0));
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
    missed_tags = 0;
    was_refused = false;
    for (struct write *write = writes; write < writes + write_count; write++) {
        if (!was_refused &&
            apply(write->path, write->fd, write->offset, buf_span(&write->bytes)) == 0)
            continue;
        if (!result)
            result = error_errno(err, "cannot write %s/%s", state_path(), write->path);
        missed_tags |= write->tag;
        was_refused |= write->is_required;
    }
    write_count = 0;
    /*
     * The caller is told that the step failed, so the next mount must not carry it out after all.
     */
    if (result < 0)
        step_forget();
    return result;
}

void step_forget(void)
{
    static const char zeros[sizeof(uint64_t)];
    pwrite_all(redo, (struct span){ zeros, sizeof zeros }, 0);
}

/* Whether the writes after it are to be made too. */
static bool redo_write(struct reader *list, remake_fn *remake)
{
    const char *path = get_string(list);
    uint64_t offset = get_u64(list);
    uint8_t traits = get_u8(list);
    bool is_recipe = traits & IS_RECIPE;
    struct span bytes = get_bytes(list);
    cleanup_buf struct buf remade = { 0 };
    struct stat st;
    bool fits = is_replacement(offset) ||
                (fstatat(state_dir(), path, &st, 0) == 0 && (uint64_t)st.st_size >= offset);
    if (is_recipe)
        remake(&(struct reader){ .rest = bytes }, &remade);
    bool is_made =
        fits && !list->bad && apply(path, -1, offset, is_recipe ? buf_span(&remade) : bytes) == 0;
    return is_made || !(traits & IS_REQUIRED);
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
    /*
     * If the copy in `redo` is incomplete, none of its writes had begun, and there is nothing to
     * do.
     */
    if (hash == XXH3_64bits(list.rest.data, list.rest.len))
        while (list.rest.len && !list.bad && redo_write(&list, remake))
            continue;
    step_forget();
    return 0;
}
