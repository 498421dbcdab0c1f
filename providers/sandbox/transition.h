/* A transition is one verb being carried out, by the stages of its cell in the table. */
#pragma once

#include "providers/sandbox/job.h"
#include "providers/sandbox/part.h"

struct transition;
typedef void stage_fn(struct transition *transition);
typedef void stage_outcome_fn(struct transition *transition, const struct error *err);

struct cell {
    stage_fn *const *plan; /* ends in NULL; an empty plan means that it is so already */
    int refusal;           /* the errno, where there is no plan */
};

extern const struct cell lifecycle_table[SB_STATES][VERBS];
extern stage_fn *const set_plan[];

struct transition {
    struct sandbox *sandbox;
    struct order order;
    struct op *waiters;
    stage_fn *const *plan; /* the stages still to come; NULL until it begins */
    stage_fn *undo;        /* if a stage fails: runs once, and then the transition fails */
    struct error failure;

    struct job *job;
    struct stage_wait *wait;
    struct {
        size_t hook, next;
        stage_outcome_fn *then;
    } asking; /* see transition_ask_parts */
    struct timer deadline;
    bool is_made;      /* create: the provider has made it */
    bool left_nothing; /* create: and certainly has not */
    bool cuts_link;    /* the sandbox is on its way down */
    bool is_draining;
    enum sandbox_state before;
    struct transition *prev, *next;
};

/* Queues it behind those that the sandbox has. `op` may be NULL. */
struct transition *transition_add(struct sandbox *sandbox, const struct order *order,
                                  struct op *op);
/* Each stage ends in this, at once or later. */
void transition_next(struct transition *transition, const struct error *err);
/* An op whose outcome goes to `then`, unless the transition has moved on by that time. */
struct op *transition_op(struct transition *transition, stage_outcome_fn *then);
/* Calls that hook of each part in turn. `then` gets the first failure, or NULL after the last. */
void transition_ask_parts(struct transition *transition, size_t hook, stage_outcome_fn *then);
#define PART_HOOK(name) offsetof(struct sandbox_part, name)
/* Calls the driver, with the order's arguments. `end` must empty transition->job. */
void transition_call(struct transition *transition, job_fn *run, const char *what, uint64_t ms,
                     job_end_fn *end);
/* The usual `end`. After a failure the state is in doubt, so it asks the provider for that. */
job_end_fn transition_called;

/* The bound on a verb that boots or copies nothing. */
#define QUICK_VERB_MS 60000
/* create-timeout, which also bounds whatever else may have to boot or copy a machine. */
uint64_t transition_long_deadline(const struct transition *transition);

static inline const struct driver *driver_of(const struct transition *transition)
{
    return transition->sandbox->provider->driver;
}

/* destroy.c */
stage_fn stage_drain, stage_preserve, stage_intend_destroy, stage_last_flush, stage_resume_to_drain,
    stage_start_to_preserve, stage_delete, stage_clear, stage_delete_failed;
/* Keeps the record and the intent, and tries again later. */
void leave_unconfirmed(struct sandbox *sandbox, const struct error *why);
