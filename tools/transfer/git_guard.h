/*
 * Keeps out of a pull whatever would make git on the host start a program that the sandbox chose.
 * These are the checks of a struct transfer_guard.
 */
#pragma once

#include "common/transfer/draft.h"

const char *git_guard_rejects(const struct folder *folder, const struct item *item);
bool git_guard_edits(const struct folder *folder, const char *name);
int git_guard_edit(struct draft *draft, struct error *err);
