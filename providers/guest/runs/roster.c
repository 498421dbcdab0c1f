/* Every run that the sandbox has: the index, the numbering, and what an earlier supervisor left. */
#include "common/file.h"
#include "providers/guest/runs/process_tree.h"
#include "providers/guest/runs/run.h"
#include "providers/guest/runs/runs.h"
#include "providers/guest/runs/shell.h"

#include <inttypes.h>
#include <signal.h>
#include <utlist.h>

/* A spool is named ORDER-TOKEN-ID, so the directory's listing is the index. */
#define SPOOL_NAME "%" PRIu64 "-%" PRIx64 "-%s"
#define NUMBER_FILE GUEST_RUNS "/last-number"

enum {
    NUMBER_DIGITS = 18,
    LEFTOVERS_MS = 3000
};

struct index_reader {
    struct channel *channel;
    struct index_reader *prev, *next;
};

static struct index_item *entries; /* in order */
static struct index_reader *followers;
static uint64_t last_order, last_number;

struct index_item *roster_find(const char *id)
{
    struct index_item *entry;
    HASH_FIND_STR(entries, id, entry);
    return entry;
}

uint64_t roster_last(void)
{
    return last_order;
}

/* The number is overwritten in place and has a fixed width, so this works on a full disk. */
static int save_number(uint64_t number)
{
    if (number <= last_number)
        return 0;
    last_number = number;
    cleanup_free char *text = xasprintf("%020" PRIu64 "\n", number);
    cleanup_close int fd = open_in_runs(NUMBER_FILE, O_WRONLY);
    return fd < 0 ? -1 : pwrite_all(fd, span_of(text), 0);
}

/* Gives 0 for an id that is not a run number. */
static uint64_t number_of(const char *id)
{
    size_t digits = strspn(id, "0123456789");
    return id[digits] || digits > NUMBER_DIGITS || *id == '0' ? 0 : strtoull(id, NULL, 10);
}

void reserve_service(struct channel *channel, struct reader *args)
{
    uint64_t least = get_u64(args);
    if (refuse_bad_args(channel, args))
        return;
    cleanup_buf struct buf result = { 0 };
    struct error err;
    if (save_number(MAX(least, last_number + 1)) < 0) {
        error_format_errno(&err, "cannot record the run in %s", guest.path);
        channel_close(channel, &err, NO_BYTES);
        return;
    }
    put_u64(&result, last_number);
    channel_close(channel, NULL, buf_span(&result));
}

static void put_entry(struct buf *out, const struct index_item *entry)
{
    size_t mark = message_begin(out, INDEX_RUN);
    put_string(out, entry->id);
    put_u64(out, entry->token);
    put_u32(out, entry->flags);
    message_end(out, mark);
}

void roster_announce(struct span messages)
{
    struct index_reader *follower;
    DL_FOREACH (followers, follower)
        channel_write(follower->channel, messages);
}

static void on_follower_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct index_reader *follower = channel->owner;
    DL_DELETE(followers, follower);
    free(follower);
}

void index_service(struct channel *channel, struct reader *args)
{
    static const struct channel_ops ops = { .closed = on_follower_closed };
    struct index_reader *follower = NEW(struct index_reader);
    follower->channel = channel;
    DL_APPEND(followers, follower);
    channel_accept(channel, &ops, follower);

    cleanup_buf struct buf messages = { 0 };
    for (const struct index_item *entry = entries; entry; entry = entry->hh.next)
        put_entry(&messages, entry);
    put_shells(&messages);
    message_end(&messages, message_begin(&messages, INDEX_CURRENT));
    channel_write(channel, buf_span(&messages));
}

static struct index_item *add_entry(const char *id, uint64_t token, uint64_t order)
{
    struct index_item *entry = NEW(struct index_item);
    entry->id = xstrdup(id);
    entry->token = token;
    entry->order = order;
    HASH_ADD_KEYPTR(hh, entries, entry->id, strlen(id), entry);
    last_order = MAX(last_order, order);
    save_number(number_of(id));
    return entry;
}

static char *spool_path(const struct index_item *entry)
{
    return xasprintf(GUEST_RUNS "/" SPOOL_NAME, entry->order, entry->token, entry->id);
}

