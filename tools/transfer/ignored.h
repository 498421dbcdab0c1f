/* Asks git on the host which paths of a tree are ignored. */
#pragma once

#include "common/transfer/rules.h"

/*
 * Each adds a rule of that kind for every ignored path. In a checkout, git's whole answer counts,
 * so a tracked file is never ignored. Any other directory has only its .gitignore files.
 */
int add_ignored_on_host(struct transfer_rules *rules, enum transfer_rule kind, const char *dir,
                        struct error *err);
/* The same for `dir` below `top`, where only the .gitignore files from `top` down are read. */
int add_ignored_by_files(struct transfer_rules *rules, enum transfer_rule kind, const char *top,
                         const char *dir, struct error *err);

/* Adds a list of the files below a directory of the host that are not ignored. */
int list_unignored(const char *dir, struct buf *paths, struct error *err);
