#include "providers/kit/task.h"

#include "providers/net/call.h"
#include "providers/net/url.h"

enum {
    PLAN_DEPTH = 8,
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 1000,
    PAGES_MAX = 10000,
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

struct managed_task {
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

static struct managed_task *runner_of(const struct task *task)
{
    return container_of(task, struct managed_task, task);
}

static void stop_waiting(struct managed_task *runner)
{
    soon_stop(&runner->go);
    timer_stop(&runner->pause);
    if (runner->call)
        http_cancel(steal(&runner->call));
    if (runner->drop)
        steal (&runner->drop)(runner->what);
}

static void drop_listing(struct paged_call *listing)
{
    prepared_free(&listing->first);
    json_decref(listing->cursors);
    *listing = (struct paged_call){ 0 };
}

static void discard(struct soon *soon)
{
    struct managed_task *runner = container_of(soon, struct managed_task, go);
    drop_listing(&runner->listing);
    words_free(&runner->secrets);
    free(runner);
}

static void let_go(struct managed_task *runner)
{
    stop_waiting(runner);
    if (runner->task.release)
        steal (&runner->task.release)(&runner->task);
    while (runner->variables) {
        struct task_variables *newest = runner->variables;
        runner->variables = newest->next;
        newest->type->release(newest->values);
        free(newest->values);
        free(newest);
    }
}

void *task_variables(const struct task *task, const struct variables_type *type)
{
    struct managed_task *runner = runner_of(task);
    for (struct task_variables *each = runner->variables; each; each = each->next)
        if (each->type == type)
            return each->values;
    struct task_variables *added = NEW(struct task_variables);
    *added = (struct task_variables){ type, xcalloc(1, type->size), runner->variables };
    runner->variables = added;
    return added->values;
}

void task_cancel(struct task *task)
{
    struct managed_task *runner = runner_of(task);
    runner->is_cancelled = true;
    if (runner->callbacks)
        return;
    let_go(runner);
    discard(&runner->go);
}

static void end_callback(struct managed_task *runner)
{
    if (--runner->callbacks > 0 || !runner->is_cancelled)
        return;
    let_go(runner);
    soon_start(&runner->go, discard);
}

#define CALL_BACK(runner, call) ((runner)->callbacks++, call, end_callback(runner))

static void finish(struct soon *soon)
{
    struct managed_task *runner = container_of(soon, struct managed_task, go);
    runner->ended(&runner->task, runner->outcome.code ? &runner->outcome : NULL);
    task_cancel(&runner->task);
}

void task_end(struct task *task, const struct error *err)
{
    struct managed_task *runner = runner_of(task);
    if (runner->go.run == finish || runner->is_cancelled)
        return;
    if (err) {
        cleanup_buf struct buf text = { 0 };
        buf_puts(&text, err->text);
        hide_secrets(&text, &runner->secrets);
        if (task->endpoint)
            hide_secrets(&text, &task->endpoint->secrets);
        error_format(&runner->outcome, err->code, "%s", buf_string(&text));
    }
    stop_waiting(runner);
    soon_start(&runner->go, finish);
}

static bool is_waiting(const struct managed_task *runner)
{
    return runner->go.run || runner->pause.handle || runner->call || runner->drop;
}

static void proceed(struct managed_task *runner)
{
    while (!is_waiting(runner)) {
        if (runner->depth < 0) {
            task_end(&runner->task, NULL);
        } else if (!*runner->plans[runner->depth]) {
            runner->depth--;
        } else {
            runner->step = *runner->plans[runner->depth]++;
            runner->repeats = 0;
            runner->step_began = monotonic_ms();
            CALL_BACK(runner, runner->step(&runner->task));
        }
    }
}

static void on_go(struct soon *soon)
{
    proceed(container_of(soon, struct managed_task, go));
}

struct task *task_background(struct provider *provider, struct endpoint *endpoint,
                             step_fn *const *plan, outcome_fn *ended)
{
    struct managed_task *runner = NEW(struct managed_task);
    runner->task = (struct task){ .provider = provider, .endpoint = endpoint };
    runner->ended = ended;
    runner->plans[0] = plan;
    soon_start(&runner->go, on_go);
    return &runner->task;
}

static void end_job(struct task *task, const struct error *err)
{
    task->job->cancel = NULL;
    job_done(task->job, err);
}

static void cancel_job(struct job *job)
{
    struct stream *stream = steal(&job->stream);
    if (stream)
        stream->close(stream);
    task_cancel(job->data);
}

static void add_secrets(struct words *secrets, const struct options *options)
{
    for_each_option (option, options)
        if (option->def->traits & OPTION_SECRET)
            words_add(secrets, option->text);
}

struct task *task_start(struct job *job, struct endpoint *endpoint, step_fn *const *plan)
{
    struct task *task = task_background(job->provider, endpoint, plan, end_job);
    task->job = job;
    task->sandbox = job->sandbox;
    if (job->sandbox)
        add_secrets(&runner_of(task)->secrets, sandbox_options(job->sandbox));
    if (job->changes)
        add_secrets(&runner_of(task)->secrets, job->changes);
    job->data = task;
    job->cancel = cancel_job;
    return task;
}

static void on_reply(void *owner, struct http_reply *reply)
{
    struct managed_task *runner = runner_of(owner);
    runner->call = NULL;
    if (reply->error.code && !runner->request.takes_failure)
        task_end(&runner->task, &reply->error);
    else if (runner->then)
        CALL_BACK(runner, runner->then(&runner->task, reply));
    proceed(runner);
}

static void on_bytes(void *owner, struct span bytes)
{
    CALL_BACK(runner_of(owner), runner_of(owner)->request.on_bytes(owner, bytes));
}

static void on_line(void *owner, json_t *line)
{
    CALL_BACK(runner_of(owner), runner_of(owner)->request.on_line(owner, line));
}

static void on_open(void *owner)
{
    CALL_BACK(runner_of(owner), runner_of(owner)->request.on_open(owner));
}

static void send_request(struct managed_task *runner, struct prepared *request, http_done_fn *done)
{
    stop_waiting(runner);
    for (size_t i = 0; i < runner->secrets.count; i++)
        words_add(&request->secrets, runner->secrets.word[i]);
    runner->request = request->options;
    request->options.on_bytes = runner->request.on_bytes ? on_bytes : NULL;
    request->options.on_line = runner->request.on_line ? on_line : NULL;
    request->options.on_open = runner->request.on_open ? on_open : NULL;
    runner->call = call_start(runner->task.endpoint, request, done, &runner->task);
}

void task_call(struct task *task, const struct http_request *request, reply_fn *then,
               const char *format, ...)
{
    struct prepared prepared;
    va_list args;
    va_start(args, format);
    prepare_request(&prepared, request, format, args);
    va_end(args);
    runner_of(task)->then = then;
    send_request(runner_of(task), &prepared, on_reply);
}

static void on_page(void *owner, struct http_reply *reply);

static void ask_for_page(struct managed_task *runner, const char *cursor)
{
    struct paged_call *listing = &runner->listing;
    struct prepared request;
    if (json_object_get(listing->cursors, cursor) ||
        json_object_size(listing->cursors) > PAGES_MAX) {
        task_fail(&runner->task, EREMOTEIO, "%s's listing never ends", runner->task.endpoint->name);
        return;
    }
    json_object_set_new(listing->cursors, cursor, json_true());
    prepared_copy(&request, &listing->first);
    if (*cursor)
        url_add_query(&request.target, listing->paging.parameter, cursor);
    send_request(runner, &request, on_page);
}

/* NULL after the last page. The caller frees it. */
static char *next_cursor(const struct paging *paging, const struct http_reply *page)
{
    cleanup_free char *header = paging->header ? http_header(page, paging->header) : NULL;
    const char *cursor = header           ? header
                         : paging->cursor ? dig_text(page->json, paging->cursor)
                                          : "";
    const json_t *more = paging->more ? dig(page->json, paging->more) : NULL;
    return (json_is_boolean(more) ? json_is_true(more) : *cursor != '\0') ? xstrdup(cursor) : NULL;
}

static void on_page(void *owner, struct http_reply *reply)
{
    struct task *task = owner;
    struct managed_task *runner = runner_of(task);
    const struct paging *paging = &runner->listing.paging;
    runner->call = NULL;
    if (reply->error.code || reply->status / 100 != 2) {
        on_reply(owner, reply);
        return;
    }
    json_t *items = json_is_array(reply->json) || !paging->items ? reply->json
                                                                 : dig(reply->json, paging->items);
    bool is_empty =
        json_is_null(items) || (!items && paging->omits_empty_items && json_is_object(reply->json));
    if (!json_is_array(items) && !is_empty)
        task_fail(task, EREMOTEIO, "%s answered with no list", task->endpoint->name);
    for (size_t i = 0; i < json_array_size(items) && !is_waiting(runner); i++)
        CALL_BACK(runner, paging->each(task, json_array_get(items, i)));
    if (is_waiting(runner))
        return;
    cleanup_free char *cursor = next_cursor(paging, reply);
    if (cursor)
        ask_for_page(runner, cursor);
    else
        on_reply(owner, reply);
}

void task_list(struct task *task, const struct http_request *request, const struct paging *paging,
               reply_fn *then, const char *format, ...)
{
    struct managed_task *runner = runner_of(task);
    drop_listing(&runner->listing);
    runner->listing = (struct paged_call){ *paging, .cursors = json_object() };
    va_list args;
    va_start(args, format);
    prepare_request(&runner->listing.first, request, format, args);
    va_end(args);
    runner->then = then;
    ask_for_page(runner, "");
}

static void on_pause_over(struct timer *timer)
{
    struct managed_task *runner = container_of(timer, struct managed_task, pause);
    if (runner->after_pause)
        CALL_BACK(runner, runner->after_pause(&runner->task));
    proceed(runner);
}

void task_after(struct task *task, uint64_t ms, step_fn *then)
{
    struct managed_task *runner = runner_of(task);
    stop_waiting(runner);
    runner->after_pause = then;
    timer_start(&runner->pause, ms, on_pause_over);
}

void task_sleep(struct task *task, uint64_t ms)
{
    task_after(task, ms, NULL);
}

void task_repeat(struct task *task)
{
    /* A fraction of the time so far, so that whatever is awaited is seen without much delay. */
    uint64_t ms = MAX(task_step_ms(task) / 4, FIRST_PAUSE_MS);
    runner_of(task)->repeats++;
    task_after(task, MIN(ms, LONGEST_PAUSE_MS), runner_of(task)->step);
}

unsigned task_repeats(const struct task *task)
{
    return runner_of(task)->repeats;
}

uint64_t task_step_ms(const struct task *task)
{
    return monotonic_ms() - runner_of(task)->step_began;
}

void task_switch(struct task *task, step_fn *const *plan)
{
    struct managed_task *runner = runner_of(task);
    stop_waiting(runner);
    runner->plans[runner->depth] = plan;
    soon_start(&runner->go, on_go);
}

void task_enter(struct task *task, step_fn *const *plan)
{
    if (++runner_of(task)->depth == PLAN_DEPTH)
        abort(); /* a plan that enters itself should switch */
    task_switch(task, plan);
}

void task_wait(struct task *task, void (*drop)(void *what), void *what)
{
    struct managed_task *runner = runner_of(task);
    stop_waiting(runner);
    runner->drop = drop;
    runner->what = what;
}

void task_resume(struct task *task, outcome_fn *then, const struct error *err)
{
    struct managed_task *runner = runner_of(task);
    runner->drop = NULL;
    if (then)
        CALL_BACK(runner, then(task, err));
    else if (err)
        task_end(task, err);
    if (!is_waiting(runner))
        soon_start(&runner->go, on_go);
}