struct index_item *roster_add(const struct run_spec *spec)
{
    struct index_item *entry = add_entry(spec->id, spec->token, last_order + 1);
    cleanup_free char *path = spool_path(entry);
    cleanup_buf struct buf message = { 0 };
    entry->flags = spec->flags;
    entry->spool = spool_new(path);
    entry->spool->is_transient = spec->flags & RUN_TRANSIENT;
    put_entry(&message, entry);
    roster_announce(buf_span(&message));
    return entry;
}

static int remove_entry(struct index_item *entry, struct error *err)
{
    if (entry->run)
        return error_set(err, EBUSY, "run %s still has processes: kill it first", entry->id);
    cleanup_buf struct buf outline = { 0 };
    if (!entry->spool->is_transient)
        spool_outline(entry->spool, &outline);
    if (spool_remove(entry->spool) < 0)
        return error_errno(err, "cannot remove run %s from %s", entry->id, guest.path);
    if (outline.len)
        removed_run_remember(entry->token, buf_span(&outline));
    HASH_DEL(entries, entry);
    free(entry->id);
    free(entry);
    return 0;
}

void remove_service(struct channel *channel, struct reader *args)
{
    struct index_item *entry = roster_find(get_string(args));
    struct error err;
    if (entry && args->rest.len && get_u64(args) != entry->token)
        entry = NULL; /* another run has its name now */
    if (!refuse_bad_args(channel, args))
        channel_close(channel, entry && remove_entry(entry, &err) < 0 ? &err : NULL, NO_BYTES);
}

static bool kill_if_marked(pid_t pid, void *found)
{
    cleanup_free char *id = pid == getpid() ? NULL : marked_run(pid);
    if (id) {
        kill(pid, SIGKILL);
        *(bool *)found = true;
    }
    return true;
}

/* Keepers kill their runs when the supervisor dies. This is for when they died with it. */
static void kill_leftovers(void)
{
    uint64_t began = monotonic_ms();
    for (bool found = true; found && monotonic_ms() - began < LEFTOVERS_MS; usleep(1000)) {
        found = false;
        each_pid(kill_if_marked, &found);
    }
}

static void finish_spool(const struct index_item *entry, bool has_end)
{
    struct run_spec blank = { entry->id, entry->token, .command = NO_BYTES, .env = NO_BYTES };
    struct run_end end = {
        .time = realtime_ns(),
        .outcome = OUTCOME_LOST,
        .reason = "the sandbox or its helper died before the run ended",
    };
    if (spool_size(entry->spool) == 0)
        spool_begin(entry->spool, &blank);
    if (!has_end)
        spool_end(entry->spool, &end);
    spool_done(entry->spool, NULL);
}

static void recover_name(int dir, const char *name)
{
    char *rest;
    uint64_t order = strtoull(name, &rest, 10);
    uint64_t token = order && *rest == '-' ? strtoull(rest + 1, &rest, 16) : 0;
    if (order && *rest == '-' && !roster_find(rest + 1))
        add_entry(rest + 1, token, order);
    else if (after_prefix(name, SCRIPT_PREFIX))
        unlinkat(dir, name, 0);
}

static int by_order(const struct index_item *a, const struct index_item *b)
{
    return (a->order > b->order) - (a->order < b->order);
}

int runs_init(struct error *err)
{
    cleanup_dir DIR *dir = open_dir(guest.dir, GUEST_RUNS);
    if (!dir)
        return errno == ENOENT ? 0 : error_errno(err, "cannot read %s/" GUEST_RUNS, guest.path);
    cleanup_buf struct buf number = { 0 };
    read_file(guest.dir, NUMBER_FILE, KIB, &number);
    last_number = strtoull(buf_string(&number), NULL, 10);
    for (struct dirent *file; (file = next_entry(dir));)
        recover_name(dirfd(dir), file->d_name);
    HASH_SORT(entries, by_order);

    bool has_killed = false;
    for (struct index_item *entry = entries; entry; entry = entry->hh.next) {
        cleanup_free char *path = spool_path(entry);
        bool has_end;
        entry->spool = spool_recover(path, &has_end);
        entry->flags = spool_flags(entry->spool);
        if (entry->spool->is_done)
            continue;
        if (!has_killed)
            kill_leftovers();
        has_killed = true;
        finish_spool(entry, has_end);
    }
    return 0;
}

const char *runs_only_busy(void)
{
    return live_runs && !live_runs->next ? live_runs->entry->id : NULL;
}

const char *runs_first_busy(void)
{
    return live_runs ? live_runs->entry->id : NULL;
}
