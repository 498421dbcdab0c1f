/* The sandbox's limits on memory and processes, as a run meets them. */
#pragma once

#include "common/error.h"

/*
 * In the helper's environment, if its driver keeps runs in cgroups of their own: a directory.
 * Writing 0 to each file in its join/ enters them. Its `oom` counts kills for memory, and its
 * pids.current, pids.max and pids.events are those of the group that limits processes.
 */
#define CGROUP_VARIABLE "SBXFS_CGROUP"

/* Moves this process, which is about to become a run, into those groups if they have room. */
int limits_enter(struct error *err);

/* How often the kernel has enforced each limit. Only a difference between two has a meaning. */
struct limit_counts {
    uint64_t oom_kills, refused_forks;
};

struct limit_counts limits_count(void);
/* What the limits did to a run that started at `before` and has that exit status, or NULL. */
const char *limits_explain(struct limit_counts before, int exit_status);
