/*
 * What git on the host may see of a sandbox's repositories, so that it starts no program that the
 * sandbox chose.
 *
 * The sandbox can change any file between two of git's system calls, so no rule here looks at a
 * file's neighbours. A file's role follows from its path alone, and what is shown of it follows
 * from that role and the very bytes that are handed out. Three rules keep git among the guarded
 * files:
 *
 *   - a repository is a directory whose name ends in ".git", and elsewhere no HEAD can be read;
 *   - no symbolic link in a repository, or in the place of one, leads anywhere;
 *   - a file that names another directory must name one in a repository of the same sandbox.
 */
#pragma once

#include "common/text.h"

#include <sys/stat.h>

/* Marks whatever is shown disabled. git_restore takes it off again. */
#define GIT_WITHHELD "sbxfs-withheld-"

enum {
    GIT_START_BYTES = 256 /* git_check_start needs no more of a file */
};

enum git_role {
    GIT_NONE,

    /* Directories. */
    GIT_BARE_DIR,    /* NAME.git, which may also be an ordinary directory with such a name */
    GIT_DIR,         /* .git, or any directory of a repository that is not one of the next three */
    GIT_HOOKS_DIR,   /* hooks */
    GIT_STATE_DIR,   /* where a rebase, a cherry-pick or `git am` keeps its progress */
    GIT_REMOTES_DIR, /* remotes or branches, where old versions of git defined remotes */

    GIT_SYMLINK, /* it must not be followed */

    /* Regular files that are shown as they are, if git_check_start accepts them. */
    GIT_STRAY_HEAD, /* a HEAD outside any repository */
    GIT_DATA,
    GIT_HOOK, /* shown with git_mode_shown */

    /* Regular files that are shown through git_show. */
    GIT_CONFIG,
    GIT_GITFILE, /* a .git that is a file */
    GIT_GITDIR,  /* the way back from a linked worktree's directory to its .git */
    GIT_COMMONDIR,
    GIT_ALTERNATES, /* other repositories' object stores */
    GIT_TODO,
    GIT_INDEX,
    GIT_STRATEGY,
    GIT_APPLY_OPTIONS,
    GIT_REMOTE,
    GIT_ROLES,
};

/* `parent` is GIT_NONE at the top of a tree. Only the file type in `mode` counts. */
enum git_role git_role_of(enum git_role parent, const char *name, mode_t mode);
/* The same for a whole path below the top of a tree. */
enum git_role git_role_at(const char *path, mode_t mode);
/* Whether the file is shown through git_show. */
bool git_is_filtered(enum git_role role);
/* Whether that may change it. Any other is shown whole or not at all. */
bool git_is_rewritten(enum git_role role);

/* Where a file is. No path here ends in a slash. */
struct git_place {
    const char *dir;    /* its directory, below the top of its tree; "" at the top */
    const char *inside; /* the tree's absolute path in the sandbox; "" for the root */
    const char *shown;  /* the tree's absolute path on the host */
    const char *rootfs; /* where the host sees the sandbox's root; NULL if it does not */
    const struct words *chosen_urls; /* remotes that the user has named; may be NULL */
};

/* Adds what the host may see of a whole file, or fails with EACCES if that is nothing. */
int git_show(enum git_role role, const struct git_place *place, struct span text, struct buf *out,
             struct error *err);
/* The way back: adds what the sandbox is to get, for what the host has written. */
void git_restore(enum git_role role, const struct git_place *place, struct span text,
                 struct buf *out);
/* Fails with EACCES if git would be misled by a file that starts with these bytes. */
int git_check_start(enum git_role role, struct span start, struct error *err);

/* Whether a remote with this URL is withheld, unless the user has chosen it. */
bool git_is_withheld_url(const char *url);

/* A hook that is executable is shown with the sticky bit instead, which means nothing on a file. */
mode_t git_mode_shown(enum git_role role, mode_t mode);
mode_t git_mode_restored(enum git_role role, mode_t mode);
