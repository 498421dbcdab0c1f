/*
 * Watches what the daemon has been told of, and reports changes, coalesced by name.
 *
 * Files have watches of their own while there are plenty, since a directory hears nothing of a
 * change that is made through a hard link elsewhere.
 */
#include "providers/guest/files/worker.h"
#include "providers/guest/mappings.h"

#include <poll.h>
#include <sys/inotify.h>

#define FILE_MASK (IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_DONT_FOLLOW)
#define FOLDER_MASK (FILE_MASK | IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR | IN_EXCL_UNLINK)

enum {
    EVENTS_MAX = 32768,
    MOVE_MS = 20, /* for the second half of a rename */
                  /* The lowest default of max_user_watches, used if the real one cannot be read. */
    SYSTEM_WATCHES = 8192,
    /* The user's other programs draw on the same allowance. */
    FOLDER_SHARE = 2,
    FILE_SHARE = 8,
};

static const struct {
    uint32_t kernel, ours;
} meanings[] = {
    { IN_CREATE, EVENT_CREATED },      { IN_DELETE | IN_MOVED_FROM, EVENT_DELETED },
    { IN_MOVED_TO, EVENT_MOVED_HERE }, { IN_MODIFY, EVENT_MODIFIED },
    { IN_CLOSE_WRITE, EVENT_CLOSED },  { IN_ATTRIB, EVENT_ATTRIB },
    { IN_IGNORED, EVENT_UNWATCHED },   { IN_ISDIR, EVENT_OF_FOLDER },
};

struct event {
    UT_hash_handle hh;
    uint32_t bits;
    char *old_name;
    struct key {
        int watch;
        char name[NAME_MAX + 1];
    } key;
};

int watcher_fd = -1;

static struct {
    uint64_t count, allowance;
    int newest;
    struct event *events;
    bool has_overflowed;
    bool is_mid_move;
    bool is_own_close;
    uint32_t move_cookie;
    struct key moved;
} watcher;

void watcher_start(void)
{
    static const char *const limits[] = { "/proc/sys/fs/inotify/max_user_watches",
                                          "/proc/sys/user/max_inotify_watches" };
    watcher_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    watcher.allowance = UINT64_MAX;
    for_each_row (path, limits) {
        cleanup_buf struct buf text = { 0 };
        if (read_file(AT_FDCWD, *path, KIB, &text) == 0)
            watcher.allowance = MIN(watcher.allowance, strtoull(buf_string(&text), NULL, 10));
    }
    if (watcher.allowance == UINT64_MAX)
        watcher.allowance = SYSTEM_WATCHES;
}

uint32_t watch_add(int dir, const char *name, bool is_folder)
{
    if (watcher.count >= watcher.allowance / (is_folder ? FOLDER_SHARE : FILE_SHARE))
        return 0;
    if (dir != AT_FDCWD && fchdir(dir) < 0)
        return 0;
    int watch =
        inotify_add_watch(watcher_fd, *name ? name : ".", is_folder ? FOLDER_MASK : FILE_MASK);
    if (watch > watcher.newest) {
        watcher.newest = watch;
        watcher.count++;
        if (is_folder) /* a file in it may have been mapped and closed unseen */
            mappings_forget_if_old();
    }
    return (uint32_t)MAX(watch, 0);
}

int serve_unwatch(struct request *request)
{
    inotify_rm_watch(watcher_fd, (int)get_u32(&request->args));
    return 0;
}

static void note_event(const struct inotify_event *raw)
{
    if (raw->mask & IN_IGNORED && watcher.count)
        watcher.count--;
    if (raw->mask & (IN_CLOSE_WRITE | IN_Q_OVERFLOW) && !watcher.is_own_close)
        mappings_forget();
    watcher.has_overflowed |= raw->mask & IN_Q_OVERFLOW || HASH_COUNT(watcher.events) >= EVENTS_MAX;
    if (watcher.has_overflowed && !(raw->mask & IN_IGNORED))
        return;

    struct key key = { .watch = raw->wd };
    size_t name_len = strnlen(raw->name, MIN(raw->len, NAME_MAX));
    size_t key_len = offsetof(struct key, name) + name_len;
    memcpy(key.name, raw->name, name_len);
    struct event *event;
    HASH_FIND(hh, watcher.events, &key, key_len, event); /* NOLINT(*-core.*): all of it is set */
    if (!event) {
        event = NEW(struct event);
        event->key = key;
        HASH_ADD(hh, watcher.events, key, key_len, event);
    }
    for_each_row (meaning, meanings)
        event->bits |= raw->mask & meaning->kernel ? meaning->ours : 0;

    watcher.is_mid_move = raw->mask & IN_MOVED_FROM;
    if (watcher.is_mid_move) {
        watcher.move_cookie = raw->cookie;
        watcher.moved = key;
    } else if (raw->mask & IN_MOVED_TO && raw->cookie == watcher.move_cookie &&
               raw->wd == watcher.moved.watch) {
        set_string(&event->old_name, watcher.moved.name);
        /* It is added again, so that it is reported after the event for the old name. */
        HASH_DEL(watcher.events, event);
        HASH_ADD(hh, watcher.events, key, key_len, event);
    }
}

void collect_events(void)
{
    static _Alignas(struct inotify_event) char batch[64 * KIB];
    const ssize_t full = sizeof batch - sizeof(struct inotify_event) - NAME_MAX - 16;
    /* Bounded, since a busy sandbox never lets the queue run dry. */
    ssize_t got = full;
    for (int reads = 0; watcher_fd >= 0 && got >= full; reads++) {
        if (reads == 256) {
            watcher.has_overflowed = true;
            break;
        }
        got = read(watcher_fd, batch, sizeof batch);
        for (ssize_t at = 0; at < got;) {
            const struct inotify_event *raw = (const void *)(batch + at);
            note_event(raw);
            at += (ssize_t)(sizeof *raw + raw->len);
        }
    }
}

bool has_events(void)
{
    return watcher.events || watcher.has_overflowed;
}

void report_events(bool are_own)
{
    collect_events();
    if (watcher.is_mid_move && !are_own &&
        poll(&(struct pollfd){ watcher_fd, POLLIN, 0 }, 1, MOVE_MS) > 0)
        collect_events();
    watcher.is_mid_move = false;
    struct event *event = watcher.events;
    HASH_CLEAR(hh, watcher.events);
    while (event) {
        struct buf *out = answer_begin(ANSWER_EVENT);
        put_u32(out, (uint32_t)event->key.watch);
        put_string(out, event->key.name);
        put_u32(out, event->bits);
        put_string(out, event->old_name);
        put_u8(out, are_own);
        answer_end();
        struct event *next = event->hh.next;
        free(event->old_name);
        free(event);
        event = next;
    }
    if (watcher.has_overflowed) {
        answer_begin(ANSWER_OVERFLOW);
        answer_end();
    }
    watcher.has_overflowed = false;
}

void report_own_close(void)
{
    watcher.is_own_close = true;
    report_events(true);
    watcher.is_own_close = false;
}
