/*
 * Keeps out of a pull whatever would make git on the host start a program that the sandbox chose.
 * The rules are those of the mount, in common/git/guard.h. These functions fill a transfer_guard.
 */
#pragma once

#include "common/transfer/draft.h"

/* `inside` is the absolute path of the source in the sandbox, and `destination` is as typed. */
void git_guard_begin(const char *inside, const char *destination);

const char *git_guard_rejects(const struct folder *folder, const struct item *item);
bool git_guard_rewrites(const struct folder *folder, const char *name);
int git_guard_inspect(struct draft *draft, struct error *err);
