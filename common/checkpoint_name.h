/* The names of checkpoints: those that users choose, and those that sbxfs gives. */
#pragma once

#include "common/error.h"

/* The workspace as it was just before the last restore. */
#define UNDO_CHECKPOINT ".undo"
/* With checkpoint=runs, "run-ID" is the workspace at that run's start and "run-ID/end" at its end.
 */
#define RUN_CHECKPOINT_PREFIX "run-"
#define RUN_END_SUFFIX "/end"

enum {
    RUN_CHECKPOINTS_KEPT = 100
};

/* Admits whatever can be a directory in checkpoints/. A user may take only what check_name admits.
 */
int check_checkpoint_name(const char *name, struct error *err);
/* Also admits the end of a run, which can be compared but is not listed. */
int check_checkpoint_ref(const char *name, struct error *err);
