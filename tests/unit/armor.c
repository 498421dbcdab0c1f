#include "common/armor.h"

#include <criterion/criterion.h>

TestSuite(armor, .timeout = 60);

static void wrap_words(struct buf *text)
{
    static const char *const words[] = { "one", "\xff\n", "", "one", "three" };
    struct armor sender = { 0 };
    for_each_row (word, words)
        armor_wrap(&sender, span_of(*word), text);
}

/* Gives whether all of it came. What did come must be a true beginning. */
static bool arrives(struct span text, struct error *err)
{
    static const char sent[] = "one\xff\nonethree";
    struct armor receiver = { 0 };
    cleanup_buf struct buf got = { 0 };
    int result = armor_unwrap(&receiver, text, &got, err);
    armor_free(&receiver);
    cr_assert(got.len < sizeof sent && memcmp(buf_string(&got), sent, got.len) == 0);
    return result == 0 && got.len == strlen(sent);
}

Test(armor, no_loss_or_repeat_gets_through)
{
    cleanup_buf struct buf text = { 0 };
    wrap_words(&text);
    for (size_t cut = 0; cut <= text.len; cut++) {
        for (size_t resumed = 0; resumed <= text.len; resumed++) {
            cleanup_buf struct buf harmed = { 0 };
            buf_add(&harmed, text.data, cut);
            buf_add_span(&harmed, span_after(buf_span(&text), resumed));
            cr_assert(arrives(buf_span(&harmed), &(struct error){ 0 }) || cut != resumed);
        }
    }
}

Test(armor, no_changed_byte_gets_through)
{
    cleanup_buf struct buf text = { 0 };
    wrap_words(&text);
    for (size_t at = 0; at < text.len; at++) {
        for (int turn = 0; turn < 256; turn++) {
            text.data[at] = (char)(text.data[at] + 1);
            cr_assert(arrives(buf_span(&text), &(struct error){ 0 }) || turn < 255);
        }
    }
}

Test(armor, words_in_the_stream_are_quoted_and_data_is_not)
{
    struct error err;
    cr_assert_not(arrives(span_of("c2VjcmV0[boxlite] stdout output dropped 9 bytes\r\n"), &err));
    cr_assert_eq(err.code, EHOSTUNREACH);
    cr_assert_str_eq(err.text, "line 1 of the stream was lost or changed: [boxlite] stdout output "
                               "dropped 9 bytes");
    cr_assert_not(arrives(span_of("sbxfs-guest: no room\n"), &err));
    cr_assert_str_eq(err.text, "line 1 of the stream was lost or changed: sbxfs-guest: no room");
    cr_assert_not(arrives(span_of("c2VjcmV0c2VjcmV0c2VjcmV0\n"), &err));
    cr_assert_str_eq(err.text, "line 1 of the stream was lost or changed");
}

/* The count on the wire has 32 bits, so this starts just short of their end. */
Test(armor, the_window_counts_lines_however_short)
{
    struct armor helper = { .sent = UINT32_MAX - 9, .confirmed = UINT32_MAX - 9 };
    struct armor daemon = { .received = helper.sent, .reported = helper.sent };
    cleanup_buf struct buf text = { 0 };
    cleanup_buf struct buf got = { 0 };
    struct error err;
    while (armor_room(&helper))
        armor_wrap(&helper, span_of("x"), &text);
    cr_assert_eq(armor_unwrap(&daemon, buf_span(&text), &got, &err), 0);
    cr_assert(got.len == ARMOR_WINDOW && armor_owes_line(&daemon));

    buf_clear(&text);
    armor_wrap(&daemon, NO_BYTES, &text);
    cr_assert_not(armor_owes_line(&daemon));
    cr_assert_eq(armor_unwrap(&helper, buf_span(&text), &got, &err), 0);
    cr_assert_eq(armor_room(&helper), (size_t)ARMOR_WINDOW * ARMOR_PAYLOAD);
    armor_free(&helper);
    armor_free(&daemon);
}
