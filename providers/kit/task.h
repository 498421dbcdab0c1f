/*
 * A driver's job as a plan: a list of short steps that ends in NULL. A step, or the function that
 * gets its reply, does at most one of the things under "What a step can do". If it does none, the
 * next step follows, and after the last the job has succeeded. A call that fails ends the job with
 * its error, and a job that is cancelled drops whatever it was waiting for.
 *
 *     static void ask_to_stop(struct task *task)
 *     {
 *         task_call(task, NULL, NULL, "POST /boxes/%s/stop", sandbox_id(task->sandbox));
 *     }
 *
 *     static void check_stopped(struct task *task, struct http_reply *reply)
 *     {
 *         if (!streq(dig_text(reply->json, "status"), "stopped"))
 *             task_repeat(task);
 *     }
 *
 *     static void await_stopped(struct task *task)
 *     {
 *         struct http_request get = { .rules = { { 404, ENODEV } } };
 *         task_call(task, &get, check_stopped, "GET /boxes/%s", sandbox_id(task->sandbox));
 *     }
 *
 *     JOB(box_stop, ask_to_stop, await_stopped)
 */
#pragma once

#include "providers/driver.h"
#include "providers/io/child.h"
#include "providers/net/http.h"

struct task {
    struct job *job; /* NULL for a background task */
    struct provider *provider;
    struct sandbox *sandbox;   /* its secret options are kept out of errors */
    struct endpoint *endpoint; /* NULL if the task makes no HTTP calls */
};

typedef void step_fn(struct task *task);
typedef void reply_fn(struct task *task, struct http_reply *reply);
typedef void item_fn(struct task *task, json_t *item);
typedef void outcome_fn(struct task *task, const struct error *err);

/* The first step comes later in this turn of the loop. Plans must be static. */
struct task *task_start(struct job *job, struct endpoint *endpoint, step_fn *const *plan);
/* Defines a job that is the steps given. The driver defines endpoint_of(provider). */
#define JOB(name, ...)                                                                             \
    void name(struct job *job)                                                                     \
    {                                                                                              \
        static step_fn *const plan[] = { __VA_ARGS__, NULL };                                      \
        task_start(job, endpoint_of(job->provider), plan);                                         \
    }
/* Work that is no job, such as an event stream. It is freed after `ended`. */
struct task *task_background(struct provider *provider, struct endpoint *endpoint,
                             step_fn *const *plan, outcome_fn *ended);
/* Frees a background task without calling `ended`; not from `ended` itself. */
void task_cancel(struct task *task);

/*
 * Steps tell one another things through variables, which are a struct that the steps' own file
 * defines. A task has one of each such struct that its steps ask for, so steps from different files
 * can share a plan. The struct starts as all zeros. When the task ends, however it does, `release`
 * (which may be NULL) frees what the fields point to, and the task frees the struct.
 *
 *     struct pull {
 *         char *reference;
 *     };
 *
 *     static void release_pull(struct pull *pull)
 *     {
 *         free(pull->reference);
 *     }
 *
 *     static TASK_VARIABLES(pull_of, struct pull, release_pull);
 *
 * That defines `struct pull *pull_of(const struct task *)`. To share it between files, leave out
 * `static` and declare the function in a header.
 */
