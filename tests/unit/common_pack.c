/* The wire encoding, and the buffer under it. */
#include "common/pack.h"
#include "tests/support/dice.h"

#include <criterion/criterion.h>

static bool same(struct span a, struct span b)
{
    return a.len == b.len && memcmp(a.data, b.data, a.len) == 0;
}

static void put_sample(struct buf *out)
{
    put_u8(out, 0xfe);
    put_u32(out, 0x01020304);
    put_u64(out, 0x8102030405060708);
    put_bytes(out, (struct span){ "a\0b", 3 });
    put_string(out, "hi");
    put_string(out, NULL);
}

static bool is_sample(struct reader *in)
{
    return get_u8(in) == 0xfe && get_u32(in) == 0x01020304 && get_u64(in) == 0x8102030405060708 &&
           same(get_bytes(in), (struct span){ "a\0b", 3 }) && streq(get_string(in), "hi") &&
           streq(get_string(in), "");
}

/* Older helpers are still running somewhere. */
Test(pack, the_bytes_never_change)
{
    static const char bytes[] = "\xfe\4\3\2\1\10\7\6\5\4\3\2\x81\3\0\0\0a\0b\3\0\0\0hi\0\1\0\0\0";
    cleanup_buf struct buf out = { 0 };
    put_sample(&out);
    cr_assert(same(buf_span(&out), (struct span){ bytes, sizeof bytes }));
    struct reader in = { .rest = buf_span(&out) };
    cr_assert(is_sample(&in) && !in.bad && in.rest.len == 0);
}

Test(pack, every_truncation_is_noticed)
{
    cleanup_buf struct buf out = { 0 };
    put_sample(&out);
    for (size_t len = 0; len < out.len; len++) {
        cleanup_free char *exact = memcpy(xcalloc(len, 1), out.data, len);
        struct reader in = { .rest = { exact, len } };
        is_sample(&in);
        cr_assert(in.bad && get_u8(&in) == 0, "at %zu bytes", len);
    }
}

Test(pack, a_string_has_one_nul_at_its_end)
{
    static const struct span strings[] = { { "", 0 }, { "ab", 2 }, { "a\0b", 4 } };
    for_each_row (string, strings) {
        cleanup_buf struct buf out = { 0 };
        put_bytes(&out, *string);
        struct reader in = { .rest = buf_span(&out) };
        cr_assert(streq(get_string(&in), "") && in.bad);
    }
}

Test(pack, a_peers_error_is_made_safe)
{
    static const uint32_t codes[][2] = {
        { ENOENT, ENOENT }, { ENOSYS, EREMOTEIO }, { 512, EREMOTEIO }, { UINT32_MAX, EREMOTEIO }
    };
    for_each_row (code, codes) {
        cleanup_buf struct buf out = { 0 };
        put_u32(&out, (*code)[0]);
        put_string(&out, "two\nlines \033[2J\xff é");
        struct error err;
        cr_assert(get_error(&(struct reader){ .rest = buf_span(&out) }, &err));
        cr_assert_eq((uint32_t)err.code, (*code)[1]);
        cr_assert_str_eq(err.text, "two lines ?[2J? é");
    }
}

Test(pack, silence_is_not_success)
{
    cleanup_buf struct buf out = { 0 };
    struct error err;
    cr_assert(get_error(&(struct reader){ .rest = NO_BYTES }, &err) && err.code == EREMOTEIO);
    put_error(&out, NULL);
    cr_assert_not(get_error(&(struct reader){ .rest = buf_span(&out) }, &err));
}

Test(pack, messages_survive_any_division)
{
    struct dice dice = { 1 };
    cleanup_buf struct buf stream = { 0 }, again = { 0 }, partial = { 0 };
    for (int i = 0; i < 3000; i++) {
        size_t mark = message_begin(&stream, (uint8_t)i), len = roll_size(&dice, 10);
        roll_bytes(&dice, buf_room(&stream, len), len);
        stream.len += len;
        message_end(&stream, mark);
    }
    for (struct span rest = buf_span(&stream); rest.len;) {
        size_t len = roll_size(&dice, 11);
        struct span piece = { rest.data, MIN(len, rest.len) };
        rest = span_after(rest, piece.len);
        for (struct message message; message_collect(&partial, &piece, KIB, &message) == 1;) {
            size_t mark = message_begin(&again, message.type);
            buf_add_span(&again, message.body.rest);
            message_end(&again, mark);
        }
        cr_assert_eq(piece.len, 0);
    }
    cr_assert(same(buf_span(&stream), buf_span(&again)));
}

Test(pack, an_oversized_message_is_refused_before_its_body)
{
    cleanup_buf struct buf partial = { 0 };
    struct message message;
    cr_assert_eq(message_next(&(struct span){ "\1\4\0\0", 4 }, KIB, &message), -1);
    cr_assert_eq(message_next(&(struct span){ "\0\4\0\0", 4 }, KIB, &message), 0);
    cr_assert_eq(message_collect(&partial, &(struct span){ "\1", 1 }, KIB, &message), 0);
    cr_assert_eq(message_collect(&partial, &(struct span){ "\4\0\0", 3 }, KIB, &message), -1);
}

Test(buf, is_a_queue_whose_memory_follows_its_length)
{
    static char source[4 * MIB];
    struct dice dice = { 1 };
    roll_bytes(&dice, source, sizeof source);
    cleanup_buf struct buf queue = { 0 };
    size_t front = 0, back = 0, longest = 64;
    while (back + 4 * KIB < sizeof source) {
        size_t added = roll_size(&dice, 12), dropped = roll_size(&dice, 13);
        buf_add(&queue, source + back, added);
        back += added;
        longest = MAX(longest, queue.len);
        dropped = MIN(dropped, queue.len);
        buf_drop(&queue, dropped);
        front += dropped;
        if (roll(&dice, 50) == 0)
            buf_trim(&queue);
        cr_assert(same(buf_span(&queue), (struct span){ source + front, back - front }));
        cr_assert_leq(queue.capacity, 4 * longest);
    }
}
