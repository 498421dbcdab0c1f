/* Steps that make an HTTP call, or follow a listing through its pages. */
#include "providers/kit/task_runner.h"
#include "providers/net/url.h"

enum {
    PAGES_MAX = 10000
};

void paged_call_free(struct paged_call *listing)
{
    prepared_free(&listing->first);
    json_decref(listing->cursors);
    *listing = (struct paged_call){ 0 };
}

static void on_reply(void *owner, struct http_reply *reply)
{
    struct task_runner *runner = runner_of(owner);
    runner->call = NULL;
    if (reply->error.code && !runner->request.takes_failure)
        task_end(&runner->task, &reply->error);
    else if (runner->then)
        CALL_BACK(runner, runner->then(&runner->task, reply));
    runner_proceed(runner);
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

static void send_request(struct task_runner *runner, struct prepared *request, http_done_fn *done)
{
    runner_stop_waiting(runner);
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

static void ask_for_page(struct task_runner *runner, const char *cursor)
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
    struct task_runner *runner = runner_of(task);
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
    for (size_t i = 0; i < json_array_size(items) && !runner_is_waiting(runner); i++)
        CALL_BACK(runner, paging->each(task, json_array_get(items, i)));
    if (runner_is_waiting(runner))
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
    struct task_runner *runner = runner_of(task);
    paged_call_free(&runner->listing);
    runner->listing = (struct paged_call){ *paging, .cursors = json_object() };
    va_list args;
    va_start(args, format);
    prepare_request(&runner->listing.first, request, format, args);
    va_end(args);
    runner->then = then;
    ask_for_page(runner, "");
}
