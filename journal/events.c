#include "journal/events.h"

#include "common/file.h"
#include "common/log.h"
#include "journal/state.h"
#include "journal/step.h"

#include <stdio.h>

#define ALL_EVENTS "journal/events"
#define SEQ_KEY "{\"seq\":"

static struct event_log all;

/* Takes up the numbering from the last line, and says whether that line is whole. */
static bool load(struct event_log *log, int fd, uint64_t size)
{
    char tail[16 * KIB + 1];
    uint64_t from = size - MIN(size, sizeof tail - 1);
    ssize_t len = MAX(pread(fd, tail, sizeof tail - 1, (off_t)from), 0);
    tail[len] = '\0';
    for (ssize_t at = len - 1; at >= 0; at--) {
        const char *number = after_prefix(tail + at, SEQ_KEY);
        if (number && (at == 0 || tail[at - 1] == '\n')) {
            log->seq = strtoull(number, NULL, 10);
            break;
        }
    }
    log->is_loaded = true;
    return len == 0 || tail[len - 1] == '\n';
}

void event_add(struct event_log *log, const char *path, json_t *event)
{
    /* A size that we did not expect means that a write failed, or that someone emptied it. */
    struct stat st = { 0 };
    bool is_whole = true;
    if (fstatat(state_dir(), path, &st, 0) < 0 || !log->is_loaded ||
        log->size != (uint64_t)st.st_size) {
        cleanup_close int fd = openat(state_dir(), path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
        is_whole = load(log, fd, (uint64_t)st.st_size);
        log->seq -= log->is_first_unconfirmed && st.st_size == 0;
    }
    log->is_first_unconfirmed = st.st_size == 0;
    struct buf *line = step_write(path, -1, (uint64_t)st.st_size);
    buf_puts(line, is_whole ? "" : "\n");
    json_object_set_new(event, "seq", json_integer((json_int_t)++log->seq));
    buf_add_json(line, event, false);
    log->size = (uint64_t)st.st_size + line->len;
}

static void log_event(json_t *event)
{
    cleanup_json json_t *details = json_copy(event);
    static const char *const said_apart[] = { "seq", "time", "sandbox", "type" };
    for_each_row (key, said_apart)
        json_object_del(details, *key);
    cleanup_free char *text = json_dumps(details, JSON_COMPACT);
    log_line("%s: %s %s", dig_text_or(event, "sandbox", "mount"), dig_text(event, "type"),
             text && json_object_size(details) ? text : "");
}

void event_add_to_all(json_t *event)
{
    if (log_level >= LOG_ACTIONS)
        log_event(event);
    event_add(&all, ALL_EVENTS, event);
}

json_t *event_new(const char *type, const char *sandbox, const char *run, json_t *details)
{
    json_t *event =
        json_pack("{s:i, s:o, s:s?, s:s, s:s*}", "seq", 0, "time", json_time(realtime_ns()),
                  "sandbox", sandbox, "type", type, "run", run);
    if (details)
        json_object_update(event, details);
    json_decref(details);
    return event;
}

void event_of_mount(const char *type, json_t *details)
{
    cleanup_json json_t *event = event_new(type, NULL, NULL, details);
    struct error err;
    event_add_to_all(event);
    if (step_commit(&err) < 0)
        log_line("%s", err.text);
}

void events_rotate(uint64_t limit)
{
    if (all.size <= limit)
        return;
    step_forget();
    if (renameat(state_dir(), ALL_EVENTS, state_dir(), ALL_EVENTS ".old") == 0)
        event_of_mount("journal.rotated", NULL);
}
