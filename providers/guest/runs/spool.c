/* Writing a spool. */
#include "providers/guest/runs/spool.h"

#include "common/file.h"
#include "common/hash.h"
#include "providers/guest/guest.h"

enum {
    RETRY_MS = 1000,
    /* A finished file is made read-only, so that the next supervisor need not read through it. */
    SEALED_MODE = 0400,
};

struct hashes {
    XXH3_state_t *of[STREAMS];
};

int open_in_runs(const char *path, int flags)
{
    flags |= O_CREAT | O_CLOEXEC | O_NOFOLLOW;
    int fd = openat(guest.dir, path, flags, 0600);
    if (fd < 0 && errno == ENOENT && make_dirs(guest.dir, GUEST_RUNS, 0700) == 0)
        fd = openat(guest.dir, path, flags, 0600);
    return fd;
}

struct spool *spool_new(const char *path)
{
    struct spool *spool = NEW(struct spool);
    spool->path = xstrdup(path);
    spool->fd = -1;
    for (int stream = 0; stream < STREAMS; stream++)
        spool->totals.hash[stream] = XXH3_64bits("", 0);
    return spool;
}

void spool_rest(struct spool *spool)
{
    if (!spool->is_done || spool->feeds || (spool->is_transient && !spool->is_removed))
        return;
    close_at(&spool->fd);
    if (spool->is_removed) {
        buf_free(&spool->unstored);
        free(spool->path);
        free(spool);
    }
}

/* A transient file loses its name at once, so that nothing of it can outlast this process. */
static int open_to_write(struct spool *spool)
{
    if (spool->fd >= 0)
        return 0;
    spool->fd = open_in_runs(spool->path, O_RDWR);
    if (spool->fd >= 0 && spool->is_transient && unlinkat(guest.dir, spool->path, 0) < 0)
        close_at(&spool->fd);
    return spool->fd < 0 ? -1 : 0;
}

/* A write that fails leaves part of a record behind, for the next one to cover. */
static int store(struct spool *spool, struct span records)
{
    if (open_to_write(spool) < 0 || pwrite_all(spool->fd, records, spool->stored) < 0)
        return -1;
    spool->stored += records.len;
    if (spool->is_done)
        fchmod(spool->fd, SEALED_MODE);
    return 0;
}

static void on_retry(struct guest_timer *timer);

static int store_backlog(struct spool *spool)
{
    if (store(spool, buf_span(&spool->unstored)) < 0) {
        timer_start(&spool->retry, RETRY_MS, on_retry);
        return -1;
    }
    timer_stop(&spool->retry);
    buf_free(&spool->unstored);
    return 0;
}

static void on_retry(struct guest_timer *timer)
{
    struct spool *spool = container_of(timer, struct spool, retry);
    if (spool->is_done && !spool->is_transient)
        close_at(&spool->fd); /* a reader may have opened it, and only for reading */
    store_backlog(spool);
    spool_rest(spool);
}

static int append(struct spool *spool, struct span record)
{
    int result = 0;
    if (spool->is_erased) {
        buf_add_span(&spool->unstored, record);
    } else if (spool->unstored.len || store(spool, record) < 0) {
        buf_add_span(&spool->unstored, record);
        result = store_backlog(spool);
    }
    int cause = errno;
    feeds_offer(spool, record);
    errno = cause;
    return result;
}

static int append_message(struct spool *spool, struct buf *record)
{
    message_end(record, 0);
    return append(spool, buf_span(record));
}

void list_add_names(struct buf *names, struct span env)
{
    for (const char *entry; (entry = list_next(&env));) {
        buf_add(names, entry, strcspn(entry, "="));
        buf_putc(names, '\0');
    }
}

int spool_begin(struct spool *spool, const struct run_spec *spec)
{
    cleanup_buf struct buf names = { 0 };
    cleanup_buf struct buf record = { 0 };
    struct run_spec public = *spec;
    list_add_names(&names, spec->env);
    public.env = buf_span(&names);
    message_begin(&record, SPOOL_BEGIN);
    put_run_spec(&record, &public);
    return append_message(spool, &record);
}

int spool_started(struct spool *spool, pid_t pid)
{
    cleanup_buf struct buf record = { 0 };
    message_begin(&record, SPOOL_STARTED);
    put_u64(&record, (uint64_t)realtime_ns());
    put_u32(&record, (uint32_t)pid);
    return append_message(spool, &record);
}

static XXH3_state_t *hash_state(struct spool *spool, int stream)
{
    if (!spool->hashes)
        spool->hashes = NEW(struct hashes);
    XXH3_state_t **state = &spool->hashes->of[stream];
    if (!*state && XXH3_64bits_reset(*state = XXH3_createState()) != XXH_OK)
        abort();
    return *state;
}

int spool_output(struct spool *spool, int stream, char *record, size_t len)
{
    static struct buf header;
    XXH3_state_t *state = hash_state(spool, stream);
    hash_add(state, record + OUTPUT_HEADER, len);
    spool->totals.hash[stream] = XXH3_64bits_digest(state);

    buf_clear(&header);
    put_u32(&header, (uint32_t)(OUTPUT_HEADER - MESSAGE_HEADER + len));
    put_u8(&header, SPOOL_OUTPUT);
    put_u8(&header, (uint8_t)stream);
    put_u64(&header, spool->totals.size[stream]);
    put_u64(&header, spool->totals.hash[stream]);
    memcpy(record, header.data, OUTPUT_HEADER);
    spool->totals.size[stream] += len;
    return append(spool, (struct span){ record, OUTPUT_HEADER + len });
}

int spool_end(struct spool *spool, const struct run_end *end)
{
    cleanup_buf struct buf record = { 0 };
    message_begin(&record, SPOOL_END);
    put_run_end(&record, end);
    put_stream_totals(&record, &spool->totals);
    return append_message(spool, &record);
}

int spool_done(struct spool *spool, const char *loss)
{
    for (int stream = 0; spool->hashes && stream < STREAMS; stream++)
        XXH3_freeState(spool->hashes->of[stream]);
    free(steal(&spool->hashes));

    cleanup_buf struct buf record = { 0 };
    message_begin(&record, SPOOL_DONE);
    put_stream_totals(&record, &spool->totals);
    if (loss)
        put_string(&record, loss);
    spool->is_done = true;
    int result = append_message(spool, &record);
    spool_rest(spool);
    return result;
}

int spool_remove(struct spool *spool)
{
    if (spool->feeds)
        spool_open_to_read(spool);
    if (unlinkat(guest.dir, spool->path, 0) < 0 && errno != ENOENT)
        return -1;
    timer_stop(&spool->retry);
    spool->is_removed = true;
    spool_rest(spool);
    return 0;
}

void spool_erase(struct spool *spool)
{
    if (spool->is_erased)
        return;
    struct buf outline = { 0 };
    spool_outline(spool, &outline);
    feeds_close(spool, ERROR(ECANCELED, "its output has been erased"));
    timer_stop(&spool->retry);
    close_at(&spool->fd);
    buf_free(&spool->unstored);
    spool->stored = 0;
    spool->unstored = outline;
    spool->is_erased = true;
}
