#include "journal/capture.h"

#include "common/file.h"
#include "common/hash.h"
#include "journal/recent.h"
#include "journal/render.h"
#include "journal/state.h"
#include "journal/step.h"

#include <inttypes.h>

#define HELD_MAX (16 * KIB)
#define SLICE (256 * KIB)

static const char *const stream_names[STREAMS] = { "stdout", "stderr" };
static const char stream_marks[STREAMS] = { '|', '!' };

struct captured {
    XXH3_state_t hash;
    int fd;
    uint64_t size;
    uint64_t reviewed; /* hashed, and shown or held */
    uint64_t shown, line_end;
    struct buf held; /* the bytes from `shown` on */
};

struct capture {
    struct captured stream[STREAMS];
    struct journal *journal;
    char *run, *cursor_path;
    int cursor;
};

char *capture_path(const struct journal *journal, const char *run, int stream)
{
    return xasprintf("%s/runs/%s/%s", journal->dir ? journal->dir : "removed", run,
                     stream_names[stream]);
}

int capture_make_files(const struct journal *journal, const char *run, struct error *err)
{
    static const char *const names[] = { "stdout", "stderr", "events" };
    cleanup_free char *dir = xasprintf("%s/runs/%s", journal->dir, run);
    if (make_dirs(state_dir(), dir, 0700) < 0)
        return error_errno(err, "cannot make %s/%s", state_path(), dir);
    for_each_row (name, names)
        if (journal_make_file(dir, *name) < 0)
            return error_errno(err, "cannot make %s/%s/%s", state_path(), dir, *name);
    return 0;
}

/*
 * The cursor file exists from before the first byte is stored until the run is done. Without one,
 * `output` has shown everything.
 */
static void load_cursor(struct capture *capture)
{
    cleanup_buf struct buf saved = { 0 };
    bool exists = read_file(state_dir(), capture->cursor_path, KIB, &saved) == 0;
    struct reader in = { .rest = buf_span(&saved) };
    for_each_row (stream, capture->stream) {
        stream->shown = exists ? get_u64(&in) : stream->size;
        stream->line_end = get_u64(&in);
    }
}

struct capture *capture_open(struct journal *journal, const char *run, const char *cursor_path,
                             struct error *err)
{
    struct capture *capture = aligned_alloc(_Alignof(struct capture), sizeof *capture);
    if (!capture)
        abort();
    *capture = (struct capture){
        .journal = journal, .run = xstrdup(run), .cursor_path = xstrdup(cursor_path), .cursor = -1
    };
    bool is_missing = false;
    for (int i = 0; i < STREAMS; i++) {
        cleanup_free char *path = capture_path(journal, run, i);
        struct stat st = { 0 };
        is_missing |= fstatat(state_dir(), path, &st, 0) < 0;
        capture->stream[i].fd = -1;
        capture->stream[i].size = (uint64_t)st.st_size;
        XXH3_64bits_reset(&capture->stream[i].hash);
    }
    load_cursor(capture);
    if (is_missing && capture_make_files(journal, run, err) < 0) {
        capture_close(capture);
        return NULL;
    }
    return capture;
}

void capture_close(struct capture *capture)
{
    for_each_row (stream, capture->stream) {
        recent_close(&stream->fd);
        buf_free(&stream->held);
    }
    recent_close(&capture->cursor);
    free(capture->cursor_path);
    free(capture->run);
    free(capture);
}

uint64_t capture_size(const struct capture *capture, int stream)
{
    return capture->stream[stream].size;
}

static int open_file(int *fd, const char *path, int flags, struct error *err)
{
    recent_use(fd);
    if (*fd < 0 && (*fd = openat(state_dir(), path, flags | O_CLOEXEC, 0600)) < 0)
        return error_errno(err, "cannot open %s/%s", state_path(), path);
    return 0;
}

static int open_files(struct capture *capture, int index, struct error *err)
{
    cleanup_free char *path = capture_path(capture->journal, capture->run, index);
    if (open_file(&capture->cursor, capture->cursor_path, O_WRONLY | O_CREAT, err) < 0)
        return -1;
    return open_file(&capture->stream[index].fd, path, O_RDWR, err);
}

static int show(struct capture *capture, int index, struct span bytes, struct error *err)
{
    struct captured *stream = &capture->stream[index];
    if (bytes.len == 0)
        return 0;
    cleanup_free char *prefix = xasprintf("%s %c ", capture->run, stream_marks[index]);
    cleanup_free char *path = capture_path(capture->journal, capture->run, index);
    journal_show(capture->journal, &(struct excerpt){ prefix, path, stream->shown, bytes },
                 &stream->line_end);
    stream->shown += bytes.len;
    struct buf *cursor = step_write(capture->cursor_path, capture->cursor, 0);
    for_each_row (each, capture->stream) {
        put_u64(cursor, each->shown);
        put_u64(cursor, each->line_end);
    }
    return journal_commit(capture->journal, err);
}

