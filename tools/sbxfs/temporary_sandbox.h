/* The sandbox that --rm creates for one run, and destroys afterwards. */
#pragma once

#include "tools/sbxfs/cleaner.h"
#include "tools/sbxfs/tree.h"

struct temporary_sandbox {
    const struct mount_place *place;
    const char *run;        /* the id of the command's own run */
    bool is_ours;           /* this command may have made it; otherwise it is only borrowed */
    struct cleaner cleaner; /* a process that destroys it if this one is killed */
};

/*
 * `options` is quoted words, each after a space. A sandbox that exists is borrowed, unless there
 * are options. Call it before any thread is started, and temporary_sandbox_end also if it fails.
 */
int temporary_sandbox_begin(struct temporary_sandbox *sandbox, struct span options,
                            struct error *err);
/* Destroys it if it is ours, unless someone else has a run there. */
int temporary_sandbox_end(struct temporary_sandbox *sandbox, struct error *err);
