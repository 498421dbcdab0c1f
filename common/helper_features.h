/*
 * What a helper can do that the helper of an earlier release could not.
 *
 * A supervisor outlives an upgrade of the daemon, and it ignores arguments that it does not know.
 * So it names its features in its answer to setup, and the daemon asks for one (helper_require)
 * before it sends a request that an older helper would get wrong. A helper that lacks any of them
 * is replaced as soon as it is idle.
 *
 * To add one, add a constant here and a row to helper_features.c.
 */
#pragma once

#include "common/buf.h"

enum helper_feature {
    FEATURE_REPORTS_FEATURES,
    FEATURE_SETS_VARIABLES,
    FEATURE_PROJECTS,
    FEATURE_TRANSIENT_RUNS,
    FEATURE_MERGED_OUTPUT,
    FEATURE_INTERPRETER_LINE,
    FEATURE_RUN_USER,
    FEATURE_SAFE_RESTORE,
    FEATURE_RUN_CHECKPOINTS,
    FEATURE_NESTED_REPOSITORIES,
    HELPER_FEATURES
};

/* A set of features, with bit N for feature N. */
typedef uint64_t feature_set;

#define FEATURE_BIT(feature) ((feature_set)1 << (feature))
#define EVERY_FEATURE (FEATURE_BIT(HELPER_FEATURES) - 1)

/* Completes the sentence "it cannot ...". */
const char *feature_ability(enum helper_feature feature);

/* Adds the name of every feature of this build to a list. */
void features_list(struct buf *list);
/* The features in such a list. Names that only a newer build knows are ignored. */
feature_set features_parse(struct span list);

/*
 * A supervisor holds a record lock on GUEST_LOCK, which names it to other processes and which no
 * child inherits. The lock's length is the number of its features, so that they can also tell that
 * it is older without talking to it. Gives what fcntl does.
 */
int supervisor_lock(int lock);
/* False if there is none. *pid is 0 if it is outside the caller's pid namespace. */
bool supervisor_is_older(int lock, pid_t *pid);
