/*
 * The repositories below the top of a workspace whose .git sbxfs did not build: those that were
 * copied with a plain directory, and those that were made or cloned inside.
 */
#pragma once

#include "common/json.h"
#include "providers/projects/selection.h"

/*
 * In the directory that keeps a project, unless there are none: the repositories that the last save
 * found and REPOSITORIES_FILE lacks. It has that file's form, with only `place` and `git_dir`.
 */
#define FOUND_FILE "found-repositories"

enum {
    FOUND_MAX = 256 /* FOUND_FILE has one more than this if there are too many */
};

/* Adds an entry of REPOSITORIES_FILE for each repository that is among the files to be copied. */
void nested_record_copied(const struct selection *selection, const char *source, json_t *records);
/* Writes KEPT/FOUND_FILE. `found` is as struct change_reader describes it. */
int nested_record_found(const char *kept, const struct words *found, struct error *err);

/* Gives the directory of git's own that an entry of either file names. The caller frees it. */
char *entry_git_dir(const json_t *entry);
