/* Keeps a run's journal in step with its source: the guest's spool, or a provider's log. */
#include "providers/runs/follow.h"

#include "providers/sandbox/job.h"
#include "providers/sandbox/journal.h"

enum {
    HOLD_MS = 50,                /* of an unfinished line */
    GROWTH_MAX = NAME_LIMIT + 5, /* of a byte on disk: a newline, and its line in `output` */
    SLICE_MIN = 4096,
};

bool run_is_followed(const struct run *run)
{
    return run->follower && (run->follower->channel || !run->follower->is_reviewed);
}

void follower_stop(struct follower *follower)
{
    if (follower->channel)
        channel_close(steal(&follower->channel), ERROR(ECANCELED, "not followed"), NO_BYTES);
    forget_record(follower);
    job_cancel(&follower->log);
    timer_stop(&follower->log_timer);
}

void run_unfollow(struct run *run)
{
    struct follower *follower = steal(&run->follower);
    if (!follower)
        return;
    follower_stop(follower);
    soon_stop(&follower->review);
    timer_stop(&follower->hold);
    capture_close(follower->capture);
    free(follower);
}

static void on_hold_over(struct timer *timer)
{
    struct follower *follower = container_of(timer, struct follower, hold);
    struct error err;
    if (capture_show_held(follower->capture, false, &err) < 0)
        run_fail(follower->run, &err);
}

int follower_store(struct follower *follower, int stream, uint64_t offset, struct span bytes,
                   const uint64_t *hash, struct error *err)
{
    struct run *run = follower->run;
    do {
        bool is_replay = offset + bytes.len <= capture_size(follower->capture, stream);
        uint64_t room = is_replay ? UINT64_MAX : journal_room(run->sandbox, err);
        if (!room)
            return -1;
        struct span slice = { bytes.data, MIN(bytes.len, MAX(room / GROWTH_MAX, SLICE_MIN)) };
        bytes = span_after(bytes, slice.len);
        int added =
            capture_add(follower->capture, stream, offset, slice, bytes.len ? NULL : hash, err);
        run->output_size =
            capture_size(follower->capture, STDOUT) + capture_size(follower->capture, STDERR);
        run_weigh(run);
        if (added < 0)
            return -1;
        offset += slice.len;
    } while (bytes.len);
    if (!capture_holds_line(follower->capture))
        timer_stop(&follower->hold);
    else if (!follower->hold.handle)
        timer_start(&follower->hold, HOLD_MS, on_hold_over);
    return 0;
}

void follower_listen(struct follower *follower)
{
    if (!follower->is_reviewed || follower->is_failing || follower->channel || follower->log ||
        follower->run->is_over)
        return;
    if (follower->run->is_main)
        listen_to_log(follower);
    else
        listen_to_spool(follower);
}

static void review(struct soon *soon)
{
    struct follower *follower = container_of(soon, struct follower, review);
    struct error err;
    int more = capture_review(follower->capture, &err);
    roster_of(follower->run->sandbox)->progress++;
    follower->is_reviewed = more <= 0;
    if (more < 0) {
        run_fail(follower->run, &err);
    } else if (more > 0) {
        soon_start(soon, review);
    } else {
        if (capture_holds_line(follower->capture))
            timer_start(&follower->hold, HOLD_MS, on_hold_over);
        follower_listen(follower);
    }
}

void run_follow(struct run *run)
{
    if (run->is_done || run->is_over || !run->is_listed || run_is_unsent(run))
        return;
    if (run->follower && run->follower->owes_kill) {
        run->follower->owes_kill = false;
        run_fail(run,
                 ERROR(EIO, "%s", run->end.reason ? run->end.reason : "its journal has failed"));
        return;
    }
    if (run->follower) {
        if (!run->follower->log_timer.handle)
            follower_listen(run->follower);
        return;
    }
    cleanup_free char *cursor = run_record_path(run, "cursor");
    struct error err;
    struct capture *capture = capture_open(run->sandbox->journal, run->id, cursor, &err);
    if (!capture) {
        run_fail(run, &err);
        return;
    }
    run->follower = NEW(struct follower);
    run->follower->run = run;
    run->follower->capture = capture;
    review(&run->follower->review);
}

static bool has_news_coming(const struct run *run)
{
    const struct follower *follower = run->follower;
    if (!run->is_listed || run->phase == RUN_ENDED)
        return false;
    if (!run->is_main)
        return run->starting != NULL;
    /* The log of a process that has stopped is finite, so its end is worth waiting for. */
    return follower &&
           (!follower->is_reviewed || (follower->log && (follower->log_timer.handle ||
                                                         (run->sandbox->state == SB_STOPPED &&
                                                          !run->sandbox->provider->trouble.code))));
}

struct awaiting {
    struct run *run;
    struct op *op;
};

static void look_for_news(void *context, const struct error *err, struct span result)
{
    struct awaiting *awaiting = context;
    if (has_news_coming(awaiting->run)) {
        op_wait(&awaiting->run->watchers, op_then(look_for_news, awaiting));
        return;
    }
    op_finish(awaiting->op, NULL);
    run_unref(awaiting->run);
    free(awaiting);
}

void run_await_facts(struct run *run, struct op *op)
{
    struct awaiting *awaiting = NEW(struct awaiting);
    *awaiting = (struct awaiting){ run_ref(run), op };
    if (run->is_main)
        run_follow(run);
    look_for_news(awaiting, NULL, NO_BYTES);
}
