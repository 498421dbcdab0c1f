/* Carries edits along with a file that the other side has renamed, as `git merge` does. */
#include "common/protocol.h"
#include "tools/apply/ask_git.h"
#include "tools/apply/merge.h"
#include "tools/transfer/ignored.h"

#define CANDIDATE_LIMIT (64 * MIB)

static bool has_conflict(const struct merge_plan *plan, const char *conflict)
{
    for_each_step(step, plan) if (step->conflict == conflict) return true;
    return false;
}

static bool is_plain_addition(const struct merge_step *step)
{
    return !step->change.before.mode && !step->present.st.st_mode && !step->present.is_blocked;
}

static int follow_in_sandbox(struct merge_plan *plan, struct error *err)
{
    cleanup_changes struct change_list moves = { 0 };
    cleanup_buf struct buf pairs = { 0 };
    for_each_step(step, plan) if (!step->change.after.mode || is_plain_addition(step))
        changes_add(&moves, step->change);
    if (git_find_renames(&moves, &pairs, err) < 0)
        return -1;
    struct span rest = buf_span(&pairs);
    for (const char *path; (path = list_next(&rest));) {
        struct merge_step *from = find_step(plan, path), *to = find_step(plan, list_next(&rest));
        if (!from || !to || from->conflict != conflict_edited_here)
            continue;
        const struct file_change edit = { to->change.path, from->change.before, to->change.after };
        if (merge_versions(plan, &edit, from->present.version, to, err) < 0)
            return -1;
        if (to->conflict && !to->has_markers) {
            to->result = NO_VERSION;
            continue;
        }
        from->result = NO_VERSION;
        from->conflict = NULL;
        from->is_recorded = to->is_recorded;
    }
    return 0;
}

/* A rename gives a file a new change time, so it is later than the sandbox's creation. */
static bool may_be_new_here(const struct merge_plan *plan, const char *path)
{
    const struct change_source *source = plan->source;
    const struct file_change *earlier = changes_find(plan->delivered, path);
    struct stat st;
    if (fstatat(plan->tree->fd, path, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(st.st_mode) ||
        (size_t)st.st_size > CANDIDATE_LIMIT ||
        (st.st_ctim.tv_sec + 1) * 1000 < time_at(source->info, "created_at") ||
        find_step(plan, path) || (earlier && earlier->after.mode))
        return false;
    cleanup_free char *saved =
        xasprintf("%s/checkpoints/%s/%s", source->sandbox.path, source->from, path);
    return lstat(saved, &st) < 0 && errno == ENOENT;
}

static int add_new_files(struct merge_plan *plan, struct change_list *moves, struct error *err)
{
    cleanup_buf struct buf listing = { 0 };
    if (list_unignored(plan->tree->path, &listing, err) < 0)
        return -1;
    struct span rest = changes_keep(&plan->memory, &listing);
    for (const char *path; (path = list_next(&rest));) {
        struct present_file file;
        int is_left =
            may_be_new_here(plan, path) ? is_left_behind(&plan->left_behind, path, false, err) : 1;
        if (is_left < 0 || (!is_left && work_tree_read(plan->tree, path, &file, moves, err) < 0))
            return -1;
        if (!is_left && file.version.mode)
            changes_add(moves, (struct file_change){ path, NO_VERSION, file.version });
    }
    changes_sort(moves);
    return 0;
}

static int compare_steps(const void *a, const void *b)
{
    return strcmp(((const struct merge_step *)a)->change.path,
                  ((const struct merge_step *)b)->change.path);
}

/* The file under its new name gets a step of its own, which the record knows nothing of. */
static int add_renamed(struct merge_plan *plan, struct merge_step *from, const char *path,
                       struct error *err)
{
    struct merge_step to = { { path, NO_VERSION, NO_VERSION } };
    if (work_tree_read(plan->tree, path, &to.present, &plan->memory, err) < 0 ||
        merge_versions(plan, &from->change, to.present.version, &to, err) < 0)
        return -1;
    from->conflict = NULL;
    from->is_recorded = to.is_recorded;
    to.is_recorded = false;
    plan->step = xrealloc(plan->step, (plan->count + 1) * sizeof to);
    plan->step[plan->count++] = to;
    qsort(plan->step, plan->count, sizeof to, compare_steps);
    return 0;
}

static int follow_on_host(struct merge_plan *plan, struct error *err)
{
    cleanup_changes struct change_list moves = { 0 };
    cleanup_buf struct buf pairs = { 0 };
    for_each_step(step, plan) if (step->conflict == conflict_deleted_here) changes_add(
        &moves, (struct file_change){ step->change.path, step->change.before, NO_VERSION });
    if (add_new_files(plan, &moves, err) < 0 || git_find_renames(&moves, &pairs, err) < 0)
        return -1;
    struct span rest = changes_keep(&plan->memory, &pairs);
    for (const char *path; (path = list_next(&rest));) {
        struct merge_step *from = find_step(plan, path);
        const char *to = list_next(&rest);
        if (from && add_renamed(plan, from, to, err) < 0)
            return -1;
    }
    return 0;
}

int follow_renames(struct merge_plan *plan, struct error *err)
{
    if (has_conflict(plan, conflict_edited_here) && follow_in_sandbox(plan, err) < 0)
        return -1;
    return has_conflict(plan, conflict_deleted_here) ? follow_on_host(plan, err) : 0;
}
