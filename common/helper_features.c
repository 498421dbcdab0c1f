#include "common/helper_features.h"

#include "common/protocol.h"

#include <fcntl.h>

/* Only the name travels, so rows may be in any order, but a released name never changes. */
static const struct feature_row {
    const char *name, *ability;
} features[HELPER_FEATURES] = {
    [FEATURE_REPORTS_FEATURES] = { "features", "say what it can do" },
    [FEATURE_SETS_VARIABLES] = { "variables", "change one variable and keep the rest" },
    [FEATURE_PROJECTS] = { "projects", "make diffs or take a project" },
    [FEATURE_TRANSIENT_RUNS] = { "transient",
                                 "keep a terminal's output off its disk (--record accepts that)" },
    [FEATURE_MERGED_OUTPUT] = { "merged-output", "send stderr into stdout" },
    [FEATURE_INTERPRETER_LINE] = { "interpreter-line", "honour a script's #! line" },
    [FEATURE_RUN_USER] = { "run-user", "run a command as another user" },
    [FEATURE_SAFE_RESTORE] = { "safe-restore", "restore a checkpoint safely" },
    [FEATURE_RUN_CHECKPOINTS] = { "run-checkpoints", "take a checkpoint for each run" },
    [FEATURE_NESTED_REPOSITORIES] = { "nested-repositories",
                                      "find new repositories and worktrees" },
};

_Static_assert(HELPER_FEATURES < 64, "a feature_set has a bit for each feature");

const char *feature_ability(enum helper_feature feature)
{
    return features[feature].ability;
}

void features_list(struct buf *list)
{
    for_each_row (feature, features)
        list_add(list, feature->name);
}

feature_set features_parse(struct span list)
{
    feature_set found = 0;
    for (const char *name; (name = list_next(&list));)
        for_each_row (feature, features)
            if (streq(feature->name, name))
                found |= FEATURE_BIT(feature - features);
    return found;
}

int supervisor_lock(int lock)
{
    return fcntl(lock, F_SETLK, &(struct flock){ .l_type = F_WRLCK, .l_len = HELPER_FEATURES });
}

/* A helper that reports no features locks the whole file, which shows as a length of 0. */
bool supervisor_is_older(int lock, pid_t *pid)
{
    struct flock held = { .l_type = F_WRLCK };
    if (fcntl(lock, F_GETLK, &held) < 0 || held.l_type == F_UNLCK)
        return false;
    *pid = held.l_pid;
    return held.l_len < HELPER_FEATURES;
}
