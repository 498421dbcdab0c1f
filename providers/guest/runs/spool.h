/*
 * A spool is a run's spool_record messages, in a file that only grows. Records that the disk
 * refuses wait in memory, so a run on a full disk can still be seen to end.
 */
#pragma once

#include "common/mux.h"
#include "common/protocol.h"
#include "providers/guest/loop.h"

/* What precedes the output in its record. */
#define OUTPUT_HEADER ((size_t)MESSAGE_HEADER + 1 + 8 + 8)

struct spool {
    char *path;          /* in the helper's directory */
    int fd;              /* open while it is written or read */
    uint64_t stored;     /* bytes in the file */
    struct buf unstored; /* the records after those */
    struct guest_timer retry;
    struct stream_totals totals;
    struct hashes *hashes;
    bool is_transient; /* its file has no name, so it is open for as long as it exists */
    bool is_erased;    /* it has no file and no output, and takes none */
    bool is_done, is_removed;
    struct feed *feeds;
};

/* Opens a file of GUEST_RUNS, by its path in the helper's directory, and makes what is missing. */
int open_in_runs(const char *path, int flags);

/* Of a list of NAME=VALUE, only the names may leave the sandbox. */
void list_add_names(struct buf *names, struct span env);

struct spool *spool_new(const char *path);
/* Takes over an earlier supervisor's. If it is not done, `has_end` says whether it has ended. */
struct spool *spool_recover(const char *path, bool *has_end);
/* It is freed once its readers have finished. */
int spool_remove(struct spool *spool);

/* Adds to `out` the records that say how the run went: all but its spec and its output. */
void spool_outline(struct spool *spool, struct buf *out);
/* Drops the file of a transient spool, and keeps its outline in memory. Its feeds are closed. */
void spool_erase(struct spool *spool);
/* The flags of the run_spec that it begins with. */
uint32_t spool_flags(struct spool *spool);

/* These always add their record. They give -1, with errno, if the disk has not taken it. */
int spool_begin(struct spool *spool, const struct run_spec *spec);
int spool_started(struct spool *spool, pid_t pid);
/* `record` has OUTPUT_HEADER bytes to spare, then `len` of output. */
int spool_output(struct spool *spool, int stream, char *record, size_t len);
int spool_end(struct spool *spool, const struct run_end *end);
/* `loss` says why output after the end was dropped, or is NULL. */
int spool_done(struct spool *spool, const char *loss);

static inline uint64_t spool_size(const struct spool *spool)
{
    return spool->stored + spool->unstored.len;
}

/* Gives spool->fd. */
int spool_open_to_read(struct spool *spool);
/* Like pread, but 0 is an error. */
ssize_t spool_read(struct spool *spool, char *into, size_t len, uint64_t at);

/* For stepping from record to record without a system call for each. All zeros to begin with. */
struct spool_window {
    uint64_t at;
    size_t len;
    char bytes[8 * KIB];
};

struct record_head {
    uint8_t type, stream;
    size_t size;                /* of the whole record */
    uint64_t offset, end, hash; /* in its stream, if it is output */
};

/* Whether a whole record is there. */
bool spool_peek(struct spool *spool, struct spool_window *window, uint64_t at,
                struct record_head *head);
/* Gives up what only a reader or a writer needs, if there is neither. May free it. */
void spool_rest(struct spool *spool);

/* feed.c: sends the spool down a channel, as SERVICE_SPOOL says. */
void feed_start(struct spool *spool, struct channel *channel, const uint64_t held[STREAMS]);
/* The spool has grown by `record`. */
void feeds_offer(struct spool *spool, struct span record);
void feeds_close(struct spool *spool, const struct error *why);
/* Whether a reader that had caught up, and is still reading, has fallen far behind. */
bool feeds_lag(const struct spool *spool);

/* removed.c: how the runs that were removed last had ended. */
void removed_run_remember(uint64_t token, struct span outline);
/* Adds the records to send in place of its spool, if it is remembered. */
bool removed_run_find(uint64_t token, struct buf *records);
