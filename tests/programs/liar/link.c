/* Lies of the handshake, of frames, and of the services that are neither runs nor files. */
#include "tests/programs/liar/liar.h"

#include "common/transfer/wire.h"

static void huge_welcome(struct talk *talk, struct buf *out)
{
    put_u32(out, UINT32_MAX);
    put_u8(out, HANDSHAKE_WELCOME);
}

static void short_welcome(struct talk *talk, struct buf *out)
{
    message_end(out, message_begin(out, HANDSHAKE_WELCOME));
}

static void relative_workspace(struct talk *talk, struct buf *out)
{
    put_string(out, "../../escape");
    put_bytes(out, NO_BYTES);
}

static void huge_frame(struct talk *talk, struct buf *out)
{
    put_frame(out, INT32_MAX, FRAME_CLOSE, talk->channel->id);
}

static void negative_frame(struct talk *talk, struct buf *out)
{
    put_frame(out, (uint32_t)-9, FRAME_DATA, talk->channel->id);
}

static void unknown_frame(struct talk *talk, struct buf *out)
{
    put_frame(out, 0, 99, 0);
}

static void open_channel(struct talk *talk, struct buf *out)
{
    put_frame(out, 4 + sizeof SERVICE_DIAL, FRAME_OPEN, 1000);
    put_string(out, SERVICE_DIAL);
}

static void false_ack(struct talk *talk, struct buf *out)
{
    put_frame(out, sizeof(uint64_t), FRAME_ACK, 0);
    put_u64(out, UINT64_MAX);
}

static void filler(struct talk *talk, struct buf *out)
{
    memset(buf_room(out, MUX_CHUNK), 'x', MUX_CHUNK);
    out->len += MUX_CHUNK;
}

static void past_credit(struct talk *talk, struct buf *out)
{
    put_frame(out, MUX_CHUNK, FRAME_DATA, talk->channel->id);
    filler(talk, out);
}

static void nothing(struct talk *talk, struct buf *out)
{
}

/* And then the true answer. */
static void stray_answers(struct talk *talk, struct buf *out)
{
    for (uint32_t channel = 100000; channel >= talk->channel->id; channel--) {
        cleanup_buf struct buf body = { 0 };
        put_error(&body, NULL);
        put_u64(&body, channel == talk->channel->id ? 1 : 666);
        put_frame(out, (uint32_t)body.len, FRAME_CLOSE, channel);
        buf_add_span(out, buf_span(&body));
    }
}

static void wild_error(struct talk *talk, struct buf *out)
{
    cleanup_buf struct buf body = { 0 };
    put_u32(&body, (uint32_t)-1);
    put_string(&body, "one\ntwo\033]0;title\a\xff");
    put_frame(out, (uint32_t)body.len, FRAME_CLOSE, talk->channel->id);
    buf_add_span(out, buf_span(&body));
}

static void silence(struct talk *talk, struct buf *out)
{
    for (char byte; read(STDIN_FILENO, &byte, 1) > 0;)
        continue;
}

static void checkpoint_names(struct talk *talk, struct buf *out)
{
    static const char *const names[] = { "../escape", "a/b", "..", "error", "one\ntwo", "good" };
    for_each_row (name, names)
        list_add(out, *name);
}

static void many_checkpoints(struct talk *talk, struct buf *out)
{
    for (int number = 0; number < 100000; number++)
        buf_printf(out, "x%d%c", number, 0);
}

static void put_transfer_item(struct buf *out, const struct item *item)
{
    size_t mark = message_begin(out, TRANSFER_ITEM);
    put_item(out, item);
    message_end(out, mark);
}

static void pull_outside(struct talk *talk, struct buf *out)
{
    size_t mark = message_begin(out, TRANSFER_CONTENTS);
    put_u64(out, 0);
    put_u64(out, 0);
    message_end(out, mark);
    put_transfer_item(out, &(struct item){ .name = "top", .mode = S_IFDIR | 0755 });
    put_transfer_item(out, &(struct item){ .name = "up", .mode = S_IFLNK | 0777, .target = ".." });
    put_transfer_item(out, &(struct item){ .name = "up/escape", .mode = S_IFDIR | 0755 });
}

const struct lie link_lies[] = {
    { "huge-welcome", AT_WELCOME, huge_welcome },
    { "short-welcome", AT_WELCOME, short_welcome },
    { "relative-workspace", SERVICE_SETUP, relative_workspace, AS_RESULT },
    { "huge-frame", SERVICE_RESERVE, huge_frame, RAW },
    { "negative-frame", SERVICE_RESERVE, negative_frame, RAW },
    { "unknown-frame", SERVICE_RESERVE, unknown_frame, RAW },
    { "open-channel", SERVICE_RESERVE, open_channel, RAW },
    { "false-ack", SERVICE_RESERVE, false_ack, RAW },
    { "past-credit", SERVICE_RESERVE, past_credit, RAW },
    { "data-for-call", SERVICE_RESERVE, filler, ENDLESSLY },
    { "no-number", SERVICE_RESERVE, nothing, AS_RESULT },
    { "stray-answers", SERVICE_RESERVE, stray_answers, RAW },
    { "wild-error", SERVICE_RESERVE, wild_error, RAW },
    { "silence", SERVICE_RESERVE, silence },
    { "no-answer", SERVICE_RESERVE },
    { "checkpoint-names", SERVICE_CHECKPOINTS, checkpoint_names, AS_RESULT },
    { "many-checkpoints", SERVICE_CHECKPOINTS, many_checkpoints, AS_RESULT },
    { "endless-changes", SERVICE_CHANGES, filler, ENDLESSLY },
    { "pull-outside", SERVICE_TRANSFER, pull_outside },
    { 0 },
};
