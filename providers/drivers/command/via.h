/* The user's command that gives a shell. */
#pragma once

#include "providers/driver.h"

int via_check(const char *via, struct error *err);
/* Notes in the memo what the command's meaning depends on, so that a remount cannot change it. */
void via_pin(struct sandbox *sandbox);
struct stream *via_open(const struct sandbox *sandbox);
