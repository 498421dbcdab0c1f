#include "journal/journal.h"

#include "common/file.h"
#include "journal/recent.h"
#include "journal/render.h"
#include "journal/state.h"
#include "journal/step.h"
#include "journal/trash.h"

#include <inttypes.h>
#include <stdio.h>

/*
 * The journal that has each sandbox's name now. That of a destroyed sandbox may still write its
 * last events after the name is used again.
 */
static struct journal *name_holders;

static void give_up_name(struct journal *journal, const char *new_dir)
{
    if (journal->holds_name)
        HASH_DEL(name_holders, journal);
    journal->holds_name = false;
    set_string(&journal->dir, new_dir);
    journal_rest(journal);
}

static void tell_holder(const char *dir, const char *new_dir)
{
    const char *sandbox = after_prefix(dir, "journal/");
    struct journal *holder = NULL;
    if (sandbox)
        HASH_FIND_STR(name_holders, sandbox, holder);
    if (holder)
        give_up_name(holder, new_dir);
}

static bool is_archived(const char *dir, uint64_t number)
{
    cleanup_free char *path = xasprintf("%s~%" PRIu64, dir, number);
    return faccessat(state_dir(), path, F_OK, 0) == 0;
}

/*
 * Finds a free N for NAME~N by bisection, since a name that is reused every few seconds has
 * thousands.
 */
static uint64_t free_number(const char *dir)
{
    uint64_t taken = 0, vacant = 1;
    for (; is_archived(dir, vacant); vacant *= 2)
        taken = vacant;
    while (vacant - taken > 1) {
        uint64_t middle = taken + (vacant - taken) / 2;
        *(is_archived(dir, middle) ? &taken : &vacant) = middle;
    }
    return vacant;
}

static int archive(const char *dir)
{
    if (faccessat(state_dir(), dir, F_OK, 0) < 0)
        return 0;
    step_forget();
    cleanup_free char *earlier = xasprintf("%s~%" PRIu64, dir, free_number(dir));
    if (renameat(state_dir(), dir, state_dir(), earlier) < 0)
        return -1;
    tell_holder(dir, earlier);
    return 0;
}

int journal_make_file(const char *dir, const char *name)
{
    cleanup_free char *path = xasprintf("%s/%s", dir, name);
    return mknodat(state_dir(), path, S_IFREG | 0600, 0) == 0 || errno == EEXIST ? 0 : -1;
}

struct journal *journal_open(const char *sandbox, bool is_new, struct error *err)
{
    cleanup_free char *dir = xasprintf("journal/%s", sandbox);
    if ((is_new && archive(dir) < 0) || make_dirs(state_dir(), dir, 0700) < 0 ||
        journal_make_file(dir, "output") < 0 || journal_make_file(dir, "events") < 0) {
        error_format_errno(err, "cannot make the journal %s/%s", state_path(), dir);
        return NULL;
    }
    tell_holder(dir, NULL);
    struct journal *journal = NEW(struct journal);
    journal->sandbox = xstrdup(sandbox);
    journal->dir = steal(&dir);
    journal->output = -1;
    journal->holds_name = true;
    HASH_ADD_KEYPTR(hh, name_holders, journal->sandbox, strlen(sandbox), journal);
    return journal;
}

void journal_archive_run(struct journal *journal, const char *run)
{
    cleanup_free char *dir = xasprintf("%s/runs/%s", journal->dir, run);
    archive(dir);
}

bool journal_has_runs(const char *sandbox)
{
    cleanup_free char *runs = xasprintf("journal/%s/runs", sandbox);
    return faccessat(state_dir(), runs, F_OK, 0) == 0;
}

void journal_rest(struct journal *journal)
{
    recent_close(&journal->output);
}

void journal_free(struct journal *journal)
{
    give_up_name(journal, NULL);
    free(journal->sandbox);
    free(journal);
}

int journal_discard(const char *dir, struct error *err)
{
    step_forget();
    if (trash_put(state_dir(), state_dir(), dir) < 0)
        return error_errno(err, "cannot remove %s/%s", state_path(), dir);
    tell_holder(dir, NULL);
    return 0;
}

