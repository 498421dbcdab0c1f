#include "tools/apply/merge.h"

#include "tools/apply/ask_git.h"

const char conflict_edited_here[] = "deleted in the sandbox, and changed here";
const char conflict_deleted_here[] = "changed in the sandbox, and deleted here";

static int conflict(struct merge_step *step, struct version ours, const char *why)
{
    step->result = ours;
    step->conflict = why;
    step->has_markers = step->is_recorded = false;
    return 0;
}

static int merge_contents(struct merge_plan *plan, struct span base, struct version ours,
                          struct span theirs, struct merge_step *step, struct error *err)
{
    if (span_equal(ours.bytes, base) || span_equal(ours.bytes, theirs) ||
        span_equal(theirs, base)) {
        step->result.bytes = span_equal(theirs, base) ? ours.bytes : theirs;
        return 0;
    }
    if (is_binary(base) || is_binary(ours.bytes) || is_binary(theirs))
        return conflict(step, ours, "a binary file that both sides have changed");
    cleanup_buf struct buf merged = { 0 };
    int conflicts = git_merge_text(ours.bytes, base, theirs, &merged, err);
    step->result.bytes = changes_keep(&plan->memory, &merged);
    step->has_markers = conflicts > 0;
    step->conflict = conflicts > 0 ? "both sides have changed the same lines" : NULL;
    return MIN(conflicts, 0);
}

static int merge_three(struct merge_plan *plan, struct version base, struct version ours,
                       struct version theirs, struct merge_step *step, struct error *err)
{
    step->conflict = NULL;
    step->has_markers = false;
    step->result = version_equal(theirs, base) ? ours : theirs;
    if (version_equal(ours, base) || version_equal(ours, theirs) || version_equal(theirs, base))
        return 0;
    if (!ours.mode || !theirs.mode)
        return conflict(step, ours, ours.mode ? conflict_edited_here : conflict_deleted_here);
    if (!is_regular(ours) || !is_regular(theirs))
        return conflict(step, ours, "both sides have changed it, and it is a link on one of them");
    if (!is_regular(base) && ours.mode != theirs.mode)
        return conflict(step, ours, "both sides have added it, with different modes");
    step->result.mode = theirs.mode == base.mode ? ours.mode : theirs.mode;
    return merge_contents(plan, is_regular(base) ? base.bytes : NO_BYTES, ours, theirs.bytes, step,
                          err);
}

/*
 * A change that counts as delivered can later be taken back, by a diff that shows nothing for it.
 * So where the old side is only the sandbox's word, a change counts only if taking it back would
 * give exactly what DEST had.
 */
int merge_versions(struct merge_plan *plan, const struct file_change *change, struct version ours,
                   struct merge_step *step, struct error *err)
{
    if (merge_three(plan, change->before, ours, change->after, step, err) < 0)
        return error_prefix(err, "cannot merge %s", change->path);
    step->is_recorded = !step->conflict || step->has_markers;
    if (source_is_verified(plan->source) || !step->is_recorded)
        return 0;
    struct merge_step undone = { 0 };
    if (merge_three(plan, change->after, step->result, change->before, &undone, err) < 0)
        return error_prefix(err, "cannot merge %s", change->path);
    step->is_recorded = !undone.conflict && version_equal(undone.result, ours);
    return 0;
}

static int compare_step(const void *path, const void *step)
{
    return strcmp(path, ((const struct merge_step *)step)->change.path);
}

struct merge_step *find_step(const struct merge_plan *plan, const char *path)
{
    return bsearch(path, plan->step, plan->count, sizeof *plan->step, compare_step);
}

/* A file that is known to have gone in, or that an earlier apply made, was not left behind. */
static int protect_left_behind(struct merge_plan *plan, struct merge_step *step, struct error *err)
{
    const char *path = step->change.path;
    const struct file_change *earlier = changes_find(plan->delivered, path);
    bool is_shared = step->change.before.mode &&
                     (source_is_verified(plan->source) || (earlier && earlier->after.mode));
    if (is_shared || !step->present.version.mode)
        return 0;
    int is_left = is_left_behind(&plan->left_behind, path, !step->change.before.mode, err);
    if (is_left <= 0)
        return is_left;
    /* Even a file with the same contents must not come to count as the sandbox's. */
    step->is_recorded = false;
    if (!step_writes(step) && !step->conflict)
        return 0;
    return conflict(step, step->present.version,
                    "it stayed behind as ignored or excluded, and apply never changes such a file");
}

/* The file or link that stands where a directory above the step is needed. */
static bool is_blocker_deleted(const struct merge_plan *plan, const struct merge_step *step)
{
    const char *end = strchr(step->change.path, '/');
    for (unsigned i = 0; i < step->present.parents; i++)
        end = strchr(end + 1, '/');
    cleanup_free char *path = xstrndup(step->change.path, (size_t)(end - step->change.path));
    const struct merge_step *blocker = find_step(plan, path);
    return blocker && step_writes(blocker) && !blocker->result.mode;
}

static void check_room(struct merge_plan *plan)
{
    cleanup_changes struct change_list outcome = { 0 };
    for_each_step(step, plan) changes_add(
        &outcome, (struct file_change){ step->change.path, step->present.version, step->result });
    for_each_step(step, plan)
    {
        const char *path = step->change.path, *why = NULL;
        mode_t mode = step->present.st.st_mode;
        if (!step->result.mode || step->present.version.mode)
            continue;
        if (step->present.is_blocked && !is_blocker_deleted(plan, step))
            why = "a directory above it is a link or a file here";
        else if (mode && !holds_only(plan->tree->fd, path, path, &outcome))
            why = S_ISDIR(mode) ? "it is a directory with other files here"
                                : "it is a special file here";
        if (why)
            conflict(step, NO_VERSION, why);
    }
}

int merge_plan_make(struct merge_plan *plan, const struct change_list *changes, struct error *err)
{
    plan->left_behind = (struct left_behind){ plan->source, plan->tree };
    plan->step = xcalloc(changes->count, sizeof *plan->step);
    for_each_change(change, changes)
    {
        struct merge_step *step = &plan->step[plan->count++];
        step->change = *change;
        if (work_tree_read(plan->tree, change->path, &step->present, &plan->memory, err) < 0 ||
            merge_versions(plan, change, step->present.version, step, err) < 0 ||
            protect_left_behind(plan, step, err) < 0)
            return -1;
    }
    if (follow_renames(plan, err) < 0)
        return -1;
    check_room(plan);
    return 0;
}

void merge_plan_free(struct merge_plan *plan)
{
    free(plan->step);
    changes_free(&plan->memory);
    left_behind_free(&plan->left_behind);
}
