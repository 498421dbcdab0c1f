/* What shells/ shows of a sandbox's persistent shells. */
#pragma once

#include "providers/runs/run.h"

struct shell {
    char *name, *cwd;
    enum shell_status status;
    struct buf env_names; /* a line each */
    UT_hash_handle hh;
};

struct shell *shell_find(struct sandbox *sandbox, const char *name);
/* Takes the body of an INDEX_SHELL entry. */
int shell_update(struct sandbox *sandbox, struct reader *in, struct error *err);
void shells_forget(struct sandbox *sandbox);
