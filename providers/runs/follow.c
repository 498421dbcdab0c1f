/* Turns a run's spool, or a provider's log, into its journal and its end. */
#include "providers/runs/run.h"

enum {
    HOLD_MS = 50, /* of an unfinished line */
    LOG_RETRY_MS = 1000,
    LOG_CATCH_UP_MS = 300, /* a provider does not say when its log's backlog is over */
};

#define LIMIT_SLACK MIB

struct follower {
    struct run *run;
    struct capture *capture;
    struct soon review;
    bool is_reviewed;
    struct timer hold;

    struct channel *channel;
    struct buf partial;
    bool is_failing;

    struct job *log; /* runs/main */
    uint64_t log_offset[STREAMS];
    struct error log_failure;
    struct timer log_timer;
};

bool run_is_followed(const struct run *run)
{
    return run->follower && (run->follower->channel || !run->follower->is_reviewed);
}

static void stop_listening(struct follower *follower)
{
    if (follower->channel)
        channel_close(steal(&follower->channel), ERROR(ECANCELED, "not followed"), NO_BYTES);
    job_cancel(&follower->log);
    timer_stop(&follower->log_timer);
}

void run_unfollow(struct run *run)
{
    struct follower *follower = steal(&run->follower);
    if (!follower)
        return;
    stop_listening(follower);
    soon_stop(&follower->review);
    timer_stop(&follower->hold);
    capture_close(follower->capture);
    buf_free(&follower->partial);
    free(follower);
}

static void show_held(struct run *run)
{
    struct error err;
    if (run->follower && capture_show_held(run->follower->capture, true, &err) < 0)
        run_blame(run, &err);
}

static void tell_start(struct run *run, int64_t time, uint32_t pid)
{
    struct journal *journal = run->sandbox->journal;
    cleanup_buf struct buf command = { 0 };
    run_describe(run, &command);
    run->started_at = time;
    run->pid = pid;
    run_enter(run, RUN_RUNNING);
    if (!run->is_main)
        journal_say(journal, run->id, '$', buf_span(&command));
    journal_event(journal, run->id, &run->events, "run.started", NULL);
    run_keep(run);
}

static void tell_end(struct run *run)
{
    struct journal *journal = run->sandbox->journal;
    cleanup_buf struct buf line = { 0 };
    run->ended_here_at = realtime_ns();
    run_enter(run, RUN_ENDED);
    buf_puts(&line, "exit ");
    run_render_exit(run, &line);
    journal_say(journal, run->id, '=', buf_span(&line));
    journal_event(journal, run->id, &run->events, "run.ended",
                  json_pack("{s:o, s:s, s:s*}", "exit", run_exit_json(run), "status",
                            run_status(run), "reason", run->end.reason));
    if (run->end.outcome >= OUTCOME_FAILED && run->end.reason)
        run_blame(run,
                  ERROR(EIO, "run %s %s: %s", run->id,
                        run->end.outcome == OUTCOME_LOST ? "was lost" : "failed", run->end.reason));
}

/* Publishes whatever is due: the end, once the workspace has settled, and that all is over. */
static void publish(struct run *run)
{
    bool ends = run->end.outcome && run->is_settled && run->phase != RUN_ENDED;
    bool completes = run->is_over && !run->is_done && (ends || run->phase == RUN_ENDED);
    if (!run->is_listed || (!ends && !completes))
        return;
    if (ends)
        tell_end(run);
    if (completes) {
        run_unfollow(run);
        run_mark_done(run);
    }
    run_keep(run);
    if (!roster_has_unfinished(run->sandbox))
        journal_rest(run->sandbox->journal);
    run_changed(run);
}

static void on_settled(void *context, const struct error *err, struct span result)
{
    struct run *run = context;
    run->is_settled = true;
    publish(run);
    run_unref(run);
}

static void take_end(struct run *run, const struct run_end *end)
{
    struct error reason; /* one line, and text */
    error_format(&reason, EIO, "%s", end->reason ? end->reason : "");
    run->end = *end;
    run->end.reason = reason.text[0] ? xstrdup(reason.text) : NULL;
}

