/* Starting, stopping and deleting. A provider may answer early, so each ends with a look. */
#include "providers/kit/rest/internal.h"

struct rest_request_made {
    const struct rest_change *change; /* NULL for a deletion */
    char *old_status;                 /* NULL once another has been seen, or if nothing was sent */
    bool was_cut_short;               /* the provider stopped waiting for it, and goes on */
    struct error refusal;
};

static void release_request(struct rest_request_made *request)
{
    free(request->old_status);
}

static TASK_VARIABLES(request_of, struct rest_request_made, release_request);

static void doubt_refusal(struct task *task)
{
    if (!rest_record_is_ending(rest_record(task)))
        task_fail(task, EREMOTEIO, "%s, but it still has the sandbox",
                  request_of(task)->refusal.text);
}

static bool is_busy(const struct task *task, const struct http_reply *reply)
{
    cleanup_free char *copy = xstrdup(api_of(task)->busy_words ?: "");
    for (char *rest = copy, *words; (words = strsep(&rest, "|"));)
        if (*words && reply->status / 100 == 4 && strcasestr(reply->message.text, words))
            return true;
    return false;
}

static void on_answer(struct task *task, struct http_reply *reply)
{
    static step_fn *const check_absence[] = { rest_fetch, doubt_refusal, NULL };
    struct rest_request_made *request = request_of(task);
    request->refusal = reply->error;
    request->was_cut_short = reply->status == 408;
    if (is_busy(task, reply))
        task_repeat(task);
    else if (rest_says_missing(task, reply))
        task_enter(task, check_absence);
    else if (reply->error.code && !request->was_cut_short)
        task_end(task, &reply->error);
    else if (rest_take_record(task, reply->json, &(struct error){ 0 }) < 0)
        subject_forget_record(task);
}

static void send_request(struct task *task, const char *route, json_t *body, bool is_repeatable)
{
    struct http_request request = {
        .json = body,
        .timeout_ms = rest_server(task->provider)->change_ms,
        .is_repeatable = is_repeatable,
        .takes_failure = true,
        .rules = { { 404, ENODEV } },
    };
    set_string(&request_of(task)->old_status, rest_record(task)->status);
    rest_call_route(task, &request, on_answer, route);
}

static void ask_for(struct task *task, const struct rest_change *change)
{
    request_of(task)->change = change;
    if (!rest_status_is(task, change->done) && !rest_status_is(task, change->under_way))
        send_request(task, change->route, change->body ? change->body(task) : NULL, false);
}

void rest_ask_to_start(struct task *task)
{
    ask_for(task, &api_of(task)->start);
}

void rest_ask_to_stop(struct task *task)
{
    ask_for(task, &api_of(task)->stop);
}

static void ask_to_pause(struct task *task)
{
    ask_for(task, &api_of(task)->pause);
}

static void ask_to_resume(struct task *task)
{
    ask_for(task, &api_of(task)->resume);
}

/* The old status may show for a while. Once another has been seen, its return means failure. */
static bool old_status_lingers(const struct task *task)
{
    const struct rest_request_made *request = request_of(task);
    return request->old_status && (!request->change->answers_when_done || request->was_cut_short) &&
           task_step_ms(task) < rest_server(task->provider)->change_ms / 2;
}

static void forget_status_if_left(struct task *task)
{
    struct rest_request_made *request = request_of(task);
    const char *status = rest_record(task)->status;
    if (status && request->old_status && !streq(status, request->old_status))
        free(steal(&request->old_status));
}

/* The request was accepted, so a failure to see its effect leaves the outcome open. */
static void fail_unconfirmed(struct task *task, const char *what, const struct error *err)
{
    task_fail(task, ETIMEDOUT, "the %s is not confirmed: %s", what, err->text);
}

static void on_progress(struct task *task, const struct error *err)
{
    const struct rest_change *change = request_of(task)->change;
    cleanup_free char *failure = xasprintf("the %s failed", change->verb);
    forget_status_if_left(task);
    if (err && err->code == ENODEV)
        task_end(task, err);
    else if (err)
        fail_unconfirmed(task, change->verb, err);
    else if (rest_status_is(task, change->done))
        return;
    else if (rest_status_is(task, change->under_way) ||
             rest_record_is_on_its_way(rest_record(task)) || old_status_lingers(task))
        task_repeat(task);
    else
        rest_fail_by_status(task, EREMOTEIO, failure);
}

void rest_await_change(struct task *task)
{
    const struct rest_request_made *request = request_of(task);
    bool needed_no_request = !request->old_status && rest_status_is(task, request->change->done);
    forget_status_if_left(task);
    if (!needed_no_request)
        rest_look_for_certain(task, on_progress);
}

/* The core asked with the record that it had. Whether a stop loses files may have changed since. */
static void check_stop_again(struct task *task)
{
    const struct driver *driver = provider_driver(task->provider);
    struct error err;
    if (driver->check_verb && driver->check_verb(task->sandbox, "stop", &err) < 0)
        task_end(task, &err);
}

JOB(rest_start, rest_fetch, rest_ask_to_start, rest_await_change)
JOB(rest_stop, rest_fetch, check_stop_again, rest_ask_to_stop, rest_await_change)
JOB(rest_pause, rest_fetch, ask_to_pause, rest_await_change)
JOB(rest_resume, rest_fetch, ask_to_resume, rest_await_change)

/* A deletion by name is not sent twice, since the name may have changed hands in between. */
void rest_ask_to_delete(struct task *task)
{
    const char *route = api_of(task)->delete;
    if (!rest_record_is_ending(rest_record(task)))
        send_request(task, route, NULL, strstr(route, "{id}") != NULL);
}

static void on_deletion_progress(struct task *task, const struct error *err)
{
    if (!err)
        task_repeat(task);
    else if (err->code != ENODEV)
        fail_unconfirmed(task, "deletion", err);
    else
        lag_note_deletion(task);
}

void rest_await_deletion(struct task *task)
{
    rest_look(task, on_deletion_progress);
}

JOB(rest_destroy, rest_fetch, rest_ask_to_delete, rest_await_deletion)

void rest_need_network_change(struct task *task)
{
    if (!options_find(task->job->changes, "network"))
        task_end(task, NULL);
    else if (streq(options_text(task->job->changes, "network", ""), "host"))
        task_fail(task, EOPNOTSUPP, "%s cannot enforce network=host", api_of(task)->name);
}
