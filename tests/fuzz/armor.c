/* Lines of base64 from a server that loses and changes them. */
#include "common/armor.h"
#include "tests/fuzz/fuzz.h"

void sow(void)
{
    static const char full[ARMOR_PAYLOAD + 1];
    struct armor armor = { 0 };
    cleanup_buf struct buf text = { 0 };
    armor_wrap(&armor, span_of("some bytes"), &text);
    armor_wrap(&armor, NO_BYTES, &text);
    seed(buf_span(&text));
    armor_wrap(&armor, (struct span){ full, sizeof full }, &text);
    buf_puts(&text, "AAAA[boxlite] stdout output dropped 9 bytes\r\n");
    seed_buf(&text);
    SEED("\x01\x10\x05 the first three bytes say how the rest is harmed");
}

static void parse(struct pieces *pieces, struct buf *outcome)
{
    struct armor armor = { 0 };
    struct error err = { 0 };
    for (struct span piece; !err.code && next_piece(pieces, &piece);)
        if (armor_unwrap(&armor, piece, outcome, &err) < 0)
            check_error(&err);
    check(armor.partial.len <= ARMOR_LINE);
    check(armor_room(&armor) <= (size_t)ARMOR_WINDOW * ARMOR_PAYLOAD);
    buf_puts(outcome, err.text);
    armor_free(&armor);
}

/* No fuzzer guesses a hash, so the input is also sent properly, and harmed on its way. */
static void harm(struct span input)
{
    const unsigned char *how = (const unsigned char *)input.data;
    struct armor sender = { 0 }, receiver = { 0 };
    cleanup_buf struct buf text = { 0 };
    cleanup_buf struct buf harmed = { 0 };
    cleanup_buf struct buf got = { 0 };
    for (size_t at = 0, step = how[0] + 1U; at < input.len; at += step)
        armor_wrap(&sender, (struct span){ input.data + at, MIN(step, input.len - at) }, &text);

    /* What follows the cut starts earlier or later, so text is repeated or lost. */
    size_t cut = text.len * how[1] / 256, resumed = text.len * how[2] / 256;
    buf_add(&harmed, text.data, cut);
    buf_add_span(&harmed, span_after(buf_span(&text), resumed));
    int result = armor_unwrap(&receiver, buf_span(&harmed), &got, &(struct error){ 0 });
    check(got.len <= input.len);
    check_same(buf_span(&got), ((struct span){ input.data, got.len }));
    check(cut != resumed || (result == 0 && got.len == input.len));
    armor_free(&receiver);
}

void fuzz(struct span input)
{
    check_any_cut(input, parse);
    if (input.len >= 3)
        harm(input);
}
