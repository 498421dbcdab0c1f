#include "providers/runs/follow.h"

#include "providers/link/link.h"
#include "providers/runs/ending.h"
#include "providers/runs/follower.h"
#include "providers/runs/quota.h"
#include "providers/runs/record.h"
#include "providers/runs/roster.h"
#include "providers/runs/start.h"
#include "providers/runs/transient.h"
#include "providers/sandbox/job.h"
#include "providers/sandbox/journal.h"

enum {
    HOLD_MS = 50, /* of an unfinished line */
    /*
     * The most that one byte of output can take on disk: a newline makes a whole line in `output`.
     */
    GROWTH_MAX = NAME_LIMIT + 5,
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
    forget_partial_record(follower);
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
    if (follower->capture)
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

uint64_t follower_size(const struct follower *follower, int stream)
{
    return follower->capture ? capture_size(follower->capture, stream)
                             : transient_size(follower->run, stream);
}

static void hold_unfinished_line(struct follower *follower)
{
    if (!follower->capture || !capture_holds_line(follower->capture))
        timer_stop(&follower->hold);
    else if (!follower->hold.handle)
        timer_start(&follower->hold, HOLD_MS, on_hold_over);
}

/* Output is stored in slices, so that a large record cannot take the journal far past its limit. */
int follower_store(struct follower *follower, int stream, uint64_t offset, struct span bytes,
                   const uint64_t *hash, struct error *err)
{
    struct run *run = follower->run;
    do {
        bool is_replay = offset + bytes.len <= follower_size(follower, stream);
        uint64_t room = is_replay ? UINT64_MAX : journal_room(run->sandbox, err);
        if (!room)
            return -1;
        struct span slice = { bytes.data, MIN(bytes.len, MAX(room / GROWTH_MAX, SLICE_MIN)) };
        bytes = span_after(bytes, slice.len);
        int added = follower->capture ? capture_add(follower->capture, stream, offset, slice,
                                                    bytes.len ? NULL : hash, err)
                                      : transient_add(run, stream, offset, slice, err);
        run->output_size = follower_size(follower, STDOUT) + follower_size(follower, STDERR);
        run_weigh(run);
        if (added < 0)
            return -1;
        offset += slice.len;
    } while (bytes.len);
    hold_unfinished_line(follower);
    return 0;
}

int follower_reconcile(struct follower *follower, const struct stream_totals *totals, bool is_final,
                       struct error *err)
{
    if (!follower->capture)
        return 0;
    if (!follower->was_removed && capture_check(follower->capture, totals, is_final, err) < 0)
        return -1;
    return capture_show_held(follower->capture, true, err);
}

void follower_listen(struct follower *follower)
{
    if (!follower->is_reviewed || follower->is_failing || follower->channel || follower->log)
        return;
    if (run_is_main(follower->run))
        listen_to_log(follower);
    else
        listen_to_spool(follower);
}

static void review(struct soon *soon)
{
    struct follower *follower = container_of(soon, struct follower, review);
    struct error err;
    int more = follower->capture ? capture_review(follower->capture, &err) : 0;
    roster_of(follower->run->sandbox)->progress++;
    follower->is_reviewed = more <= 0;
    if (more < 0) {
        run_fail(follower->run, &err);
    } else if (more > 0) {
        soon_start(soon, review);
    } else {
        hold_unfinished_line(follower);
        follower_listen(follower);
    }
}

void run_follow(struct run *run)
{
    if (!phase_expects_news(run->phase) || !run->is_listed || run_is_unsent(run))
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
    struct capture *capture = NULL;
    if (!(run->flags & RUN_TRANSIENT) &&
        !(capture = capture_open(run->sandbox->journal, run->id, cursor, &err))) {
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
    if (!run->is_listed || run_has_ended(run))
        return false;
    if (!run_is_main(run))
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
    if (run_is_main(run))
        run_follow(run);
    look_for_news(awaiting, NULL, NO_BYTES);
}
