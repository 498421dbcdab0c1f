/* A sandbox's life: one table of states and verbs, and one verb under way at a time. */
#pragma once

#include "providers/sandbox.h"

enum verb {
    VERB_START,
    VERB_STOP,
    VERB_PAUSE,
    VERB_RESUME,
    VERB_SET,
    VERB_SNAPSHOT,
    VERB_FORK,
    VERB_OWN, /* one of the driver's */
    VERB_DESTROY,
    VERB_USE, /* needs the guest; never ordered */
    VERBS,
    VERB_CREATE = VERBS, /* comes before any state */
};

/* What it points to must last until the op is finished. */
struct order {
    enum verb verb;
    bool force;    /* destroy: skip the draining */
    bool persists; /* destroy: nobody will ask again, so keep trying */
    const char *name;
    const struct options *changes;
    const struct driver_verb *own;
    const struct words *words;
};

/* A repeated verb joins the one under way; another waits for it. */
void lifecycle_order(struct sandbox *sandbox, const struct order *order, struct op *op);

/*
 * Records the intent and begins. Takes the options, to which the provider's defaults have been
 * added. Without an op, one that fails stays listed as `failed`, for its maker to see.
 */
struct sandbox *lifecycle_create(struct provider *provider, const char *name,
                                 struct options *options, struct sandbox *source, struct op *op,
                                 struct error *err);
/* Finishes `op` when no verb is under way. */
void lifecycle_await(struct sandbox *sandbox, struct op *op);
/* At mount: completes what a crash cut short. */
void lifecycle_reconcile(struct sandbox *sandbox);
/* Drops every verb, with the intent left on record. */
void lifecycle_abandon(struct sandbox *sandbox, const struct error *why);

/* Whether the guest can be reached: 1 now, 0 once it has been made, or -1 and why not. */
int lifecycle_reach(const struct sandbox *sandbox, struct error *err);
/* Whether a provider's report of `state` is to be believed over what is under way. */
bool lifecycle_accepts(struct sandbox *sandbox, enum sandbox_state state);
/* 0, or EOPNOTSUPP naming the capability. */
int lifecycle_can(const struct provider *provider, enum verb verb, struct error *err);

/* For the table and its steps. */

struct mission;
typedef void move_fn(struct mission *mission);

struct cell {
    move_fn *const *plan; /* ends in NULL; an empty plan means that it is so already */
    int refusal;          /* the errno, where there is no plan */
};

extern const struct cell lifecycle_table[SB_STATES][VERBS];
extern move_fn *const create_plan[];

struct mission {
    struct sandbox *sandbox;
    struct order order;
    struct op *waiters;
    move_fn *const *plan; /* the steps still to come; NULL until it begins */
    move_fn *undo;        /* if a step fails: runs once, and then the mission fails */
    struct error failure;

    struct job *job;
    struct ticket *ticket;
    struct timer deadline;
    bool is_made;      /* create: the provider has made it */
    bool left_nothing; /* create: and certainly has not */
    bool cuts_link;    /* the sandbox is on its way down */
    bool is_draining;
    struct sandbox *source;
    enum sandbox_state before;
    struct mission *prev, *next;
};

/* Each step ends in this, at once or later. */
void mission_next(struct mission *mission, const struct error *err);
/* An op whose outcome goes to `then`, unless the mission has moved on by that time. */
struct op *mission_op(struct mission *mission,
                      void (*then)(struct mission *, const struct error *));