static void settle(struct run *run)
{
    if (run->phase == RUN_ENDED || run->is_settling)
        return;
    run->is_settling = true;
    cache_hooks->settle(run->sandbox, op_then(on_settled, run_ref(run)));
}

void run_abandon(struct run *run, enum outcome outcome, const char *reason)
{
    if (run->is_done || !run->is_listed)
        return;
    run_ref(run);
    show_held(run);
    run_unfollow(run);
    buf_free(&run->draft[DRAFT_ENV]);
    if (!run->end.outcome)
        take_end(run, &(struct run_end){ realtime_ns(), outcome, .reason = reason });
    /* There is no workspace left to wait for, or the run never touched it. */
    run->is_settled |= outcome == OUTCOME_LOST || run->phase < RUN_RUNNING;
    run->is_over = true;
    publish(run);
    settle(run);
    run_unref(run);
}

struct failing {
    struct run *run;
    struct error why;
};

static void on_stopped(void *context, const struct error *err, struct span result)
{
    cleanup_free struct failing *failing = context;
    run_abandon(failing->run, OUTCOME_FAILED, failing->why.text);
    run_unref(failing->run);
}

/* Its journal cannot be kept, so it must not run on unseen. The guest notes why, for any mount. */
static void fail(struct run *run, const struct error *why)
{
    struct failing *failing = NEW(struct failing);
    *failing = (struct failing){ run_ref(run), *why };
    run_blame(run, why);
    if (run->phase != RUN_ENDED) { /* an end that is not yet published does not count */
        free((char *)run->end.reason);
        take_end(run, &(struct run_end){ realtime_ns(), OUTCOME_FAILED, .reason = why->text });
    }
    if (run->follower) {
        run->follower->is_failing = true;
        stop_listening(run->follower);
    }
    cleanup_buf struct buf args = { 0 };
    put_string(&args, run->id);
    put_u64(&args, 0);
    put_string(&args, why->text);
    if (run->is_main)
        on_stopped(failing, NULL, NO_BYTES);
    else
        link_call(run->sandbox, SERVICE_KILL, buf_span(&args), op_then(on_stopped, failing));
}

static void on_hold_over(struct timer *timer)
{
    struct follower *follower = container_of(timer, struct follower, hold);
    struct error err;
    if (capture_show_held(follower->capture, false, &err) < 0)
        fail(follower->run, &err);
}

static int store(struct follower *follower, int stream, uint64_t offset, struct span bytes,
                 const uint64_t *hash, struct error *err)
{
    if (capture_add(follower->capture, stream, offset, bytes, hash, err) < 0)
        return -1;
    if (!capture_holds_line(follower->capture))
        timer_stop(&follower->hold);
    else if (!follower->hold.handle)
        timer_start(&follower->hold, HOLD_MS, on_hold_over);
    return 0;
}

/* The records of a spool. None may free the follower; a short one sets in->bad. */

static int on_begin(struct run *run, struct reader *in, struct error *err)
{
    struct run_spec spec;
    get_run_spec(in, &spec);
    if (!(spec.flags & RUN_INHERIT) && *spec.shell && strlen(spec.shell) <= NAME_LIMIT)
        set_string(&run->shell, spec.shell);
    if (in->bad || (run->phase >= RUN_RUNNING && spec.token == run->token))
        return 0;
    if (run->phase >= RUN_RUNNING)
        return error_set(err, EIO, "the sandbox now has another run of this name");
    if (spec.token != run->token || (!run->draft[DRAFT_CMD].len && !run->draft[DRAFT_ARGV].len))
        draft_adopt(run, &spec);
    run->output_limit = spec.output_limit;
    return 0;
}

static int on_started(struct run *run, struct reader *in, struct error *err)
{
    int64_t time = (int64_t)get_u64(in);
    uint32_t pid = get_u32(in);
    if (!in->bad && run->phase < RUN_RUNNING)
        tell_start(run, time, pid);
    return 0;
}

