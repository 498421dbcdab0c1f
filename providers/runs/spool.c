/* Reads a run's spool from the guest. */
#include "providers/link/link.h"
#include "providers/runs/draft.h"
#include "providers/runs/ending.h"
#include "providers/runs/follower.h"
#include "providers/runs/quota.h"
#include "providers/runs/record.h"
#include "providers/runs/roster.h"
#include "providers/runs/transient.h"
#include "providers/sandbox/journal.h"

#include <inttypes.h>

#define OUTPUT_FIELDS (1 + 2 * sizeof(uint64_t))

/* A handler for each record of a spool. None may free the follower. A short record sets in->bad. */

static int on_begin(struct run *run, struct reader *in, struct error *err)
{
    struct run_spec spec;
    get_run_spec(in, &spec);
    if (!(spec.flags & RUN_INHERIT) && *spec.shell && strlen(spec.shell) <= NAME_LIMIT)
        set_string(&run->shell, spec.shell);
    if (in->bad || (run->phase != RUN_SUBMITTED && spec.token == run->token))
        return 0;
    if (run->phase != RUN_SUBMITTED)
        return error_set(err, EIO, "the sandbox now has another run of this name");
    if (spec.token == run->token && (run->draft[DRAFT_CMD].len || run->draft[DRAFT_ARGV].len))
        return 0;
    if (roster_check_commands(run->sandbox, err) < 0)
        return -1;
    /* With a full journal the command is left out, so that the end can still be recorded. */
    if (!journal_room(run->sandbox, err))
        spec.command = spec.env = NO_BYTES;
    bool was_attended = run->flags & RUN_ATTENDED;
    draft_adopt(run, &spec);
    if (was_attended !=
        (bool)(run->flags & RUN_ATTENDED)) /* an older helper's index does not say */
        roster_find_last(roster_of(run->sandbox));
    run_keep(run);
    return 0;
}

static int on_started(struct run *run, struct reader *in, struct error *err)
{
    int64_t time = (int64_t)get_u64(in);
    uint32_t pid = get_u32(in);
    if (!in->bad && run->phase == RUN_SUBMITTED)
        run_take_start(run, time, pid);
    return 0;
}

static int on_output(struct run *run, struct reader *in, struct error *err)
{
    struct follower *follower = run->follower;
    follower->output.stream = get_u8(in);
    follower->output.offset = get_u64(in);
    follower->output.hash = get_u64(in);
    in->bad |= follower->output.stream >= STREAMS;
    return 0;
}

static int on_removed(struct run *run, struct reader *in, struct error *err)
{
    run->follower->was_removed = true;
    return 0;
}

/* The exit status is true, but nobody may take what is stored here for the whole of the output. */
static void note_missing_output(struct run *run)
{
    for (int stream = 0; stream < STREAMS; stream++) {
        uint64_t size = run->size_at_end[stream];
        run->missing_output += size - MIN(size, follower_size(run->follower, stream));
    }
    if (!run->missing_output)
        return;
    const char *earlier = run->end.reason;
    const struct error *why = ERROR(
        EIO,
        "%s%sanother mount pruned it before the last %" PRIu64 " bytes of its output were fetched",
        earlier ? earlier : "", earlier ? "; " : "", run->missing_output);
    set_string((char **)&run->end.reason, why->text);
    run_set_error(run, why);
}

static int on_end(struct run *run, struct reader *in, struct error *err)
{
    struct run_end end;
    struct stream_totals totals;
    get_run_end(in, &end);
    get_stream_totals(in, &totals);
    if (in->bad || phase_knows_end(run->phase))
        return 0;
    if (follower_reconcile(run->follower, &totals, false, err) < 0)
        return -1;
    run_take_end(run, &end);
    memcpy(run->size_at_end, totals.size, sizeof totals.size);
    if (run->follower->was_removed)
        note_missing_output(run);
    return 0;
}

static int on_done(struct run *run, struct reader *in, struct error *err)
{
    struct stream_totals totals;
    get_stream_totals(in, &totals);
    if ((in->bad |= !phase_knows_end(run->phase)))
        return 0;
    if (follower_reconcile(run->follower, &totals, true, err) < 0)
        return -1;
    const char *cut_off = in->rest.len ? get_string(in) : "";
    if (*cut_off) {
        const struct error *why = ERROR(EIO, "what it left behind was killed: %s", cut_off);
        set_string((char **)&run->end.reason, why->text);
        run_set_error(run, why);
    }
    run->follower->has_read_all = true;
    return 0;
}

static int take_record(struct run *run, struct message *record, struct error *err)
{
    static int (*const handlers[])(struct run *, struct reader *, struct error *) = {
        [SPOOL_BEGIN] = on_begin, [SPOOL_STARTED] = on_started, [SPOOL_OUTPUT] = on_output,
        [SPOOL_END] = on_end,     [SPOOL_DONE] = on_done,       [SPOOL_REMOVED] = on_removed,
    };
    bool is_known = record->type < ARRAY_LEN(handlers) && handlers[record->type];
    if (is_known && handlers[record->type](run, &record->body, err) < 0)
        return -1;
    return record->body.bad ? error_set(err, EPROTO, "its spool holds a malformed record") : 0;
}

