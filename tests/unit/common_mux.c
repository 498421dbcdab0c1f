/* Two muxes joined by a stream that the test cuts and resumes at will. */
#include "common/mux.h"
#include "tests/support/dice.h"

#include <criterion/criterion.h>

enum {
    CALLER,
    SERVER,
    TALKS = 12,
};

/* One end of a channel: it sends its script, and expects what the other end sends. */
struct party {
    struct party *peer;
    struct channel *channel;
    struct channel_ops ops;
    struct buf script;
    size_t sent, received, unconsumed;
    bool has_sent_eof, has_eof;
    unsigned closings;
    struct error error;
    struct buf result;
};

struct end {
    struct mux *mux;
    struct buf wire; /* written by this end, and not yet fed to the other */
    bool is_awake;
};

static struct dice dice;
static struct end ends[2];
static struct party parties[TALKS][2];

static void on_data(struct channel *channel, struct span bytes)
{
    struct party *party = channel->owner;
    cr_assert(!party->has_eof && party->received + bytes.len <= party->peer->sent);
    cr_assert(memcmp(bytes.data, party->peer->script.data + party->received, bytes.len) == 0);
    party->received += bytes.len;
    party->unconsumed += bytes.len;
    cr_assert_leq(party->unconsumed, party->ops.window);
}

static void on_eof(struct channel *channel)
{
    struct party *party = channel->owner;
    cr_assert(!party->has_eof && party->received == party->peer->script.len);
    party->has_eof = true;
}

static void on_writable(struct channel *channel)
{
    struct party *party = channel->owner;
    cr_assert_gt(channel_room(channel), 0);
    size_t len = MIN(channel_room(channel), party->script.len - party->sent);
    memcpy(channel_reserve(channel, len), buf_span(&party->script).data + party->sent, len);
    party->sent += len;
    channel_commit(channel, len);
}

static void on_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct party *party = channel->owner;
    party->channel = NULL;
    party->closings++;
    party->error = err ? *err : (struct error){ 0 };
    buf_add_span(&party->result, result);
}

static void on_accept(struct channel *channel, const char *service, struct reader *args)
{
    uint32_t index = get_u32(args);
    if (!streq(service, "talk") || index >= TALKS || parties[index][SERVER].channel) {
        channel_close(channel, ERROR(EOPNOTSUPP, "no such service"), NO_BYTES);
        return;
    }
    struct party *party = &parties[index][SERVER];
    party->channel = channel;
    channel_accept(channel, &party->ops, party);
}

static void on_wake(struct mux *mux)
{
    ((struct end *)mux_owner(mux))->is_awake = true;
}

static void start(uint64_t seed)
{
    static const struct mux_ops ops[] = {
        [CALLER] = { NULL, on_wake }, [SERVER] = { on_accept, on_wake }
    };
    dice.state = seed;
    for (int side = CALLER; side <= SERVER; side++) {
        ends[side] = (struct end){ .mux = mux_new(&ops[side], &ends[side]) };
        for_each_row (pair, parties) {
            (*pair)[side] = (struct party){
                .peer = &(*pair)[!side],
                .ops = { MIB, on_data, on_eof, on_writable, on_closed },
            };
        }
    }
}

static void finish(void)
{
    for (int side = CALLER; side <= SERVER; side++) {
        mux_free(ends[side].mux, ERROR(ENODEV, "the session ended"));
        buf_free(&ends[side].wire);
        for_each_row (pair, parties) {
            buf_free(&(*pair)[side].script);
            buf_free(&(*pair)[side].result);
        }
    }
}

static void give_script(struct party *party, size_t len)
{
    roll_bytes(&dice, buf_room(&party->script, len), len);
    party->script.len = len;
}

static struct party *open_talk(uint32_t index, const char *service)
{
    struct party *party = &parties[index][CALLER];
    cleanup_buf struct buf args = { 0 };
    put_u32(&args, index);
    party->channel = mux_open(ends[CALLER].mux, service, buf_span(&args), &party->ops, party);
    return party;
}

static void say(struct party *party, size_t most)
{
    struct span rest = span_after(buf_span(&party->script), party->sent);
    rest.len = MIN(rest.len, most);
    party->sent += rest.len;
    channel_write(party->channel, rest);
}

/* As a real loop does, it asks for output only when woken, so a missed wake-up is a stall. */
static void transmit(int side, size_t most)
{
    struct end *end = &ends[side];
    if (!end->is_awake)
        return;
    end->is_awake = false;
    struct span output = mux_output(end->mux);
    end->is_awake |= output.len > most;
    buf_add(&end->wire, output.data, MIN(output.len, most));
    mux_wrote(end->mux, MIN(output.len, most));
}

static void deliver(int side, size_t most)
{
    struct error err;
    struct span bytes = buf_span(&ends[side].wire);
    bytes.len = MIN(bytes.len, most);
    cr_assert_eq(mux_feed(ends[!side].mux, bytes, &err), 0, "%s", err.text);
    buf_drop(&ends[side].wire, bytes.len);
}

static void settle(void)
{
    while (ends[CALLER].is_awake || ends[SERVER].is_awake) {
        for (int side = CALLER; side <= SERVER; side++) {
            transmit(side, SIZE_MAX);
            deliver(side, SIZE_MAX);
        }
    }
}

static void cut_and_resume(void)
{
    for (int side = CALLER; side <= SERVER; side++) {
        buf_clear(&ends[side].wire);
        cr_assert(mux_resume(ends[side].mux, mux_received(ends[!side].mux)));
    }
}