#define TASK_VARIABLES(name, type, release)                                                        \
    __typeof__(type) *name(const struct task *task);                                               \
    static void name##_release(void *variables)                                                    \
    {                                                                                              \
        void (*typed)(__typeof__(type) *) = release;                                               \
        if (typed)                                                                                 \
            typed(variables);                                                                      \
    }                                                                                              \
    __typeof__(type) *name(const struct task *task)                                                \
    {                                                                                              \
        static const struct variables_type description = { sizeof(type), name##_release };         \
        return task_variables(task, &description);                                                 \
    }                                                                                              \
    _Static_assert(true, "a use of this macro ends in a semicolon")

struct variables_type {
    size_t size;
    void (*release)(void *variables);
};

void *task_variables(const struct task *task, const struct variables_type *type);

/* What a step can do. The task stays valid until the step returns, even if it is cancelled. */

/*
 * As http_start. `then` may be NULL. The request's on_bytes, on_line and on_open get the task as
 * their owner, and may do any of these things, which drops the call.
 */
void task_call(struct task *task, const struct http_request *request, reply_fn *then,
               const char *format, ...) printf_like(4, 5);

/* Where a listing keeps things, as paths for dig(). A page may also be a bare array. */
struct paging {
    const char *items;      /* "data" */
    const char *cursor;     /* "meta.nextCursor" */
    const char *parameter;  /* "cursor" */
    const char *more;       /* "meta.hasMore", if the last page may have a cursor too */
    item_fn *each;          /* it may only fail the task */
    const char *header;     /* "x-next-token": it holds the cursor, in place of the body */
    bool omits_empty_items; /* an object with no `items` is an empty page, and not a failure */
};

/*
 * task_call for every page. `then` gets the last page, or the first
 * reply that is not a page and that the request's rules or takes_failure let through.
 */
void task_list(struct task *task, const struct http_request *request, const struct paging *paging,
               reply_fn *then, const char *format, ...) printf_like(5, 6);

/*
 * Runs a child process, which is killed if the job is cancelled. `then` gets every outcome, and
 * checks result->error; with no `then`, a failure ends the job.
 */
typedef void child_fn(struct task *task, const struct child_result *result);
void task_run(struct task *task, const struct child_spec *spec, child_fn *then);

/*
 * Runs the script of `spec` on `shell`, which it takes; see shell/bootstrap.h. With no `then`, an
 * error ends the job. The shell is closed when `then` returns, unless `then` has taken its stream.
 */
struct bootstrap_spec;
void task_bootstrap(struct task *task, struct stream *shell, const struct bootstrap_spec *spec,
                    outcome_fn *then);
/* For that `then`: the bootstrap, to ask for its facts; and the stream of a successful relay. */
const struct bootstrap *task_bootstrapped(const struct task *task);
struct stream *task_take_relay(struct task *task);
/* The usual `then` in `connect`: it ends the job with the error, or with that stream. */
outcome_fn task_end_with_relay;

/* This step again, after a pause that grows from 10 ms to 1 s. The job's deadline bounds it. */
void task_repeat(struct task *task);
/* How often, and for how many milliseconds, this step has been repeated. */
unsigned task_repeats(const struct task *task);
uint64_t task_step_ms(const struct task *task);
/* The next step, after a pause. */
void task_sleep(struct task *task, uint64_t ms);
/* `then` after a pause, as a part of this step. */
void task_after(struct task *task, uint64_t ms, step_fn *then);
/* All of `plan`, and then the next step. */
void task_enter(struct task *task, step_fn *const *plan);
/* `plan` in place of the rest of the plan that this step is in. */
void task_switch(struct task *task, step_fn *const *plan);
/* Ends the job now, with NULL for success. */
void task_end(struct task *task, const struct error *err);
#define task_fail(task, code, ...) task_end(task, ERROR(code, __VA_ARGS__))

/*
 * Waits for something else, which calls task_resume: `then` gets the
 * error, and is as a step; with no `then`, an error ends the job. If the job is cancelled first,
 * `drop` gets `what`.
 */
void task_wait(struct task *task, void (*drop)(void *what), void *what);
void task_resume(struct task *task, outcome_fn *then, const struct error *err);

/*
 * For `connect`: takes a stream that should lead to the helper. If the helper greets, the job ends
 * with that stream. If the stream ends first, `otherwise` gets an error that quotes what came
 * instead; with no `otherwise`, the job fails with it.
 */
void task_await_greeting(struct task *task, struct stream *stream, outcome_fn *otherwise);
