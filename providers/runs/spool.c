/* Reads a run's spool from the guest. */
#include "providers/runs/follow.h"

#define LIMIT_SLACK MIB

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
    if (!run->output_limit)
        run->output_limit = spec.output_limit;
    return 0;
}

static int on_started(struct run *run, struct reader *in, struct error *err)
{
    int64_t time = (int64_t)get_u64(in);
    uint32_t pid = get_u32(in);
    if (!in->bad && run->phase < RUN_RUNNING)
        run_tell_start(run, time, pid);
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
    return follower_store(follower, stream, offset, in->rest, &hash, err);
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
    run_take_end(run, &end);
    memcpy(run->size_at_end, totals.size, sizeof totals.size);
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
        run_fail(run, &err);
    } else if (run->end.outcome) {
        run_settle(run);
        run_publish(run);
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
        run_fail(run,
                 ERROR(EIO, "its spool cannot be read: %s", err ? err->text : "it is cut short"));
    run_changed(run);
    run_unref(run);
}

void listen_to_spool(struct follower *follower)
{
    static const struct channel_ops ops = { MUX_GUEST_FLIGHT_MAX, .data = on_spool,
                                            .closed = on_spool_closed };
    cleanup_buf struct buf args = { 0 };
    struct error err;
    put_string(&args, follower->run->id);
    put_u64(&args, capture_size(follower->capture, STDOUT));
    put_u64(&args, capture_size(follower->capture, STDERR));
    follower->is_reviewed = false; /* or a session that this begins would follow it too */
    follower->channel =
        link_open(follower->run->sandbox, SERVICE_SPOOL, buf_span(&args), &ops, follower, &err);
    follower->is_reviewed = true;
}