void journal_event_in(struct journal *journal, unsigned files, const char *run,
                      struct event_log *run_log, const char *type, json_t *details)
{
    cleanup_json json_t *event = event_new(type, journal->sandbox, run, details);
    if ((files & IN_RUN_EVENTS) && journal->dir && run_log) {
        cleanup_free char *path = xasprintf("%s/runs/%s/events", journal->dir, run);
        event_add(run_log, path, event);
        step_tag(IN_RUN_EVENTS);
    }
    if ((files & IN_SANDBOX_EVENTS) && journal->dir) {
        cleanup_free char *path = xasprintf("%s/events", journal->dir);
        event_add(&journal->events, path, event);
        step_tag(IN_SANDBOX_EVENTS);
    }
    if (files & IN_MOUNT_EVENTS) {
        event_add_to_all(event);
        step_tag(IN_MOUNT_EVENTS);
    }
}

void journal_event(struct journal *journal, const char *run, struct event_log *run_log,
                   const char *type, json_t *details)
{
    journal_event_in(journal, EVERY_JOURNAL_FILE, run, run_log, type, details);
}

static void open_output(struct journal *journal, const char *path)
{
    char last = '\n';
    journal->output = openat(state_dir(), path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    off_t size = lseek(journal->output, 0, SEEK_END);
    journal->output_size = (uint64_t)MAX(size, 0);
    journal->is_mid_line =
        size > 0 && pread(journal->output, &last, 1, size - 1) == 1 && last != '\n';
}

/* Adds a write at the end of `output`, which ends an unfinished line unless that is to go on. */
static struct buf *begin_output(struct journal *journal, uint64_t line_end)
{
    cleanup_free char *path = xasprintf("%s/output", journal->dir);
    recent_use(&journal->output);
    if (journal->output < 0)
        open_output(journal, path);
    struct buf *out = step_write(path, journal->output, journal->output_size);
    step_tag(IN_OUTPUT);
    if (journal->is_mid_line && line_end != journal->output_size) {
        buf_putc(out, '\n');
        journal->is_mid_line = false;
    }
    return out;
}

static void add_lines(struct journal *journal, struct buf *out, const char *who, char mark,
                      struct span text)
{
    cleanup_free char *prefix = xasprintf("%s %c ", who, mark);
    render_lines(out, span_of(prefix), text, &journal->is_mid_line);
    if (journal->is_mid_line || !text.len)
        render_lines(out, span_of(prefix), span_of("\n"), &journal->is_mid_line);
}

void journal_say(struct journal *journal, const char *who, char mark, struct span text)
{
    if (!journal->dir)
        return;
    struct buf *out = begin_output(journal, 0);
    add_lines(journal, out, who, mark, text);
    journal->output_size += out->len;
}

void journal_say_end(struct journal *journal, const char *run, const char *reason, struct span text)
{
    if (!journal->dir)
        return;
    struct buf *out = begin_output(journal, 0);
    if (reason)
        add_lines(journal, out, run, '#', span_of(reason));
    add_lines(journal, out, run, '=', text);
    journal->output_size += out->len;
}

void journal_show(struct journal *journal, const struct excerpt *excerpt, uint64_t *line_end)
{
    if (!journal->dir)
        return;
    struct buf *out = begin_output(journal, *line_end), *recipe = step_recipe();
    put_bytes(recipe, buf_span(out));
    put_u8(recipe, journal->is_mid_line);
    put_string(recipe, excerpt->prefix);
    put_string(recipe, excerpt->path);
    put_u64(recipe, excerpt->offset);
    put_u32(recipe, (uint32_t)excerpt->bytes.len);
    render_lines(out, span_of(excerpt->prefix), excerpt->bytes, &journal->is_mid_line);
    *line_end = journal->output_size += out->len;
}

void journal_remake(struct reader *recipe, struct buf *out)
{
    buf_add_span(out, get_bytes(recipe));
    bool is_mid_line = get_u8(recipe);
    const char *prefix = get_string(recipe);
    cleanup_close int source = openat(state_dir(), get_string(recipe), O_RDONLY | O_CLOEXEC);
    uint64_t offset = get_u64(recipe);
    size_t len = get_u32(recipe);
    cleanup_free char *bytes = xrealloc(NULL, len);
    ssize_t got = pread(source, bytes, len, (off_t)offset);
    render_lines(out, span_of(prefix), (struct span){ bytes, (size_t)MAX(got, 0) }, &is_mid_line);
}

int journal_commit(struct journal *journal, struct error *err)
{
    if (step_commit(err) == 0)
        return 0;
    journal_rest(journal);
    return -1;
}