static int on_output(struct run *run, struct reader *in, struct error *err)
{
    struct follower *follower = run->follower;
    uint8_t stream = get_u8(in);
    uint64_t offset = get_u64(in), hash = get_u64(in);
    if ((in->bad |= stream >= STREAMS))
        return 0;
    uint64_t held =
        capture_size(follower->capture, STDOUT) + capture_size(follower->capture, STDERR);
    if (held > LIMIT_SLACK && held - LIMIT_SLACK > run->output_limit)
        return error_set(err, EFBIG, "its output went past output-limit");
    return store(follower, stream, offset, in->rest, &hash, err);
}

static int on_end(struct run *run, struct reader *in, struct error *err)
{
    struct run_end end;
    struct stream_totals totals;
    get_run_end(in, &end);
    get_stream_totals(in, &totals);
    if (in->bad || run->end.outcome)
        return 0;
    if (capture_check(run->follower->capture, &totals, false, err) < 0 ||
        capture_show_held(run->follower->capture, true, err) < 0)
        return -1;
    take_end(run, &end);
    return 0;
}

static int on_done(struct run *run, struct reader *in, struct error *err)
{
    struct stream_totals totals;
    get_stream_totals(in, &totals);
    if ((in->bad |= !run->end.outcome))
        return 0;
    if (capture_check(run->follower->capture, &totals, true, err) < 0 ||
        capture_show_held(run->follower->capture, true, err) < 0)
        return -1;
    const char *cut_off = in->rest.len ? get_string(in) : "";
    if (*cut_off) {
        const struct error *why = ERROR(EIO, "what it left behind was killed: %s", cut_off);
        set_string((char **)&run->end.reason, why->text);
        run_blame(run, why);
    }
    run->is_over = true;
    return 0;
}

static int take_record(struct run *run, struct message *record, struct error *err)
{
    static int (*const handlers[])(struct run *, struct reader *, struct error *) = {
        [SPOOL_BEGIN] = on_begin, [SPOOL_STARTED] = on_started, [SPOOL_OUTPUT] = on_output,
        [SPOOL_END] = on_end,     [SPOOL_DONE] = on_done,
    };
    bool is_known = record->type < ARRAY_LEN(handlers) && handlers[record->type];
    if (is_known && handlers[record->type](run, &record->body, err) < 0)
        return -1;
    return record->body.bad ? error_set(err, EPROTO, "its spool holds a malformed record") : 0;
}

static int take_records(struct follower *follower, struct span bytes, struct error *err)
{
    struct message record;
    int found;
    while ((found = message_collect(&follower->partial, &bytes, SPOOL_RECORD_MAX, &record)) > 0)
        if (take_record(follower->run, &record, err) < 0)
            return -1;
    return found < 0 ? error_set(err, EPROTO, "its spool holds a record that is too long") : 0;
}

static void on_spool(struct channel *channel, struct span bytes)
{
    struct follower *follower = channel->owner;
    struct run *run = run_ref(follower->run);
    struct error err;
    roster_of(run->sandbox)->progress++;
    channel_consumed(channel, bytes.len);
    if (take_records(follower, bytes, &err) < 0) {
        fail(run, &err);
    } else if (run->end.outcome) {
        settle(run);
        publish(run);
    }
    run_changed(run);
    run_unref(run);
}

static void on_spool_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct follower *follower = channel->owner;
    struct run *run = run_ref(follower->run);
    follower->channel = NULL;
    buf_free(&follower->partial);
    bool is_links_doing = err && (err->code == ETIMEDOUT || !link_is_up(run->sandbox));
    bool is_unknown = err && err->code == ENOENT;
    if (is_unknown && run->phase >= RUN_RUNNING)
        run_abandon(run, OUTCOME_LOST, "the sandbox no longer has it: its helper's files are gone");
    else if (is_unknown && !run->starting)
        run_abandon(run, OUTCOME_FAILED, "its start never reached the sandbox");
    else if (!is_unknown && !is_links_doing && !run->is_over)
        fail(run, ERROR(EIO, "its spool cannot be read: %s", err ? err->text : "it is cut short"));
    run_changed(run);
    run_unref(run);
}

/* runs/main, whose output and end the provider reports. */

static void on_log_failure(struct timer *timer)
{
    struct follower *follower = container_of(timer, struct follower, log_timer);
    fail(follower->run, &follower->log_failure);
}

