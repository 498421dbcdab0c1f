#include "fs/checkpoints.h"

#include "fs/diffs.h"
#include "fs/workspace/workspace.h"
#include "providers/checkpoints/checkpoint.h"
#include "providers/projects/diff.h"
#include "providers/projects/part.h"

/* Only over a link that is up: a crawler must not put the helper into every sandbox it passes. */
void refresh_checkpoints(const struct place *place, struct op *op)
{
    if (link_is_up(place->sandbox->link))
        checkpoints_refresh(place->sandbox, op);
    else
        op_finish(op, NULL);
}

static void confirm(const struct place *place, const char *name, struct op *op)
{
    checkpoint_confirm(place->sandbox, name, workspace_drop_checkpoint, op);
}

static void confirm_diff(const struct place *place, const char *name, struct op *op)
{
    bool is_versions = name[0] == '.' && !streq(name, UNDO_CHECKPOINT); /* see find_diff */
    confirm(place, name + is_versions, op);
}

static void list_as(const struct place *place, struct listing *listing, mode_t mode)
{
    for (const struct listed_checkpoint *each = checkpoints_first(place->sandbox); each;
         each = each->hh.next)
        if (!streq(each->name, UNDO_CHECKPOINT))
            listing_add(listing, each->name, mode);
}

static void list_directories(const struct place *place, struct listing *listing)
{
    list_as(place, listing, S_IFDIR);
}

static void list_files(const struct place *place, struct listing *listing)
{
    list_as(place, listing, S_IFREG);
}

static const struct entry *find_view(struct place *place, const char *name)
{
    static const struct entry row = { .mode = S_IFDIR | 0755,
                                      .is_view = true,
                                      .which = VIEW_CHECKPOINT };
    set_string(&place->name, name);
    return checkpoint_exists(place->sandbox, name) ? &row : NULL;
}

static void remove_checkpoint(const struct place *child, struct op *op)
{
    struct error err;
    if (project_check_drop(child->sandbox, child->name, &err) < 0) {
        op_finish(op, &err);
        return;
    }
    workspace_drop_checkpoint(child->sandbox, child->name);
    checkpoint_drop(child->sandbox, child->name, op);
}

static void fetch_changes(const struct place *place, struct op *op)
{
    checkpoint_changes(place->sandbox, place->name, op);
}

static const struct entry *find_changes(struct place *place, const char *name)
{
    static const struct entry row = { .mode = S_IFREG | 0400,
                                      .prepare = fetch_changes,
                                      .type = &fetched_file };
    return find_view(place, name) ? &row : NULL;
}

const struct changing_children checkpoint_views = { find_view, list_directories,
                                                    .remove = remove_checkpoint,
                                                    .confirm = confirm };
const struct changing_children checkpoint_changes_files = { find_changes, list_files,
                                                            .confirm = confirm };
const struct changing_children checkpoint_diffs = { find_diff, list_files,
                                                    .confirm = confirm_diff };

/* runs/ID/diff */

/* A checkpoint of that name may be from an earlier run with the same id, or from a fork's source.
 */
static const struct listed_checkpoint *checkpoint_of(const struct run *run)
{
    cleanup_free char *name = xasprintf(RUN_CHECKPOINT_PREFIX "%s", run->id);
    const struct listed_checkpoint *found = checkpoint_find(run->sandbox, name);
    return found && found->run_token && found->run_token == run->token ? found : NULL;
}

/* The list learns of a run's checkpoint when the run ends, or when its diff is first read. */
bool bind_run_diff(struct place *place)
{
    const struct run *run = place->run;
    return checkpoint_of(run) ||
           (checkpoints_each_run(place->sandbox) && run->phase == RUN_RUNNING && !run_is_main(run));
}

struct run_diff {
    struct run *run;
    struct op *op;
};

static void on_runs_saved(void *context, const struct error *err, struct span result)
{
    cleanup_free struct run_diff *diff = context;
    struct run *run = diff->run;
    const struct listed_checkpoint *start = checkpoint_of(run);
    cleanup_free char *end = xasprintf(RUN_CHECKPOINT_PREFIX "%s" RUN_END_SUFFIX, run->id);
    if (err)
        op_finish(diff->op, err);
    else if (!start)
        op_finish(diff->op, ERROR(ENOENT, "run %s has no checkpoint to compare with", run->id));
    else
        diff_open(run->sandbox, start->name, phase_knows_end(run->phase) ? end : NULL, DIFF_PATCH,
                  diff->op);
    run_unref(run);
}

void make_run_diff(const struct place *place, struct op *op)
{
    struct run_diff *diff = NEW(struct run_diff);
    *diff = (struct run_diff){ run_ref(place->run), op };
    checkpoints_await_runs(place->sandbox, op_then(on_runs_saved, diff));
}
