/*
 * A part of a sandbox, such as its runs, its ports or the cache of its files. A part registers one
 * table, and this folder calls it through nothing else. Every hook may be NULL. Parts are asked in
 * the order of their registration, which is in providers/manage/parts.c.
 */
#pragma once

#include "providers/sandbox/lifecycle.h"

/*
 * A part's share of a verb. The next part is asked when `op` finishes, and a failure fails the
 * verb. If the verb times out or is abandoned first, `op` must still be finished, but nobody hears.
 * What `order` points to is valid only until the hook returns.
 */
typedef void part_step_fn(struct sandbox *sandbox, const struct order *order, struct op *op);

struct sandbox_part {
    /* Sandbox options of its own, which every driver's sandboxes then take. */
    const struct option_def *options;
    /* Refuses the options of a new sandbox before anything is made. It may add what they imply. */
    int (*check)(const struct provider *provider, struct options *options, struct error *err);
    /* The same for ctl/set. */
    int (*check_changes)(const struct sandbox *sandbox, struct options *changes, struct error *err);

    /* Its fields of the sandbox's record, and of `info`. */
    void (*load)(struct sandbox *sandbox, const json_t *record);
    void (*save)(const struct sandbox *sandbox, json_t *record);
    void (*describe)(const struct sandbox *sandbox, json_t *info);
    /* What it keeps in the state directory that counts towards journal-limit. */
    uint64_t (*journal_bytes)(const struct sandbox *sandbox);

    /* The first step of a create, before the driver has made anything. It must not fail. */
    part_step_fn *prepare;
    /* The last step of a create, or of a fork of order->source. Secret options are still there. */
    part_step_fn *set_up;
    /* After a ctl/set, when sandbox->options has order->changes, secret ones included. */
    part_step_fn *apply_changes;
    /* Before a pause, stop, snapshot or fork: waits until the files are fit to be kept or copied.
     * The part keeps them so until verb_ended, which follows every verb. */
    part_step_fn *hold_still;
    void (*verb_ended)(struct sandbox *sandbox);
    /* Before a stop or a destroy: ends what runs, and fetches what it wrote. `force` skips it. */
    part_step_fn *drain;
    /* After the draining: saves what must outlive the sandbox. `force` does not skip it, but its
     * failure stops only a verb that has someone to report to and was not forced. */
    part_step_fn *preserve;
    /* Whether a destroy should resume or start the sandbox, so that `preserve` can reach it. */
    bool (*has_work_to_preserve)(const struct sandbox *sandbox);

    /* Channels can be opened, and may be needed again. It is called more than once a session. */
    void (*link_up)(struct sandbox *sandbox);
    /* Whether it has work inside that is not over, such as a live run. */
    bool (*is_busy)(const struct sandbox *sandbox);
    /* Whether it waits for an answer that closing the link would lose, other than a link_call's. */
    bool (*awaits_answer)(const struct sandbox *sandbox);
    /* Whether, busy or not, it would lose something if the helper were replaced. */
    bool (*has_state_in_helper)(const struct sandbox *sandbox);
    /* See sandbox_flush and sandbox_settle. */
    void (*flush)(struct sandbox *sandbox, struct op *op);
    void (*settle)(struct sandbox *sandbox, uint64_t run_token, struct op *op);
    /* The `exit` of that run has appeared. */
    void (*run_ended)(struct sandbox *sandbox, const char *run);

    /* The sandbox has stopped, failed or gone, and its processes with it. */
    void (*lose)(struct sandbox *sandbox);
    /* It is leaving the listing, or the daemon is ending: drop all work and every reference. */
    void (*close)(struct sandbox *sandbox);
    /* Its last reference has gone. */
    void (*release)(struct sandbox *sandbox);
};

enum {
    PARTS_MAX = 12
};

/* Ends in NULL. */
extern const struct sandbox_part *sandbox_parts[PARTS_MAX + 1];
/* Before the configuration is read. */
void part_register(const struct sandbox_part *part);

/* Every part that has that hook. */
#define for_each_part(part, hook)                                                                  \
    for (const struct sandbox_part *(part), *const *next_##part = sandbox_parts;                   \
         ((part) = *next_##part); next_##part++)                                                   \
        if ((part)->hook)

#define tell_parts(hook, ...)                                                                      \
    do {                                                                                           \
        for_each_part (told, hook)                                                                 \
            told->hook(__VA_ARGS__);                                                               \
    } while (0)

/* What the parts say or do together. */

bool sandbox_is_busy(const struct sandbox *sandbox);
/* Before a run or a checkpoint: finishes `op` when every write that has returned is inside. */
void sandbox_flush(struct sandbox *sandbox, struct op *op);
/*
 * Before `exit` appears: finishes `op` when every change made inside shows, up to the end of the
 * run with that token or, given 0, until now. It cannot fail: when the sandbox cannot be asked,
 * everything that is cached is dropped.
 */
void sandbox_settle(struct sandbox *sandbox, uint64_t run_token, struct op *op);
