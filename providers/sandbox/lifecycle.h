/* A sandbox's life: one table of states and verbs, and one verb under way at a time. */
#pragma once

#include "providers/sandbox/sandbox.h"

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
    VERB_USE, /* needs the helper; never ordered */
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
    size_t copies;          /* fork: how many of `words` are the names of copies */
    struct sandbox *source; /* create: what it is a fork of */
};

/* EEXIST if a sandbox has that name, or has it on record. */
int lifecycle_check_name(struct provider *provider, const char *name, struct error *err);

/* A repeated verb joins the one under way; another waits for it. */
void lifecycle_order(struct sandbox *sandbox, const struct order *order, struct op *op);

/*
 * Records the intent and begins. Takes the options, to which the provider's defaults have been
 * added. Without an op, one that fails stays listed as `failed`, for its maker to see.
 */
struct sandbox *lifecycle_create(struct provider *provider, const char *name,
                                 struct options *options, struct sandbox *source, struct op *op,
                                 struct error *err);
/*
 * Shows that a sandbox with these options can be made: makes one under a name of its own, and
 * removes it again without a trace. Takes the options.
 */
void lifecycle_try_create(struct provider *provider, struct options *options, struct op *op);
/* Finishes `op` when no verb is under way. */
void lifecycle_await(struct sandbox *sandbox, struct op *op);
/* At mount: completes what a crash cut short. */
void lifecycle_reconcile(struct sandbox *sandbox);
/* Drops every verb, with the intent left on record. */
void lifecycle_abandon(struct sandbox *sandbox, const struct error *why);

/* Whether the helper can be reached: 1 now, 0 once it has been made, or -1 and why not. */
int lifecycle_reach(const struct sandbox *sandbox, struct error *err);
/* Whether a provider's report of `state` is to be believed over what is under way. */
bool lifecycle_accepts(struct sandbox *sandbox, enum sandbox_state state);
/* Whether this server is known not to offer a verb that its driver has. */
bool provider_lacks(const struct provider *provider, const char *verb);
/* 0, or EOPNOTSUPP naming the capability. */
int lifecycle_can(const struct provider *provider, enum verb verb, struct error *err);
/* Whether a stop is under way, so that no run should begin. */
bool lifecycle_is_stopping(const struct sandbox *sandbox);
