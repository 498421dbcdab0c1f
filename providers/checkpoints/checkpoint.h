/* Saved states of a sandbox's workspace. The helper keeps them, and this side keeps their list. */
#pragma once

#include "common/checkpoint_name.h"
#include "providers/sandbox/part.h"

extern const struct sandbox_part checkpoints_part;

/* checkpoint.c. Each comes after every write to the workspace that has returned. */

void checkpoint_take(struct sandbox *sandbox, const char *name, struct op *op);
/* `paths` ends in NULL, and with none the whole workspace is restored. */
void checkpoint_restore(struct sandbox *sandbox, const char *name, char *const *paths,
                        struct op *op);
void checkpoint_drop(struct sandbox *sandbox, const char *name, struct op *op);
void checkpoint_changes(struct sandbox *sandbox, const char *name, struct op *op);

/* list.c */

struct listed_checkpoint {
    char *name;
    int64_t made_at;    /* nanoseconds since 1970, or 0 if that is not known */
    uint64_t run_token; /* of the run that it was taken for, or 0 */
    UT_hash_handle hh;
};

/* These answer from memory. The list goes on by hh.next, and has UNDO_CHECKPOINT in it too. */
const struct listed_checkpoint *checkpoints_first(const struct sandbox *sandbox);
const struct listed_checkpoint *checkpoint_find(const struct sandbox *sandbox, const char *name);
bool checkpoint_exists(const struct sandbox *sandbox, const char *name);

/* refresh.c */

/* Asks the helper for the list, since another mount may have changed it. */
void checkpoints_refresh(struct sandbox *sandbox, struct op *op);
/*
 * Makes sure of what memory says about one name, and asks the helper only if it is in doubt. From
 * then on `dropped` is told of each checkpoint that is dropped or replaced, by whichever mount.
 */
typedef void checkpoint_dropped_fn(struct sandbox *sandbox, const char *name);
void checkpoint_confirm(struct sandbox *sandbox, const char *name, checkpoint_dropped_fn *dropped,
                        struct op *op);

/* part.c */

/* Whether the sandbox has checkpoint=runs. */
bool checkpoints_each_run(const struct sandbox *sandbox);
/* Finishes `op` when the list has the checkpoints of every run that has started or ended. */
void checkpoints_await_runs(struct sandbox *sandbox, struct op *op);
