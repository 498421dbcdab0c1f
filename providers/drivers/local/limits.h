/*
 * Limits on CPU, memory and processes. In each cgroup hierarchy the sandbox has a group with a
 * child, "runs", which has the limits themselves. The helper puts each run there, and stays outside
 * under the parent's slightly higher limits, so that it can still kill, fork and serve files when
 * the runs have used all of theirs. Version 2 allows no process in a parent, so there the helper
 * has a second child, "helper". In version 1 it has none, since a memory cgroup is slow to remove.
 */
#pragma once

#include "providers/drivers/local/jail.h"

#define NEEDS_CGROUPS "it needs root, or cgroup v2 and a systemd user session"

/* One limit, and how the kernel is told of it. */
struct controller {
    const char *option, *name;
    /* An amount is in the option's own unit, and 0 lifts the limit. Gives -1 with errno. */
    int (*write)(const char *group, bool is_unified, uint64_t amount);
    uint64_t for_helper;              /* what the sandbox as a whole may use beyond its runs */
    uint64_t (*default_amount)(void); /* NULL if there is no limit unless one is asked for */
    /* Files of "runs" that the helper reads, to refuse a run or to say why one died. */
    struct shown_file {
        const char *inside, *legacy, *unified;
    } shown[3];
};

enum {
    CONTROLLER_CPU,
    CONTROLLER_MEMORY,
    CONTROLLER_PIDS,
    CONTROLLERS,
};

/* controllers.c */
extern const struct controller controllers[CONTROLLERS];
/* Limits `group` and its child "runs". In the unified hierarchy it first enables the controller. */
int controller_apply(const struct controller *controller, const char *group, bool is_unified,
                     uint64_t amount, struct error *err);

/* hierarchy.c, in the child that becomes the sandbox. */
struct hierarchy {
    bool is_unified;
    char *group;
};

/* Makes the sandbox's group in the hierarchy that has the controller, unless that is done already,
 * and moves this process into it. */
const struct hierarchy *hierarchy_enter(const struct controller *controller, struct jail *jail,
                                        const struct box *box, struct error *err);
bool has_entered_unified_hierarchy(void);

/* show_limits.c, in the same child, once it is in its groups. */
int limits_show_unified(struct jail *jail, const char *group, struct error *err);
int limits_show_legacy(struct jail *jail, const struct box *box, struct error *err);
/* Gives the helper the controller's `shown` files. */
int limits_show_counters(struct jail *jail, const struct controller *controller,
                         const struct hierarchy *in, bool are_groups_covered, struct error *err);

/* limits.c */

/* In the child that becomes the sandbox: enforces the limits that were asked for, or fails, and
 * the default ones where it can. `are_groups_covered` says that a volume will hide INSIDE_GROUPS or
 * a part of it. */
int limits_enter(struct jail *jail, const struct box *box, bool are_groups_covered,
                 struct error *err);
/* Once the sandbox has started: bounds its processes in another way if it got no cgroup for that.
 */
int limits_complete(const struct box *box, pid_t supervisor, struct error *err);
/* Goes from the limits in one set of options to those in another: to all of them, or to none. */
int limits_change(const struct box *box, const struct options *from, const struct options *to,
                  struct error *err);
/* These two do not block. */
int limits_check(const struct options *options, struct error *err);
struct limits limits_in_force(const struct box *box);
