/* The daemon, for the `mount` command. */
#pragma once

#include "common/error.h"

struct daemon_args {
    const char *mountpoint;          /* absolute, and nothing is mounted there */
    const char *state_dir;           /* absolute; made if it is missing */
    const char *config_file;         /* --config, which must exist; or NULL */
    const char *default_config_file; /* read, if it exists, when there is no --config */
    const char *options;             /* every -o, joined by commas; or NULL */

    /* Called once, on the loop, when the mount is usable. It must not touch the mount. */
    void (*ready)(void *context);
    void *context;
};

/*
 * Mounts, and serves until it is unmounted or gets SIGTERM or SIGINT. The mount's type is
 * fuse.sbxfs and its source is the state directory. Any failure to start comes before `ready`.
 */
int daemon_run(const struct daemon_args *args, struct error *err);
