/* What the subcommands that create a sandbox share. */
#pragma once

#include "tools/sbxfs/tree.h"

/*
 * Adds a space and KEY=VALUE as a quoted word, with what only the caller knows filled in: its
 * directory for a relative project, its PATH for tools=host, and its variable NAME as the value of
 * secret.NAME. A secret value is then wiped from `word`, which is in the process list.
 */
void sandbox_option_add(struct buf *options, char *word);
/* Whether `word` sets that option. */
bool is_option(const char *word, const char *key);

/* PROVIDER/NAME with a new name that starts like the last part of `hint`. The caller frees it. */
char *invent_sandbox_name(const char *provider, const char *hint);
/* After EINTR the create goes on. */
int create_sandbox(const struct mount_place *sandbox, struct span options, struct error *err);
