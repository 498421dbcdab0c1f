/*
 * Changes that were acknowledged to their writer and may never reach the sandbox. One that is
 * certain to be lost is refused instead, and a loss is remembered on disk until it has been told.
 */
#pragma once

#include "fs/workspace/calls.h"
#include "providers/sandbox/part.h"

/* Answers the request with the reason, if the sandbox is down or on its way down. */
bool refuse_undeliverable(fuse_req_t req, struct workspace *workspace);

/* `call` is a change that is about to be acknowledged without waiting for the sandbox. */
void undelivered_add(struct call *call);
/* After any call has ended, and with NULL after workspace->lost has been told and cleared. */
void undelivered_review(struct workspace *workspace, const struct call *ended);

/* Hooks of the cache's part. */
void undelivered_load(struct sandbox *sandbox, const json_t *record);
part_step_fn workspace_hold_still;
void workspace_verb_ended(struct sandbox *sandbox);
bool workspace_awaits_answer(const struct sandbox *sandbox);
