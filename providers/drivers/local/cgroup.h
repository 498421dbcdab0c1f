/* Control groups of either version, as directories. */
#pragma once

#include "providers/drivers/local/box.h"

/* The unified hierarchy, version 2, in place of a controller's name. */
#define UNIFIED ""

/* The process's directory in the hierarchy that has `controller`, or NULL. */
char *cgroup_of(pid_t pid, const char *controller);
/* The same as a path within its hierarchy, as /proc/PID/cgroup gives it. */
char *cgroup_place(pid_t pid, const char *controller);
/* These two give -1 with errno. */
int cgroup_write(const char *group, const char *file, const char *format, ...) printf_like(3, 4);
int cgroup_read(const char *group, const char *file, struct buf *out);
/* Whether the file lists `word`. */
bool cgroup_lists(const char *group, const char *file, const char *word);

/* Makes a group below `parent` that goes with the box; NULL with errno if it cannot. */
char *cgroup_make(const struct box *box, const char *parent);
/* The box's group in the unified hierarchy, or NULL. */
char *cgroup_unified(const struct box *box);
/* The box's group that holds `member`, or NULL. */
char *cgroup_holding(const struct box *box, const char *member);

/* cgroup_removal.c. Among many sandboxes, the empty groups may outlast this call for a while. */
int cgroups_remove(const struct box *box, struct error *err);