/* The server closes once it has heard everything, with its own bytes perhaps still queued. */
static void take_a_step(struct party *party, int side)
{
    if (!party->channel)
        return;
    size_t consumed = roll(&dice, 2) ? party->unconsumed : roll(&dice, party->unconsumed + 1);
    party->unconsumed -= consumed;
    channel_consumed(party->channel, consumed);

    if (party->sent < party->script.len) {
        if (roll(&dice, 2))
            say(party, roll_size(&dice, 20));
        else
            channel_want_room(party->channel);
    } else if (!party->has_sent_eof) {
        party->has_sent_eof = true;
        channel_send_eof(party->channel);
    } else if (side == SERVER && party->has_eof) {
        channel_close(steal(&party->channel), NULL, span_of("done"));
    }
}

static bool all_are_closed(void)
{
    for_each_row (pair, parties)
        if (!(*pair)[CALLER].closings)
            return false;
    return true;
}

static void talk_at_random(uint64_t seed)
{
    start(seed);
    if (seed % 2)
        mux_limit_flight(ends[roll(&dice, 2)].mux, roll_size(&dice, 20));
    for (uint32_t i = 0; i < TALKS; i++) {
        for_each_row (party, parties[i]) {
            party->ops.window = 1 + roll_size(&dice, 22);
            give_script(party->peer, roll(&dice, MIN(100 * party->ops.window, 2 * MIB)));
        }
        open_talk(i, "talk");
    }
    for (unsigned steps = 0; !all_are_closed(); steps++) {
        cr_assert_lt(steps, 1000000, "seed %ju stalls", (uintmax_t)seed);
        int side = (int)roll(&dice, 2);
        take_a_step(&parties[roll(&dice, TALKS)][side], side);
        transmit((int)roll(&dice, 2), roll_size(&dice, 22));
        deliver((int)roll(&dice, 2), roll_size(&dice, 22));
        if (roll(&dice, 60) == 0)
            cut_and_resume();
        if (roll(&dice, 200) == 0)
            mux_trim(ends[side].mux);
    }
    for_each_row (pair, parties) {
        struct party *caller = &(*pair)[CALLER];
        cr_assert(caller->has_eof && caller->closings == 1 && caller->error.code == 0);
        cr_assert_str_eq(buf_string(&caller->result), "done");
    }
    cr_assert_eq(mux_channel_count(ends[CALLER].mux) + mux_channel_count(ends[SERVER].mux), 0);
    finish();
}

Test(mux, every_byte_arrives_once_across_cuts)
{
    for (uint64_t seed = 1; seed <= 20; seed++)
        talk_at_random(seed);
}

Test(mux, a_refusal_carries_its_error)
{
    start(1);
    struct party *caller = open_talk(0, "sing");
    settle();
    cr_assert_eq(caller->error.code, EOPNOTSUPP);
    cr_assert_str_eq(caller->error.text, "no such service");
    finish();
}

Test(mux, the_end_of_the_session_closes_each_channel_once)
{
    start(1);
    struct party *caller = open_talk(0, "talk");
    settle();
    finish();
    cr_assert(caller->closings == 1 && caller->error.code == ENODEV);
    cr_assert(caller->peer->closings == 1 && caller->peer->error.code == ENODEV);
}

Test(mux, a_stalled_reader_holds_up_only_its_own_channel)
{
    start(1);
    struct party *stalled = open_talk(0, "talk"), *other = open_talk(1, "talk");
    give_script(stalled, 4 * MIB);
    give_script(other, 10);
    say(stalled, SIZE_MAX);
    say(other, SIZE_MAX);
    settle();
    cr_assert_eq(stalled->peer->received, MIB);
    cr_assert_eq(channel_queued(stalled->channel), 3 * MIB);
    cr_assert_eq(other->peer->received, 10);
    finish();
}

Test(mux, a_call_overtakes_bulk_data)
{
    start(1);
    parties[0][SERVER].ops.window = 16 * MIB;
    struct party *bulk = open_talk(0, "talk");
    settle();
    give_script(bulk, 16 * MIB);
    say(bulk, SIZE_MAX);
    struct party *call = open_talk(1, "talk");
    while (!call->peer->channel) {
        transmit(CALLER, 4 * KIB);
        deliver(CALLER, SIZE_MAX);
    }
    cr_assert_leq(bulk->peer->received, 2 * MUX_CHUNK);
    finish();
}

Test(mux, resuming_from_an_impossible_offset_is_refused)
{
    start(1);
    open_talk(0, "talk");
    mux_ping(ends[CALLER].mux);
    settle();
    cr_assert_not(mux_resume(ends[CALLER].mux, mux_received(ends[SERVER].mux) + 1));
    cr_assert_not(mux_resume(ends[CALLER].mux, 0));
    finish();
}

Test(mux, frames_that_break_the_rules_end_the_session)
{
    static const struct frame {
        const char *what;
        uint8_t type;
        uint32_t len;
    } frames[] = {
        { "an unknown type", 99, 0 },
        { "no type", 0, 0 },
        { "a huge frame", 5, UINT32_MAX },
        { "a channel opened by the server", 1, 16 },
        { "more data than the window", 2, 11 },
        { "credit that is cut short", 3, 4 },
        { "an acknowledgement of what was never sent", 7, 8 },
    };
    for_each_row (frame, frames) {
        start(1);
        parties[0][CALLER].ops.window = 10;
        cleanup_buf struct buf bytes = { 0 };
        put_u32(&bytes, frame->len);
        put_u8(&bytes, frame->type);
        put_u32(&bytes, open_talk(0, "talk")->channel->id);
        buf_add(&bytes, "\x0c\0\0\0a long name", MIN(frame->len, 16));
        struct error err;
        cr_assert_eq(mux_feed(ends[CALLER].mux, buf_span(&bytes), &err), -1, "%s", frame->what);
        cr_assert_eq(err.code, EPROTO);
        finish();
    }
}
