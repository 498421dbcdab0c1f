/* What the worker sends besides results: listings, contents and reports of changes. */
#pragma once

#include "fs/workspace/calls.h"

/* Any answer but ANSWER_DONE; false if it makes no sense. `call` is being served, or is NULL. */
bool take_answer(struct workspace *workspace, struct call *call, struct message *answer);
/*
 * Invalidates everything if the worker has lost events. That is costly, so it waits for the end of
 * the loop's turn, or for this, which must come before any result is used.
 */
void take_overflow(struct workspace *workspace);
/* Lets go of the directory whose entries were arriving. */
void end_listing(struct call *call);