void main_output(struct job *job, int stream, struct span bytes)
{
    struct follower *follower = job_context(job);
    if (follower->is_failing)
        return;
    uint64_t offset = follower->log_offset[stream];
    follower->log_offset[stream] += bytes.len;
    follower->is_failing = store(follower, stream, offset, bytes, NULL, &follower->log_failure) < 0;
    /* Ending the job from within the driver's own call would pull its state from under it. */
    if (follower->is_failing)
        timer_start(&follower->log_timer, 1, on_log_failure);
    run_changed(follower->run);
}

void main_ended(struct job *job, int exit, const char *reason)
{
    struct run *run = ((struct follower *)job_context(job))->run;
    enum outcome outcome = exit < 0         ? OUTCOME_LOST
                           : run->is_doomed ? OUTCOME_KILLED
                                            : OUTCOME_EXITED;
    if (!run->end.outcome)
        take_end(run, &(struct run_end){ realtime_ns(), outcome, (uint8_t)exit, .reason = reason });
}

static void listen_again(struct timer *timer);

static void on_log_end(void *context, struct job *job, const struct error *err)
{
    struct follower *follower = context;
    struct run *run = follower->run;
    follower->log = NULL;
    if (follower->is_failing)
        return;
    if (run->end.outcome || (err && err->code == ENODEV)) {
        run_abandon(run, OUTCOME_LOST, err ? err->text : NULL);
        return;
    }
    if (err)
        run_blame(run, err);
    timer_start(&follower->log_timer, LOG_RETRY_MS, listen_again);
    run_changed(run);
}

static void on_caught_up(struct timer *timer)
{
    run_changed(container_of(timer, struct follower, log_timer)->run);
}

static void listen_to_source(struct follower *follower)
{
    static const struct channel_ops ops = { MUX_FLIGHT_MAX, .data = on_spool,
                                            .closed = on_spool_closed };
    struct run *run = follower->run;
    struct sandbox *sandbox = run->sandbox;
    if (!follower->is_reviewed || follower->is_failing || follower->channel || follower->log ||
        run->is_over)
        return;
    if (run->is_main) {
        if (run->phase < RUN_RUNNING)
            tell_start(run, 0, 0);
        memset(follower->log_offset, 0, sizeof follower->log_offset);
        timer_start(&follower->log_timer, LOG_CATCH_UP_MS, on_caught_up);
        follower->log = job_new(sandbox->provider, sandbox, on_log_end, follower);
        job_run(follower->log, sandbox->provider->driver->follow_main, "log", 0);
        return;
    }
    cleanup_buf struct buf args = { 0 };
    struct error err;
    put_string(&args, run->id);
    put_u64(&args, capture_size(follower->capture, STDOUT));
    put_u64(&args, capture_size(follower->capture, STDERR));
    follower->is_reviewed = false; /* a new session would follow it too */
    follower->channel = link_open(sandbox, SERVICE_SPOOL, buf_span(&args), &ops, follower, &err);
    follower->is_reviewed = true;
}

static void listen_again(struct timer *timer)
{
    listen_to_source(container_of(timer, struct follower, log_timer));
}

static void review(struct soon *soon)
{
    struct follower *follower = container_of(soon, struct follower, review);
    struct error err;
    int more = capture_review(follower->capture, &err);
    roster_of(follower->run->sandbox)->progress++;
    follower->is_reviewed = more <= 0;
    if (more < 0) {
        fail(follower->run, &err);
    } else if (more > 0) {
        soon_start(soon, review);
    } else {
        if (capture_holds_line(follower->capture))
            timer_start(&follower->hold, HOLD_MS, on_hold_over);
        listen_to_source(follower);
    }
}

void run_follow(struct run *run)
{
    if (run->is_done || run->is_over || !run->is_listed || run_is_unsent(run))
        return;
    if (run->follower) {
        if (!run->follower->log_timer.handle)
            listen_to_source(run->follower);
        return;
    }
    cleanup_free char *cursor = run_record_path(run, "cursor");
    struct error err;
    struct capture *capture = capture_open(run->sandbox->journal, run->id, cursor, &err);
    if (!capture) {
        fail(run, &err);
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
