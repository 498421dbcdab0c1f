/* What a sandbox's runs may take of the host's disk and memory, whatever its helper says. */
#include "common/file.h"
#include "journal/state.h"
#include "providers/runs/run.h"

#include <inttypes.h>

#define JOURNAL_LIMIT (32 * GIB)
#define RUN_OVERHEAD (24 * KIB) /* a block for its folder, and one for each of its files */

static uint64_t size_of(const char *dir, const char *name)
{
    cleanup_free char *path = xasprintf("%s/%s", dir, name);
    struct stat st = { 0 };
    fstatat(state_dir(), path, &st, 0);
    return (uint64_t)st.st_size;
}

uint64_t stored_output(const struct sandbox *sandbox, const char *run)
{
    cleanup_free char *dir = xasprintf("%s/runs/%s", sandbox->journal->dir, run);
    return size_of(dir, "stdout") + size_of(dir, "stderr");
}

void run_weigh(struct run *run)
{
    struct share share = { 0 }, *total = &roster_of(run->sandbox)->listed;
    if (run->is_listed) {
        share.disk = RUN_OVERHEAD + run->output_size + run->record_size;
        share.memory = run->env_names.len;
        for_each_row (draft, run->draft)
            share.memory += draft->len;
    }
    total->disk = total->disk - run->share.disk + share.disk;
    total->memory = total->memory - run->share.memory + share.memory;
    run->share = share;
}

void roster_weigh_archive(struct sandbox *sandbox, const char *name)
{
    roster_of(sandbox)->archives++;
    roster_of(sandbox)->archived_bytes += RUN_OVERHEAD + stored_output(sandbox, name);
}

void roster_find_archives(struct sandbox *sandbox, struct words *names)
{
    cleanup_free char *dir = xasprintf("journal/%s/runs", sandbox->path);
    cleanup_dir DIR *entries = open_dir(state_dir(), dir);
    for (struct dirent *entry; entries && (entry = next_entry(entries));)
        if (strchr(entry->d_name, '~'))
            words_add(names, entry->d_name);
}

void roster_weigh_archives(struct sandbox *sandbox)
{
    cleanup_words struct words names = { 0 };
    roster_of(sandbox)->archives = roster_of(sandbox)->archived_bytes = 0;
    roster_find_archives(sandbox, &names);
    for (size_t i = 0; i < names.count; i++)
        roster_weigh_archive(sandbox, names.word[i]);
}

/* Events count twice, since the mount's own file has them too. */
uint64_t journal_bytes(const struct sandbox *sandbox)
{
    const struct journal *journal = sandbox->journal;
    const struct roster *roster = sandbox->roster;
    uint64_t runs = roster ? roster->listed.disk + roster->archived_bytes : 0;
    if (!journal || !journal->dir)
        return runs;
    if (journal->output >= 0)
        return runs + journal->output_size + 2 * journal->events.size;
    return runs + size_of(journal->dir, "output") + 2 * size_of(journal->dir, "events");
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

int roster_check_commands(struct sandbox *sandbox, struct error *err)
{
    if (roster_of(sandbox)->listed.memory < COMMANDS_MAX)
        return 0;
    return error_set(err, EDQUOT, "the runs of %s have %zu MiB of commands: prune some",
                     sandbox->path, COMMANDS_MAX / MIB);
}

int roster_check_room(struct sandbox *sandbox, struct error *err)
{
    const struct roster *roster = roster_of(sandbox);
    if (HASH_COUNT(roster->runs) + roster->archives >= RUNS_MAX)
        return error_set(err, EDQUOT, "%s has %d runs: prune some", sandbox->path, RUNS_MAX);
    return journal_room(sandbox, err) ? roster_check_commands(sandbox, err) : -1;
}
