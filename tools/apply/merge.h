/* The three-way merge of a sandbox's changes with what DEST has now. Nothing here writes in DEST.
 */
#pragma once

#include "tools/apply/left_behind.h"

/* One path. */
struct merge_step {
    struct file_change change;   /* from what DEST last had of the sandbox, to what it is to have */
    struct present_file present; /* in DEST now */
    struct version result;       /* in DEST afterwards */
    const char *conflict;        /* a sentence, or NULL */
    bool has_markers;            /* the result shows the conflict; otherwise DEST's file stays */
    bool is_recorded;            /* the change counts as delivered once it is applied */
};

struct merge_plan {
    const struct change_source *source;
    const struct work_tree *tree;
    const struct change_list *delivered; /* by earlier applies */

    struct merge_step *step; /* sorted by path */
    size_t count;
    struct change_list memory; /* owns the contents that were read or merged */
    struct left_behind left_behind;
};

#define for_each_step(each, plan)                                                                  \
    for (struct merge_step * (each) = (plan)->step;                                                \
         (each) && (each) < (plan)->step + (plan)->count; (each)++)

/* The caller fills in the first three fields. `changes` is sorted. */
int merge_plan_make(struct merge_plan *plan, const struct change_list *changes, struct error *err);
void merge_plan_free(struct merge_plan *plan);
#define cleanup_plan __attribute__((cleanup(merge_plan_free)))

static inline bool step_writes(const struct merge_step *step)
{
    return !version_equal(step->present.version, step->result);
}

/* For renames.c. */

/* Merges `change` with `ours`, and sets the step's result, conflict, markers and recording. */
int merge_versions(struct merge_plan *plan, const struct file_change *change, struct version ours,
                   struct merge_step *step, struct error *err);
struct merge_step *find_step(const struct merge_plan *plan, const char *path);

/* renames.c: settles the conflicts in which one side has renamed a file that the other edited. */
int follow_renames(struct merge_plan *plan, struct error *err);
/* The two conflicts that a rename may explain. */
extern const char conflict_edited_here[], conflict_deleted_here[];
