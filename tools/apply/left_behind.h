/*
 * The files of DEST that never went into the sandbox, such as .env. The sandbox can make a file of
 * the same name and can edit the ignore rules, so neither of those may decide what they are.
 */
#pragma once

#include "common/transfer/rules.h"
#include "tools/apply/source.h"
#include "tools/apply/work_tree.h"

/* The caller fills in the first two fields. The rest are loaded at the first question. */
struct left_behind {
    const struct change_source *source;
    const struct work_tree *tree;
    bool is_loaded;
    struct change_list ignored; /* only paths: what DEST ignores, or did before an earlier apply */
    struct transfer_rules ignored_rules, excluded, included;
};

void left_behind_free(struct left_behind *left);

/* Gives 1, 0 or -1 for a file that DEST has. `is_new` says that the sandbox has added that path. */
int is_left_behind(struct left_behind *left, const char *path, bool is_new, struct error *err);
/* Before an apply changes a .gitignore, has the daemon record what is ignored until then. */
int left_behind_record(struct left_behind *left, struct error *err);
