/* Reading a spool, and taking over one that an earlier supervisor wrote. */
#include "common/file.h"
#include "providers/guest/guest.h"
#include "providers/guest/runs/spool.h"

int spool_open_to_read(struct spool *spool)
{
    if (spool->fd < 0)
        spool->fd = openat(guest.dir, spool->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return spool->fd;
}

ssize_t spool_read(struct spool *spool, char *into, size_t len, uint64_t at)
{
    if (at >= spool->stored) {
        struct span rest = span_after(buf_span(&spool->unstored), at - spool->stored);
        memcpy(into, rest.data, MIN(len, rest.len));
        return (ssize_t)MIN(len, rest.len);
    }
    if (spool_open_to_read(spool) < 0)
        return -1;
    ssize_t got = pread(spool->fd, into, MIN(len, spool->stored - at), (off_t)at);
    if (got == 0)
        errno = ENODATA;
    return got ? got : -1;
}

bool spool_peek(struct spool *spool, struct spool_window *window, uint64_t at,
                struct record_head *head)
{
    if (at < window->at || at + OUTPUT_HEADER > window->at + window->len) {
        ssize_t got = spool_read(spool, window->bytes, sizeof window->bytes, at);
        window->at = at;
        window->len = (size_t)MAX(got, 0);
    }
    struct span held = { window->bytes, window->len };
    struct reader in = { .rest = span_after(held, at - window->at) };
    size_t body = get_u32(&in);
    *head = (struct record_head){ .type = get_u8(&in), .size = MESSAGE_HEADER + body };
    if (head->type == SPOOL_OUTPUT) {
        head->stream = get_u8(&in);
        head->offset = get_u64(&in);
        head->hash = get_u64(&in);
        head->end = head->offset + head->size - OUTPUT_HEADER;
        in.bad |= head->size < OUTPUT_HEADER || head->stream >= STREAMS;
    }
    return !in.bad && head->type && body <= SPOOL_RECORD_MAX &&
           at + head->size <= spool_size(spool);
}

void spool_outline(struct spool *spool, struct buf *out)
{
    struct spool_window window = { 0 };
    struct record_head head;
    for (uint64_t at = 0; spool_peek(spool, &window, at, &head); at += head.size) {
        if (head.type == SPOOL_BEGIN || head.type == SPOOL_OUTPUT)
            continue;
        if (spool_read(spool, buf_room(out, head.size), head.size, at) != (ssize_t)head.size)
            return;
        out->len += head.size;
    }
}

uint32_t spool_flags(struct spool *spool)
{
    char start[256]; /* the flags follow only the run's name and token */
    ssize_t got = spool->stored ? spool_read(spool, start, sizeof start, 0) : 0;
    struct run_spec spec = { 0 };
    if (got > MESSAGE_HEADER)
        get_run_spec(&(struct reader){ { start + MESSAGE_HEADER, (size_t)got - MESSAGE_HEADER } },
                     &spec);
    spool_rest(spool);
    return spec.flags;
}

/* The mode alone would not do: after a power cut it can be on the disk without the data. */
static bool is_sealed(struct spool *spool, mode_t mode)
{
    const size_t size = MESSAGE_HEADER + sizeof(struct stream_totals);
    struct spool_window window = { 0 };
    struct record_head head;
    return !(mode & S_IWUSR) && spool->stored >= size &&
           spool_peek(spool, &window, spool->stored - size, &head) && head.type == SPOOL_DONE;
}

/* The length of the records that are whole and in order. */
static uint64_t replay(struct spool *spool, bool *has_end)
{
    struct spool_window window = { 0 };
    struct record_head head;
    uint64_t at = 0;
    for (; !spool->is_done && spool_peek(spool, &window, at, &head); at += head.size) {
        if (head.type == SPOOL_OUTPUT) {
            if (head.offset != spool->totals.size[head.stream])
                break;
            spool->totals.size[head.stream] = head.end;
            spool->totals.hash[head.stream] = head.hash;
        }
        *has_end |= head.type == SPOOL_END;
        spool->is_done = head.type == SPOOL_DONE;
    }
    return at;
}

struct spool *spool_recover(const char *path, bool *has_end)
{
    struct spool *spool = spool_new(path);
    struct stat st = { 0 };
    fstatat(guest.dir, path, &st, 0);
    spool->stored = (uint64_t)st.st_size;
    *has_end = spool->is_done = is_sealed(spool, st.st_mode);
    if (!spool->is_done)
        spool->stored = replay(spool, has_end);
    close_at(&spool->fd);
    if (!spool->is_done) {
        fchmodat(guest.dir, path, 0600, 0);
        spool->fd = open_in_runs(path, O_RDWR);
        /* If the torn end cannot be cut off, it is written over. */
        if (ftruncate(spool->fd, (off_t)spool->stored) < 0)
            close_at(&spool->fd);
    }
    return spool;
}
