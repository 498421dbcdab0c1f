/* The kernel's connection to a daemon: whether one can be had, whether it answers, ending it. */
#pragma once

#include "tools/sbxfs/mount_table.h"

/* Whether this user can mount; the error names the cure. */
int check_fuse(struct error *err);

enum health {
    MOUNT_HEALTHY,
    MOUNT_DEAD,
    MOUNT_SILENT, /* its daemon lives, but gives no answer */
};

/* Never blocks for long. Unless the mount is healthy, `err` says what to do about it. */
enum health mount_health(const struct mount_line *mount, struct error *err);

/* The directory of the kernel's FUSE connections, or -1. */
int open_connections(void);
/*
 * A descriptor for pull_abort, or -1. It stands for this very connection: once that has ended it
 * does nothing, even if a newer mount has the same place and device number.
 */
int open_abort(const struct mount_line *mount);
/* Fails every request that waits, and every later one. */
void pull_abort(int fd);

/* EBUSY while it is in use. */
int mount_remove(const struct mount_line *mount, struct error *err);
/* Aborts it, and takes it away whether or not it is in use. */
int mount_clear(const struct mount_line *mount, struct error *err);

/* Whether the process has exited within `ms`. */
bool await_exit(pid_t pid, uint64_t ms);
