/* What `sbxfs diff` and `sbxfs apply` read of a sandbox, and the records that they keep beside it.
 */
#pragma once

#include "common/text.h"
#include "tools/apply/changes.h"
#include "tools/sbxfs/tree.h"

struct change_source {
    struct mount_place sandbox;
    const char *from; /* a checkpoint */
    /* The record of what `sbxfs diff` last showed on a terminal. */
    char shown_subject[sizeof "shown " + NAME_LIMIT];
    json_t *info;
    struct words paths; /* that the user has chosen; none means all */
    /* One snapshot of diffs/.FROM. Nothing that is shown or applied comes from a later one. */
    struct change_list changes;
    struct span encoded;
};

void change_source_free(struct change_source *source);
#define cleanup_source __attribute__((cleanup(change_source_free)))

/* Takes the paths after "--" off the end of the arguments, and gives the count that remains. */
int source_take_paths(struct change_source *source, int argc, char **argv);
/* Finds the sandbox and its checkpoint. `from` is "base" unless the caller has set it. */
int source_find(struct change_source *source, const char *name, struct error *err);
int source_read_changes(struct change_source *source, struct error *err);

/* Whether the host has checked the changes' `before` sides, as it does for a project's base. */
bool source_is_verified(const struct change_source *source);
/* Whether the workspace has it now. */
bool source_has_path(const struct change_source *source, const char *path);
bool source_selects(const struct change_source *source, const char *path);

/* The daemon keeps a list of changes for each `subject`. One never kept is empty. */
int source_read_record(const struct change_source *source, const char *subject,
                       struct change_list *list, struct error *err);
int source_write_record(const struct change_source *source, const char *subject,
                        struct span encoded, struct error *err);
