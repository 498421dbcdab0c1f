/*
 * Replacing the helper of an earlier release. It is the sandbox's first process, so the sandbox has
 * to be started afresh, and that is done only when nothing would be lost by it.
 */
#pragma once

#include "providers/drivers/local/box.h"

/* Whether box_renew may have something to do, or is at work already. It does not block. */
bool box_may_need_renewal(const struct box *box);
/* Does nothing unless the helper is older and idle. The box is locked. */
int box_renew(struct box *box, struct error *err);
/* After a launch: puts back what a renewal has set aside. */
int box_restore_shared_memory(const struct box *box, struct error *err);