static int show_held(struct capture *capture, int index, size_t len, struct error *err)
{
    struct buf *held = &capture->stream[index].held;
    int result = show(capture, index, (struct span){ held->data, len }, err);
    buf_drop(held, len);
    return result;
}

/* Hashes bytes that are in the file, and shows the lines that they finish. */
static int digest(struct capture *capture, int index, struct span bytes, struct error *err)
{
    struct captured *stream = &capture->stream[index];
    hash_add(&stream->hash, bytes.data, bytes.len);
    uint64_t shown_already = stream->shown - MIN(stream->shown, stream->reviewed);
    stream->reviewed += bytes.len;
    bytes = span_after(bytes, MIN(shown_already, bytes.len));

    const char *last = bytes.len ? memrchr(bytes.data, '\n', bytes.len) : NULL;
    if (last && stream->held.len) {
        size_t first_line = (size_t)((char *)rawmemchr(bytes.data, '\n') - bytes.data) + 1;
        buf_add(&stream->held, bytes.data, first_line);
        bytes = span_after(bytes, first_line);
        if (show_held(capture, index, stream->held.len, err) < 0)
            return -1;
    }
    size_t lines = last ? (size_t)(last + 1 - bytes.data) : 0;
    if (show(capture, index, (struct span){ bytes.data, lines }, err) < 0)
        return -1;
    buf_add_span(&stream->held, span_after(bytes, lines));
    if (stream->held.len <= HELD_MAX)
        return 0;
    return show_held(capture, index, render_safe_length(buf_span(&stream->held)), err);
}

static int read_stored(struct capture *capture, int index, uint64_t offset, size_t len,
                       struct buf *out, struct error *err)
{
    if (open_files(capture, index, err) < 0)
        return -1;
    ssize_t got = pread(capture->stream[index].fd, buf_room(out, len), len, (off_t)offset);
    if (got != (ssize_t)len)
        return error_set(err, EIO, "the stored %s cannot be read back", stream_names[index]);
    out->len += len;
    return 0;
}

int capture_review(struct capture *capture, struct error *err)
{
    for (int i = 0; i < STREAMS; i++) {
        struct captured *stream = &capture->stream[i];
        size_t len = MIN(stream->size - stream->reviewed, SLICE);
        cleanup_buf struct buf slice = { 0 };
        if (len == 0)
            continue;
        if (read_stored(capture, i, stream->reviewed, len, &slice, err) < 0 ||
            digest(capture, i, buf_span(&slice), err) < 0)
            return -1;
        return 1;
    }
    return 0;
}

static int diverged(const struct capture *capture, int index, struct error *err)
{
    return error_set(err, EIO, "the %" PRIu64 " bytes of %s stored here differ from the sandbox's",
                     capture->stream[index].size, stream_names[index]);
}

static bool has_hash(const struct captured *stream, uint64_t hash)
{
    return XXH3_64bits_digest(&stream->hash) == hash;
}

int capture_add(struct capture *capture, int index, uint64_t offset, struct span bytes,
                const uint64_t *hash, struct error *err)
{
    struct captured *stream = &capture->stream[index];
    if (offset > stream->size)
        return diverged(capture, index, err);
    uint64_t end = offset + bytes.len;
    size_t overlap = MIN(stream->size - offset, bytes.len);
    cleanup_buf struct buf stored = { 0 };
    if (overlap && read_stored(capture, index, offset, overlap, &stored, err) < 0)
        return -1;
    if (overlap && memcmp(stored.data, bytes.data, overlap) != 0)
        return diverged(capture, index, err);

    bytes = span_after(bytes, overlap);
    if (open_files(capture, index, err) < 0)
        return -1;
    if (pwrite_all(stream->fd, bytes, stream->size) < 0)
        return error_errno(err, "cannot store %s in %s", stream_names[index], state_path());
    stream->size += bytes.len;
    if (digest(capture, index, bytes, err) < 0)
        return -1;
    return hash && end == stream->size && !has_hash(stream, *hash) ? diverged(capture, index, err)
                                                                   : 0;
}

int capture_check(const struct capture *capture, const struct stream_totals *totals, bool is_final,
                  struct error *err)
{
    for (int i = 0; i < STREAMS; i++) {
        const struct captured *stream = &capture->stream[i];
        bool agrees = stream->size == totals->size[i] ? has_hash(stream, totals->hash[i])
                                                      : stream->size > totals->size[i] && !is_final;
        if (!agrees)
            return diverged(capture, i, err);
    }
    return 0;
}

bool capture_holds_line(const struct capture *capture)
{
    return capture->stream[STDOUT].held.len || capture->stream[STDERR].held.len;
}

int capture_show_held(struct capture *capture, bool is_last, struct error *err)
{
    for (int i = 0; i < STREAMS; i++) {
        struct buf *held = &capture->stream[i].held;
        if (show_held(capture, i, is_last ? held->len : render_safe_length(buf_span(held)), err) <
            0)
            return -1;
        buf_trim(held);
    }
    return 0;
}
