/*
 * Running git as a child process. These calls block, so they are for the command and for worker
 * processes, never for the daemon's loop.
 *
 * No GIT_ variable that names a repository is inherited. Git starts no hook, file monitor, pager or
 * prompt, takes no optional lock, fetches nothing, and speaks English.
 */
#pragma once

#include "common/error.h"
#include "common/file.h"

struct git_call {
    const char *dir;        /* where it starts; NULL for the caller's directory */
    const char *const *env; /* NAME=VALUE, ending in NULL; may be NULL */
    /*
     * Set for a repository that belongs to the user: git finds it from `dir`, and reads the user's
     * configuration. Otherwise it reads no configuration, attributes or ignore rules of the user
     * or the system, and `git_dir` is a repository from git_make_repository, or NULL for none.
     */
    bool is_users;
    const char *git_dir;

    struct span input;
    int input_fd;       /* if above 0, standard input in place of `input`, from its offset */
    struct buf *output; /* added to; NULL to discard it */
    int output_fd;      /* if above 0, standard output in place of `output` */
    int worst_status;   /* the highest exit status that is an answer and not a failure */
};

/* Gives git's exit status, or -1 and an error that quotes git's last words. */
int git_run(const struct git_call *call, const char *const *args, struct error *err);
#define GIT_ARGS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Makes an empty repository at `path` with no hooks. `is_sha256` picks its object format. */
int git_make_repository(const char *path, bool is_sha256, struct error *err);

/* Adds a path in double quotes with C's escapes, which git reads wherever it reads a path. */
void git_quote(struct buf *out, const char *path);
