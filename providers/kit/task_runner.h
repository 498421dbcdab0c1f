/* What task.c and task_http.c share. Drivers need only task.h. */
#pragma once

#include "providers/kit/task.h"
#include "providers/net/call.h"

enum {
    PLAN_DEPTH = 8
};

struct paged_call {
    struct paging paging;
    struct prepared first;
    json_t *cursors; /* those seen, as keys */
};

struct task_variables {
    const struct variables_type *type;
    void *values;
    struct task_variables *next;
};

struct task_runner {
    struct task task;
    outcome_fn *ended;
    struct error outcome;
    struct words secrets;
    struct task_variables *variables;

    step_fn *const *plans[PLAN_DEPTH]; /* the step that comes next in each */
    int depth;
    step_fn *step;
    unsigned repeats;
    uint64_t step_began;

    /* What it waits for. A step that leaves it waiting for nothing is followed by the next. */
    struct soon go;
    struct timer pause;
    step_fn *after_pause;
    struct http_call *call;
    void (*drop)(void *what);
    void *what;

    /* What a step tells the core may make it cancel this very job. That waits for the step. */
    unsigned callbacks;
    bool is_cancelled;

    reply_fn *then;
    struct http_request request; /* for its flags and callbacks */
    struct paged_call listing;
};

static inline struct task_runner *runner_of(const struct task *task)
{
    return container_of(task, struct task_runner, task);
}

void runner_stop_waiting(struct task_runner *runner);
bool runner_is_waiting(const struct task_runner *runner);
/* Takes steps until one waits for something, or the plan is over. */
void runner_proceed(struct task_runner *runner);

/* Every call into a driver goes through this, so that a cancel meanwhile frees nothing yet. */
#define CALL_BACK(runner, call) ((runner)->callbacks++, call, runner_end_callback(runner))
void runner_end_callback(struct task_runner *runner);

void paged_call_free(struct paged_call *listing);
