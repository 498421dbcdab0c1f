/*
 * Asks git on the host which paths of a tree are ignored. In a checkout git's whole answer counts,
 * so a tracked file is never ignored. Any other directory has only its .gitignore files.
 *
 * Each function adds to a list, with paths from `dir`. If that is no directory, it adds nothing.
 */
#pragma once

#include "common/buf.h"
#include "common/error.h"

/* An ignored directory is listed without what is in it. */
int list_ignored(const char *dir, struct buf *paths, struct error *err);
/* The same for a `dir` below `top`, by the .gitignore files from `top` down and nothing else. */
int list_ignored_by_files(const char *top, const char *dir, struct buf *paths, struct error *err);
/* The files that are not ignored. */
int list_unignored(const char *dir, struct buf *paths, struct error *err);
