#include "providers/kit/task.h"
#include "tests/unit/http_server.h"

#include <criterion/criterion.h>

TestSuite(http_task, .timeout = 60);

static struct buf trail;
static struct error outcome;
static bool has_ended;

static void on_ended(struct task *task, const struct error *err)
{
    outcome = err ? *err : (struct error){ 0 };
    has_ended = true;
}

static int follow(step_fn *const *plan)
{
    buf_clear(&trail);
    has_ended = false;
    task_background(NULL, &server.endpoint, plan, on_ended);
    run_until(has_ended);
    return outcome.code;
}

static void mark(struct task *task)
{
    buf_putc(&trail, '.');
}

static void check_state(struct task *task, struct http_reply *reply)
{
    buf_puts(&trail, dig_text(reply->json, "state"));
    if (!streq(dig_text(reply->json, "state"), "up"))
        task_repeat(task);
}

static void poll_state(struct task *task)
{
    task_call(task, NULL, check_state, "GET /box");
}

static void enter_poll(struct task *task)
{
    static step_fn *const inner[] = { poll_state, mark, NULL };
    task_enter(task, inner);
}

static void skip_to_mark(struct task *task)
{
    static step_fn *const rest[] = { mark, NULL };
    task_switch(task, rest);
}

Test(http_task, steps_poll_nest_and_stop_at_a_failure)
{
    static step_fn *const plan[] = { mark, enter_poll, skip_to_mark, poll_state, NULL };
    serve(REPLY(200, "{\"state\":\"a\"}"), REPLY(200, "{\"state\":\"b\"}"),
          REPLY(200, "{\"state\":\"up\"}"), REPLY(403, "no"));
    cr_assert_eq(follow(plan), 0);
    cr_assert_str_eq(buf_string(&trail), ".abup..");
    cr_assert_eq(follow(plan), EACCES);
    cr_assert_str_eq(buf_string(&trail), ".");
}

static void keep_item(struct task *task, json_t *item)
{
    buf_puts(&trail, dig_text(item, ""));
}

static void list_all(struct task *task)
{
    static const struct paging paging = { "data", "meta.next", "cursor", .each = keep_item };
    task_list(task, NULL, &paging, NULL, "GET /boxes?limit=%d", 2);
}

Test(http_task, lists_every_page_or_fails)
{
    static step_fn *const plan[] = { list_all, mark, NULL };
    static const char first[] = REPLY(200, "{\"data\":[\"a\",\"b\"],\"meta\":{\"next\":\"x&y\"}}");
    serve(first, REPLY(200, "{\"data\":[\"c\"]}"));
    cr_assert_eq(follow(plan), 0);
    cr_assert_str_eq(buf_string(&trail), "abc.");
    assert_has(server.requests.word[1], "GET /v0/boxes?limit=2&cursor=x%26y HTTP");

    const char *const bad_seconds[] = { first, REPLY(200, "{}"), REPLY(500, "") };
    for_each_row (second, bad_seconds) {
        serve(first, *second);
        cr_assert_eq(follow(plan), EREMOTEIO);
        cr_assert_eq(server.requests.count, 2);
    }
}

static struct paging chosen_paging;

static void list_as_chosen(struct task *task)
{
    chosen_paging.each = keep_item;
    task_list(task, NULL, &chosen_paging, NULL, "GET /boxes");
}

Test(http_task, follows_a_cursor_in_a_header)
{
    static step_fn *const plan[] = { list_as_chosen, NULL };
    chosen_paging = (struct paging){ .header = "x-next-token", .parameter = "nextToken" };
    serve("HTTP/1.1 200 X\r\nX-Next-Token: t\r\nConnection: close\r\n\r\n[\"a\"]",
          REPLY(200, "[\"b\"]"), REPLY(200, "{}"));
    cr_assert_eq(follow(plan), 0);
    cr_assert_str_eq(buf_string(&trail), "ab");
    assert_has(server.requests.word[1], "GET /v0/boxes?nextToken=t HTTP");
    cr_assert_eq(follow(plan), EREMOTEIO);
}

Test(http_task, follows_a_cursor_unless_told_that_there_is_no_more)
{
    static step_fn *const plan[] = { list_as_chosen, NULL };
    chosen_paging = (struct paging){ "data", "next", "cursor", "more", .omits_empty_items = true };
    serve(REPLY(200, "{\"next\":\"1\"}"),
          REPLY(200, "{\"data\":[\"a\"],\"next\":\"2\",\"more\":false}"));
    cr_assert_eq(follow(plan), 0);
    cr_assert_str_eq(buf_string(&trail), "a");
    cr_assert_eq(server.requests.count, 2);
}

Test(http_task, cancelling_drops_the_call)
{
    static step_fn *const plan[] = { poll_state, mark, NULL };
    serve(SILENCE);
    struct task *task = task_background(NULL, &server.endpoint, plan, on_ended);
    run_until(server.last);
    task_cancel(task);
    run_until(!server.last);
    cr_assert(!has_ended && trail.len == 0);
}

struct counter {
    int count;
};

static void note_release(struct counter *counter)
{
    buf_putc(&trail, 'r');
}

static TASK_VARIABLES(counter_of, struct counter, note_release);
static TASK_VARIABLES(other_counter_of, struct counter, NULL);

static void cancel_and_go_on(struct task *task)
{
    counter_of(task);
    task_cancel(task);
    mark(task);
    poll_state(task);
}

Test(http_task, a_step_outlives_a_cancel_that_it_causes)
{
    static step_fn *const plan[] = { cancel_and_go_on, mark, NULL };
    serve(REPLY(200, "{}"));
    task_background(NULL, &server.endpoint, plan, on_ended);
    run_until(trail.len);
    cr_assert_eq(call(NULL, "GET"), 0);
    cr_assert_str_eq(buf_string(&trail), ".r");
    cr_assert(!has_ended && server.requests.count == 1);
}

static void count(struct task *task)
{
    buf_printf(&trail, "%d%d", counter_of(task)->count++, other_counter_of(task)->count);
}

Test(http_task, variables_start_at_zero_and_last_as_long_as_the_task)
{
    static step_fn *const plan[] = { count, count, NULL };
    cr_assert_eq(follow(plan), 0);
    cr_assert_str_eq(buf_string(&trail), "0010r");
}

static void keep_output(struct task *task, const struct child_result *result)
{
    buf_add_span(&trail, result->output);
}

static void run_echo(struct task *task)
{
    task_run(task, &(struct child_spec){ (char *[]){ "echo", "hello", NULL } }, keep_output);
}

static void run_false(struct task *task)
{
    task_run(task, &(struct child_spec){ (char *[]){ "false", NULL } }, NULL);
}

Test(http_task, a_task_with_no_endpoint_waits_for_children)
{
    static step_fn *const plan[] = { run_echo, mark, run_false, mark, NULL };
    task_background(NULL, NULL, plan, on_ended);
    run_until(has_ended);
    cr_assert_eq(outcome.code, EREMOTEIO);
    cr_assert_str_eq(buf_string(&trail), "hello\n.");
}
