#include "journal/step.h"

#include "common/file.h"
#include "common/hash.h"
#include "common/pack.h"
#include "journal/state.h"

#include <assert.h>
#include <sys/uio.h>

enum {
    WRITES_MAX = 8
};

#define REPLACE UINT64_MAX /* in place of an offset */
#define REDO_MAX (256 * MIB)

static struct write {
    char *path;
    int fd;
    uint64_t offset;
    struct buf bytes;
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
    return &write->bytes;
}

struct buf *step_replace(const char *path)
{
    return step_write(path, -1, REPLACE);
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

/* The hash of the rest; a count; each write's path, offset and length; each write's bytes. */
static void write_redo(void)
{
    cleanup_buf struct buf head = { 0 };
    cleanup_buf struct buf sum = { 0 };
    struct iovec parts[2 + WRITES_MAX];
    put_u8(&head, (uint8_t)write_count);
    for (size_t i = 0; i < write_count; i++) {
        put_string(&head, writes[i].path);
        put_u64(&head, writes[i].offset);
        put_u64(&head, writes[i].bytes.len);
    }
    uint64_t hash = XXH3_64bits(head.data, head.len);
    for (size_t i = 0; i < write_count; i++) {
        hash = XXH3_64bits_withSeed(writes[i].bytes.data, writes[i].bytes.len, hash);
        parts[2 + i] = (struct iovec){ writes[i].bytes.data, writes[i].bytes.len };
    }
    put_u64(&sum, hash);
    parts[0] = (struct iovec){ sum.data, sum.len };
    parts[1] = (struct iovec){ head.data, head.len };
    if (pwritev(redo, parts, (int)(2 + write_count), 0) < 0)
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
    static const char zeros[sizeof(uint64_t) + 1];
    pwrite_all(redo, (struct span){ zeros, sizeof zeros }, 0);
}

static void redo_step(struct span saved)
{
    struct {
        const char *path;
        uint64_t offset;
        struct span bytes;
    } found[WRITES_MAX];
    struct reader in = { .rest = saved };
    uint64_t sum = get_u64(&in);
    const char *head = in.rest.data;
    size_t count = get_u8(&in);
    if (count > WRITES_MAX)
        return;
    for (size_t i = 0; i < count; i++) {
        found[i].path = get_string(&in);
        found[i].offset = get_u64(&in);
        found[i].bytes.len = get_u64(&in);
    }
    uint64_t hash = XXH3_64bits(head, (size_t)(in.rest.data - head));
    for (size_t i = 0; i < count; i++) {
        if (in.bad || found[i].bytes.len > in.rest.len)
            return;
        found[i].bytes.data = in.rest.data;
        in.rest = span_after(in.rest, found[i].bytes.len);
        hash = XXH3_64bits_withSeed(found[i].bytes.data, found[i].bytes.len, hash);
    }
    /* A step that is not all there was never begun. */
    for (size_t i = 0; i < count && hash == sum; i++) {
        struct stat st;
        bool fits =
            found[i].offset == REPLACE || (fstatat(state_dir(), found[i].path, &st, 0) == 0 &&
                                           (uint64_t)st.st_size >= found[i].offset);
        if (fits)
            apply(found[i].path, -1, found[i].offset, found[i].bytes);
    }
}

int step_recover(struct error *err)
{
    cleanup_buf struct buf saved = { 0 };
    redo = openat(state_dir(), "redo", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (redo < 0 || read_all(redo, REDO_MAX, &saved) < 0)
        return error_errno(err, "cannot read %s/redo", state_path());
    redo_step(buf_span(&saved));
    step_forget();
    return 0;
}
