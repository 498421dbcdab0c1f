/* A run's spool from a hostile guest: one story however it is cut, with one start and one end. */
#include "providers/link/link.h"
#include "providers/runs/ending.h"
#include "providers/runs/follower.h"
#include "providers/runs/quota.h"
#include "providers/runs/record.h"
#include "providers/runs/roster.h"
#include "providers/runs/transient.h"
#include "providers/sandbox/journal.h"
#include "tests/fuzz/fuzz.h"

static const struct channel_ops *listener;
static struct buf *story;
static uint64_t stored[STREAMS];
static bool has_failed;

struct channel *link_open(struct link *link, const char *service, struct span args,
                          const struct channel_ops *ops, void *owner, struct error *err)
{
    static struct channel channel;
    listener = ops;
    channel.owner = owner;
    return &channel;
}

void run_take_start(struct run *run, int64_t time, uint32_t pid)
{
    check(run->phase == RUN_SUBMITTED);
    run->phase = RUN_RUNNING;
    put_u32(story, pid);
}

int follower_store(struct follower *follower, int stream, uint64_t offset, struct span bytes,
                   const uint64_t *hash, struct error *err)
{
    check(stream >= 0 && stream < STREAMS);
    if (offset != stored[stream])
        return error_set(err, EIO, "a gap");
    stored[stream] += bytes.len;
    buf_add_span(story, bytes);
    return 0;
}

uint64_t follower_size(const struct follower *follower, int stream)
{
    return stored[stream];
}

int follower_reconcile(struct follower *follower, const struct stream_totals *totals, bool is_final,
                       struct error *err)
{
    return memcmp(totals->size, stored, sizeof stored) ? error_set(err, EIO, "other totals") : 0;
}

void run_take_end(struct run *run, const struct run_end *end)
{
    check(!run->end.outcome && end->outcome >= OUTCOME_EXITED && end->outcome <= OUTCOME_LOST);
    run->end = *end;
    run->end.reason = NULL;
    run->phase = phase_after(run->phase, ON_END_KNOWN);
    put_run_end(story, end);
}

void run_fail(struct run *run, const struct error *why)
{
    check_error(why);
    buf_puts(story, why->text);
    has_failed = true;
}

void run_abandon(struct run *run, enum outcome outcome, const char *reason)
{
    check(!"a spool that is closed without an error was known to the guest");
}

void run_set_error(struct run *run, const struct error *err)
{
    check_error(err);
}

void run_close(struct run *run)
{
    check(run->end.outcome);
}

/* clang-format off */
struct roster *roster_of(struct sandbox *sandbox) { static struct roster roster; return &roster; }
struct run *run_ref(struct run *run) { return run; }
bool link_is_up(const struct link *link) { return true; }
bool run_has_lost_caller(const struct run *run) { return false; }
void roster_find_last(struct roster *roster) {}
int roster_check_commands(struct sandbox *sandbox, struct error *err) { return 0; }
uint64_t journal_room(struct sandbox *sandbox, struct error *err) { return UINT64_MAX; }
void run_keep(struct run *run) {}
void channel_consumed(struct channel *channel, size_t len) {}
void run_unref(struct run *run) {}
void run_changed(struct run *run) {}
void run_settle(struct run *run) {}
/* clang-format on */

static void follow(struct pieces *pieces, struct buf *outcome)
{
    static struct sandbox sandbox;
    struct run run = { &sandbox, .id = "1", .phase = RUN_SUBMITTED };
    struct follower follower = { &run };
    size_t len = pieces->rest.len;
    run.follower = &follower;
    story = outcome;
    has_failed = false;
    memset(stored, 0, sizeof stored);
    listen_to_spool(&follower);
    for (struct span piece; !has_failed && next_piece(pieces, &piece);)
        listener->data(follower.channel, piece);
    check(heap_growth() < 16 * KIB + 40 * len);
    if (!has_failed && !follower.has_read_all) /* run_close lets go of the channel */
        listener->closed(follower.channel, NULL, NO_BYTES);
    check(has_failed || (follower.has_read_all && run.end.outcome));

    for_each_row (draft, run.draft) {
        put_bytes(outcome, buf_span(draft));
        buf_free(draft);
    }
    buf_free(&run.env_names);
    buf_free(&follower.partial);
    free(run.shell);
    free((char *)run.end.reason);
}

void fuzz(struct span input)
{
    check_any_cut(input, follow);
}

void sow(void)
{
    const struct stream_totals totals = { { 3, 0 } };
    struct buf out = { 0 };
    size_t mark = message_begin(&out, SPOOL_BEGIN);
    put_run_spec(&out,
                 &(struct run_spec){ "1", 7, RUN_LOGIN, { "ls", 2 }, { "A", 2 }, "/", "sh", 9 });
    message_end(&out, mark);
    buf_add(&out, "\14\0\0\0\2\1\0\0\0\0\0\0\0\7\0\0\0", 17);
    buf_add(&out, "\24\0\0\0\3\0\0\0\0\0\0\0\0\0hashhashout", 25);
    mark = message_begin(&out, SPOOL_END);
    put_run_end(&out, &(struct run_end){ 2, OUTCOME_EXITED, 3 });
    put_stream_totals(&out, &totals);
    message_end(&out, mark);
    mark = message_begin(&out, SPOOL_DONE);
    put_stream_totals(&out, &totals);
    put_string(&out, "too much");
    message_end(&out, mark);
    seed_buf(&out);
}
