/* What the user has asked of a transfer beyond its two paths. Both ends obey the same rules. */
#pragma once

#include "common/text.h"
#include "common/transfer/map.h"

enum transfer_flag {
    TRANSFER_FORCE = 1 << 0,   /* replace newer files, and change a repository that exists */
    TRANSFER_DELETE = 1 << 1,  /* remove what only the destination has */
    TRANSFER_DRY_RUN = 1 << 2, /* name what would change, and change nothing */
    TRANSFER_OUTLINE = 1 << 3, /* send every file empty, except those named .gitignore */
};

/* Paths start from the top of the tree. */
enum transfer_rule {
    RULE_EXCLUDE = 1, /* a glob; what matches is neither copied nor deleted */
    RULE_SKIP,        /* the same for one path */
    RULE_KEEP,        /* a path that may be replaced but is not deleted */
};

struct transfer_rules {
    unsigned flags;
    struct words excluded;
    struct map *skipped, *kept;
    struct buf messages; /* the same rules as TRANSFER_RULE messages, for the other end */
};

void rules_add(struct transfer_rules *rules, enum transfer_rule kind, const char *text);
void rules_free(struct transfer_rules *rules);

/* Whether `path` is left alone. Without a glob that ends in a slash, `is_dir` does not matter. */
bool rules_skip(const struct transfer_rules *rules, const char *path, bool is_dir);

/*
 * Matches as a line of .gitignore does. A glob with no slash matches the last name of the path, and
 * any other the whole path. A slash at the end asks for a directory, and ** stands for any depth.
 */
bool glob_matches(const char *glob, const char *path, bool is_dir);
