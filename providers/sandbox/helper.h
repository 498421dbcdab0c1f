/* What the helper that runs in a sandbox can do. It may be from an earlier release. */
#pragma once

#include "common/helper_features.h"
#include "providers/io/loop.h"

struct sandbox;

struct helper {
    feature_set features; /* none until it has answered this session's setup */
    struct timer idle_check;
    unsigned redials; /* to have it replaced, since it last had a run or a shell */
};

extern const struct sandbox_part helper_part;

/* From its answer to setup. One that lacks a feature of this build is replaced when it is idle. */
void helper_note_features(struct sandbox *sandbox, feature_set features);

/*
 * Finishes `op` with success if the helper has the feature, and otherwise with EOPNOTSUPP and a
 * sentence that says what it cannot do and how to get a newer one. While the link is up and the
 * helper has the feature, that happens before this returns. Otherwise it connects, waits for a
 * sandbox that is being created, replaces an older helper if the sandbox is not in use, and can
 * also fail as link_call does.
 */
void helper_require(struct sandbox *sandbox, enum helper_feature feature, struct op *op);

/* For a request that has a safe older form. False as well until the helper has answered setup. */
bool helper_has(const struct sandbox *sandbox, enum helper_feature feature);
