#include "providers/sandbox/journal.h"

#include "common/file.h"
#include "journal/state.h"
#include "providers/sandbox/part.h"

#include <inttypes.h>

#define JOURNAL_LIMIT (32 * GIB)

/* Whether an earlier sandbox of that name left something that a new one would overwrite. */
static bool holds_work(const char *sandbox)
{
    cleanup_free char *dir = xasprintf("journal/%s", sandbox);
    return journal_has_runs(sandbox) || journal_file_size(dir, "diff") ||
           journal_file_size(dir, "commits");
}

struct journal *sandbox_journal(struct sandbox *sandbox, struct error *err)
{
    if (!sandbox->journal && !sandbox->is_listed)
        error_format(err, ENODEV, "%s is gone", sandbox->path);
    else if (!sandbox->journal)
        sandbox->journal =
            journal_open(sandbox->path, !sandbox->is_recorded && holds_work(sandbox->path), err);
    return sandbox->journal;
}

static void commit(struct sandbox *sandbox)
{
    struct error err;
    if (journal_commit(sandbox->journal, &err) < 0)
        sandbox_set_error(sandbox, &err);
}

void sandbox_event(struct sandbox *sandbox, const char *type, json_t *details)
{
    struct error err;
    if (!sandbox_journal(sandbox, &err)) {
        json_decref(details);
        return;
    }
    journal_event(sandbox->journal, NULL, NULL, type, details);
    commit(sandbox);
}

void sandbox_say(struct sandbox *sandbox, const char *format, ...)
{
    struct error line, err;
    va_list args;
    va_start(args, format);
    error_vformat(&line, 0, format, args);
    va_end(args);
    if (!sandbox_journal(sandbox, &err))
        return;
    journal_say(sandbox->journal, "-", '#', span_of(line.text));
    commit(sandbox);
    journal_rest(sandbox->journal);
}

uint64_t journal_file_size(const char *dir, const char *name)
{
    cleanup_free char *path = xasprintf("%s/%s", dir, name);
    struct stat st = { 0 };
    fstatat(state_dir(), path, &st, 0);
    return (uint64_t)st.st_size;
}

/* Events count twice, since the mount's own file has them too. */
uint64_t journal_bytes(const struct sandbox *sandbox)
{
    const struct journal *journal = sandbox->journal;
    uint64_t of_parts = 0;
    for_each_part (part, journal_bytes)
        of_parts += part->journal_bytes(sandbox);
    if (!journal || !journal->dir)
        return of_parts;
    if (journal->output >= 0)
        return of_parts + journal->output_size + 2 * journal->events.size;
    return of_parts + journal_file_size(journal->dir, "output") +
           2 * journal_file_size(journal->dir, "events");
}

uint64_t journal_limit(const struct sandbox *sandbox)
{
    uint64_t usual = options_number(&sandbox->provider->defaults, "journal-limit", JOURNAL_LIMIT);
    return options_number(&sandbox->options, "journal-limit", usual);
}

uint64_t journal_room(struct sandbox *sandbox, struct error *err)
{
    uint64_t limit = journal_limit(sandbox), room = limit - MIN(limit, journal_bytes(sandbox));
    bool was_full = sandbox->is_journal_full;
    sandbox->is_journal_full = !room;
    if (room)
        return room;
    if (!was_full)
        sandbox_event(sandbox, "journal.full", json_pack("{s:I}", "limit", (json_int_t)limit));
    error_format(err, EDQUOT,
                 "the journals of %s have reached its journal-limit of %" PRIu64
                 " bytes: empty journal/output, prune runs, or raise it with ctl/set",
                 sandbox->path, limit);
    return 0;
}