/* Output is stored as it comes, since thousands of runs may each be in the middle of a record. */
static int take_output(struct follower *follower, struct span *bytes, struct error *err)
{
    const struct run *run = follower->run;
    const int stream = follower->output.stream;
    uint64_t limit = run->output_limit ? run->output_limit : OUTPUT_LIMIT;
    uint64_t offset = follower->output.offset;
    uint64_t room = limit - MIN(limit, follower_size(follower, !stream));
    size_t len = MIN(bytes->len, follower->output.left);
    struct span piece = { bytes->data, MIN(len, room - MIN(room, offset)) };
    *bytes = span_after(*bytes, len);
    follower->output.offset += len;
    follower->output.left -= piece.len;
    const uint64_t *hash = follower->output.left ? NULL : &follower->output.hash;
    if (follower_store(follower, stream, offset, piece, hash, err) < 0)
        return -1;
    if (piece.len < len)
        return error_set(err, EFBIG, "it printed more than its output-limit of %" PRIu64 " bytes",
                         limit);
    return 0;
}

void forget_partial_record(struct follower *follower)
{
    roster_of(follower->run->sandbox)->partial_bytes -= follower->partial_bytes;
    follower->partial_bytes = follower->output.left = 0;
    buf_free(&follower->partial);
}

static bool gather(struct follower *follower, struct span *bytes, size_t want)
{
    size_t len = MIN(want - MIN(want, follower->partial.len), bytes->len);
    buf_add(&follower->partial, bytes->data, len);
    *bytes = span_after(*bytes, len);
    follower->partial_bytes += len;
    roster_of(follower->run->sandbox)->partial_bytes += len;
    return follower->partial.len >= want;
}

static int gather_record(struct follower *follower, struct span *bytes, struct error *err)
{
    if (!gather(follower, bytes, MESSAGE_HEADER))
        return 0;
    struct reader header = { .rest = buf_span(&follower->partial) };
    size_t len = get_u32(&header);
    struct message record = { get_u8(&header) };
    size_t fields = record.type == SPOOL_OUTPUT ? MIN(len, OUTPUT_FIELDS) : len;
    if (len > SPOOL_RECORD_MAX)
        return error_set(err, EPROTO, "its spool holds a record that is too long");
    if (!gather(follower, bytes, MESSAGE_HEADER + fields))
        return roster_of(follower->run->sandbox)->partial_bytes <= COMMANDS_MAX
                   ? 0
                   : error_set(err, EDQUOT, "the sandbox has left %zu MiB of records unfinished",
                               COMMANDS_MAX / MIB);
    record.body.rest = span_after(buf_span(&follower->partial), MESSAGE_HEADER);
    int result = take_record(follower->run, &record, err);
    forget_partial_record(follower);
    follower->output.left = len - fields;
    return result;
}

static int take_records(struct follower *follower, struct span bytes, struct error *err)
{
    while (bytes.len)
        if ((follower->output.left ? take_output : gather_record)(follower, &bytes, err) < 0)
            return -1;
    return 0;
}

static void on_spool(struct channel *channel, struct span bytes)
{
    struct follower *follower = channel->owner;
    struct run *run = run_ref(follower->run);
    struct error err;
    roster_of(run->sandbox)->progress++;
    channel_consumed(channel, bytes.len);
    bool knew_end = phase_knows_end(run->phase);
    if (take_records(follower, bytes, &err) < 0) {
        run_fail(run, &err);
    } else {
        if (follower->has_read_all) /* first, so that a short run's record is written only once */
            run_close(run);
        if (!knew_end && phase_knows_end(run->phase))
            run_settle(run);
    }
    run_changed(run);
    run_unref(run);
}

static void on_spool_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct follower *follower = channel->owner;
    struct run *run = run_ref(follower->run);
    follower->channel = NULL;
    forget_partial_record(follower);
    bool is_links_doing = err && (err->code == ETIMEDOUT || !link_is_up(run->sandbox->link));
    bool is_unknown = err && err->code == ENOENT;
    if (is_unknown && run->phase != RUN_SUBMITTED)
        run_abandon(run, OUTCOME_LOST,
                    "the sandbox no longer has it: another mount pruned it, or its helper's files "
                    "are gone");
    else if (is_unknown && !run->starting)
        run_abandon(run, OUTCOME_FAILED, "its start never reached the sandbox");
    else if (!is_unknown && !is_links_doing)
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
    put_u64(&args, follower_size(follower, STDOUT));
    put_u64(&args, follower_size(follower, STDERR));
    put_u64(&args, follower->run->token);
    put_u8(&args, run_has_lost_caller(follower->run));
    /*
     * link_open may begin a session, which follows every live run. This keeps it from opening a
     * second channel for this one.
     */
    follower->is_reviewed = false;
    follower->channel = link_open(follower->run->sandbox->link, SERVICE_SPOOL, buf_span(&args),
                                  &ops, follower, &err);
    follower->is_reviewed = true;
}
