/*
 * How removed runs ended. One mount may prune a run while another is away and still has it as
 * running. That one must learn the true exit status, so it is kept, without the command or output.
 */
#include "common/file.h"
#include "providers/guest/guest.h"
#include "providers/guest/runs/spool.h"

#include <stdio.h>

/* Messages of a u64 token and the bytes of a spool's records. A full file replaces the older one.
 */
#define NEWER_FILE GUEST_RUNS "/removed"
#define OLDER_FILE GUEST_RUNS "/removed.old"
#define FILE_MAX (2 * MIB)

/* This is best effort: a full disk must not stand in the way of the removal that frees it. */
void removed_run_remember(uint64_t token, struct span outline)
{
    cleanup_buf struct buf entry = { 0 };
    message_begin(&entry, SPOOL_REMOVED);
    put_u64(&entry, token);
    put_bytes(&entry, outline);
    message_end(&entry, 0);

    cleanup_close int fd = open_in_runs(NEWER_FILE, O_WRONLY);
    off_t size = lseek(fd, 0, SEEK_END);
    if (size < 0)
        return;
    bool is_torn = pwrite_all(fd, buf_span(&entry), (uint64_t)size) < 0 && ftruncate(fd, size) < 0;
    if (is_torn || (size_t)size > FILE_MAX)
        renameat(guest.dir, NEWER_FILE, guest.dir, OLDER_FILE);
}

static bool find_in_file(const char *path, uint64_t token, struct buf *records)
{
    cleanup_buf struct buf contents = { 0 };
    read_file(guest.dir, path, 2 * FILE_MAX, &contents);
    struct span rest = buf_span(&contents);
    for (struct message entry; message_next(&rest, FILE_MAX, &entry) > 0;) {
        if (get_u64(&entry.body) != token)
            continue;
        message_end(records, message_begin(records, SPOOL_REMOVED));
        buf_add_span(records, get_bytes(&entry.body));
        return true;
    }
    return false;
}

bool removed_run_find(uint64_t token, struct buf *records)
{
    return find_in_file(NEWER_FILE, token, records) || find_in_file(OLDER_FILE, token, records);
}
