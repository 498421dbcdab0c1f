#include "providers/runs/quota.h"

#include "common/file.h"
#include "journal/state.h"
#include "providers/runs/roster.h"
#include "providers/sandbox/journal.h"

#define RUN_OVERHEAD (24 * KIB) /* a block for its folder, and one for each of its files */

uint64_t stored_output(const struct sandbox *sandbox, const char *run)
{
    cleanup_free char *dir = xasprintf("%s/runs/%s", sandbox->journal->dir, run);
    return journal_file_size(dir, "stdout") + journal_file_size(dir, "stderr");
}

void run_weigh(struct run *run)
{
    struct footprint footprint = { 0 }, *total = &roster_of(run->sandbox)->listed;
    if (run->is_listed) {
        footprint.disk = RUN_OVERHEAD + run->output_size + run->record_size;
        if (run_has_ended(run)) /* journal/info has the command too */
            footprint.disk += run->draft[DRAFT_CMD].len + run->draft[DRAFT_ARGV].len;
        footprint.memory = run->env_names.len;
        for_each_row (draft, run->draft)
            footprint.memory += draft->len;
    }
    total->disk = total->disk - run->footprint.disk + footprint.disk;
    total->memory = total->memory - run->footprint.memory + footprint.memory;
    run->footprint = footprint;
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
