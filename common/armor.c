#include "common/armor.h"

#include "common/base64.h"
#include "common/hash.h"
#include "common/pack.h"

#include <inttypes.h>

void armor_wrap(struct armor *armor, struct span bytes, struct buf *text)
{
    cleanup_buf struct buf line = { 0 };
    do {
        size_t len = MIN(bytes.len, ARMOR_PAYLOAD);
        buf_clear(&line);
        put_u32(&line, (uint32_t)armor->received);
        buf_add(&line, bytes.data, len);
        put_u64(&line, XXH3_64bits_withSeed(line.data, line.len, armor->sent++));
        base64_encode(text, buf_span(&line));
        buf_putc(text, '\n');
        bytes = span_after(bytes, len);
    } while (bytes.len);
    armor->reported = armor->received;
}

static bool take_line(struct armor *armor, struct buf *bytes)
{
    cleanup_buf struct buf line = { 0 };
    if (!base64_decode(&line, buf_span(&armor->partial)) ||
        line.len < sizeof(uint32_t) + sizeof(uint64_t))
        return false;
    struct reader body = { .rest = { line.data, line.len - sizeof(uint64_t) } };
    struct reader hash = { .rest = span_after(buf_span(&line), body.rest.len) };
    if (get_u64(&hash) != XXH3_64bits_withSeed(body.rest.data, body.rest.len, armor->received))
        return false;
    armor->received++;
    armor->confirmed = get_u32(&body);
    buf_add_span(bytes, body.rest);
    buf_clear(&armor->partial);
    return true;
}

/* Words in place of a line say what happened. Base64 is not quoted, since it may hide a secret. */
static int refuse_line(struct armor *armor, struct error *err)
{
    const char *line = buf_string(&armor->partial), *space = strchr(line, ' ');
    const char *words = strchr(line, '[');
    if (!words && space && space - line < 16)
        words = line;
    return error_set(err, EHOSTUNREACH, "line %" PRIu64 " of the stream was lost or changed%s%.*s",
                     armor->received + 1, words ? ": " : "",
                     words ? (int)strcspn(words, "\r\n") : 0, words ? words : "");
}

int armor_unwrap(struct armor *armor, struct span text, struct buf *bytes, struct error *err)
{
    while (text.len) {
        size_t most = MIN(text.len, ARMOR_LINE - armor->partial.len);
        const char *end = memchr(text.data, '\n', most);
        size_t len = end ? (size_t)(end - text.data) + 1 : most;
        buf_add(&armor->partial, text.data, len);
        text = span_after(text, len);
        if (end ? !take_line(armor, bytes) : armor->partial.len == ARMOR_LINE)
            return refuse_line(armor, err);
    }
    return 0;
}

size_t armor_room(const struct armor *armor)
{
    uint32_t in_flight = (uint32_t)armor->sent - armor->confirmed;
    return in_flight < ARMOR_WINDOW ? (size_t)(ARMOR_WINDOW - in_flight) * ARMOR_PAYLOAD : 0;
}

bool armor_owes_line(const struct armor *armor)
{
    return armor->received - armor->reported >= ARMOR_WINDOW / 8;
}

void armor_free(struct armor *armor)
{
    buf_free(&armor->partial);
}
