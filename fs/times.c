/* The times of the tree's own files: when a thing was made, or when its value last changed. */
#include "fs/tree.h"
#include "journal/state.h"
#include "providers/checkpoints/checkpoint.h"
#include "providers/runs/roster.h"

static int64_t started_at;

__attribute__((constructor)) static void note_start(void)
{
    started_at = realtime_ns();
}

/* Of a file in the state directory; 0 if it is missing. */
static int64_t stored_time(const char *path)
{
    struct stat st = { 0 };
    fstatat(state_dir(), path, &st, AT_SYMLINK_NOFOLLOW);
    return st.st_mtim.tv_sec * INT64_C(1000000000) + st.st_mtim.tv_nsec;
}

static int64_t error_time(const struct place *place)
{
    if (place->run)
        return place->run->error_at;
    return place->sandbox    ? place->sandbox->last_error.time
           : place->provider ? place->provider->last_error.time
                             : mount_error.time;
}

static int64_t run_time(const struct run *run, const struct entry *entry)
{
    if (!S_ISREG(entry->mode) || entry->verb || entry->type == &draft_file)
        return run->made_at;
    if (run_has_ended(run))
        return run->ended_here_at;
    return entry->render == render_run_exit ? run->made_at : MAX(run->started_at, run->made_at);
}

/* Its record is replaced whenever its state, options or ports change. */
static int64_t sandbox_time(struct sandbox *sandbox, const struct entry *entry)
{
    if (entry->name && streq(entry->name, "runs"))
        return roster_of(sandbox)->changed_at;
    if (entry->type != &value_file || entry->render == render_capabilities)
        return 0;
    cleanup_free char *record = xasprintf("records/%s/sandbox.json", sandbox->path);
    return stored_time(record);
}

/* Gives 0 for what has not changed since its sandbox was made. */
static int64_t own_time(const struct place *place, const struct entry *entry)
{
    if (entry->render == render_error)
        return error_time(place) ?: place->run ? place->run->made_at : 0;
    if (entry->render == render_stats || entry->render == render_providers)
        return realtime_ns();
    if (place->name && (after_prefix(place->name, "journal/") || entry->changing == &journal_files))
        return stored_time(place->name);
    if (place->run)
        return run_time(place->run, entry);
    if (!place->sandbox)
        return 0;
    const struct listed_checkpoint *checkpoint =
        place->name && !entry->name ? checkpoint_find(place->sandbox, place->name) : NULL;
    return checkpoint ? checkpoint->made_at : sandbox_time(place->sandbox, entry);
}

struct timespec node_time(const struct tree_node *node)
{
    const struct place *place = &node->place;
    int64_t ns = own_time(place, node->key.entry);
    if (ns <= 0)
        ns = place->sandbox && place->sandbox->created_at ? place->sandbox->created_at : started_at;
    return (struct timespec){ ns / 1000000000, ns % 1000000000 };
}
