/* What has changed since a checkpoint, as a patch. The helper finds it, and git here writes it. */
#pragma once

#include "providers/sandbox/sandbox.h"

enum diff_form {
    DIFF_PATCH,
    DIFF_VERSIONS, /* both versions of each file, as providers/projects/patch.h describes */
};

/*
 * From checkpoint `from` to checkpoint `to`, or to the workspace if that is NULL. op->result gets
 * an int: a descriptor of a file that has the diff, which is closed when op's `done` returns.
 */
void diff_open(struct sandbox *sandbox, const char *from, const char *to, enum diff_form form,
               struct op *op);

/*
 * The same, but the patch replaces `path` in the state directory. A failure leaves that as it was.
 * It also brings the project's FOUND_FILE up to date, which spares a save a second walk.
 */
void diff_write(struct sandbox *sandbox, const char *from, const char *to, const char *path,
                struct op *op);
