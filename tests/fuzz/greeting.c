/* Waiting for the helper's greeting: it is found across any cut, and no byte around it is lost. */
#include "common/protocol.h"
#include "providers/kit/task.h"
#include "tests/fuzz/feed.h"

static struct timer *pending;
static struct buf *noted;
static int verdicts;

void timer_start(struct timer *timer, uint64_t ms, void (*fire)(struct timer *))
{
    timer->fire = fire;
    pending = timer;
}

void timer_stop(struct timer *timer)
{
    pending = NULL;
}

void task_wait(struct task *task, void (*drop)(void *what), void *what)
{
}

void task_resume(struct task *task, outcome_fn *then, const struct error *err)
{
    verdicts++;
    then(task, err);
}

void task_end(struct task *task, const struct error *err)
{
    check(!err);
    note_stream(task->job->stream, noted);
}

static void on_failure(struct task *task, const struct error *err)
{
    check_error(err);
    buf_puts(noted, err->text);
}

static void turn_loop(void)
{
    struct timer *timer = steal(&pending);
    if (timer)
        timer->fire(timer);
}

static void await_greeting(struct pieces *pieces, struct buf *outcome)
{
    struct span input = pieces->rest;
    struct fuzz_feed feed = FEED;
    struct job job = { 0 };
    struct task task = { .job = &job };
    noted = outcome;
    verdicts = 0;
    task_await_greeting(&task, &feed.stream, on_failure);
    while (feed_next(&feed, pieces))
        if (pieces->rest.len % 3 == 1)
            turn_loop();
    while (pending)
        turn_loop();
    check(feed.is_closed && verdicts == 1);
    check(!job.stream == !memmem(input.data, input.len, GUEST_GREETING, strlen(GUEST_GREETING)));
    if (job.stream)
        check_same(input, (struct span){ outcome->data, MIN(outcome->len, input.len) });
}

void fuzz(struct span input)
{
    check_any_cut(input, await_greeting);
}

void sow(void)
{
    SEED("Last login: never" GUEST_GREETING "\0\0\0\0\6\0\0\0\0");
    SEED("exec failed: permission denied\r\n\nsbxfs-guest speaks 2\n");
}
