#include "journal/render.h"

#include "common/utf8.h"

enum {
    COLOUR_MAX = 48,
    BLOCK = 16,
    PREFIX_MAX = 80,
    ESCAPE = 0x1b
};

typedef signed char block __attribute__((vector_size(BLOCK)));

/* How many of the block's first bytes are printable ASCII; bytes above 127 are negative here. */
static size_t plain_length(block bytes)
{
    block special = (bytes < ' ') | (bytes == 0x7f);
    uint64_t halves[2];
    memcpy(halves, &special, sizeof halves);
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the first byte must be the lowest");
    if (halves[0])
        return (size_t)__builtin_ctzll(halves[0]) / 8;
    return halves[1] ? 8 + (size_t)__builtin_ctzll(halves[1]) / 8 : BLOCK;
}

/* How far "ESC [ digits" goes, which is all of a colour but its final 'm'. */
static size_t colour_start(struct span bytes)
{
    size_t len = 2;
    if (bytes.len < 2 || bytes.data[1] != '[')
        return 1;
    while (len < MIN(bytes.len, COLOUR_MAX) && bytes.data[len] >= '0' && bytes.data[len] <= ';')
        len++;
    return len;
}

/* How many bytes at the start pass as they are. */
static size_t passing_length(struct span bytes)
{
    if (bytes.data[0] != ESCAPE)
        return bytes.data[0] == '\t' ? 1 : utf8_printable(bytes);
    size_t len = colour_start(bytes);
    return len > 1 && len < bytes.len && bytes.data[len] == 'm' ? len + 1 : 0;
}

static char *show_byte(char *to, unsigned char byte)
{
    static const char hex[] = "0123456789abcdef";
    if (byte < 0x80) {
        *to++ = '^';
        *to++ = (char)(byte ^ 0x40);
        return to;
    }
    return mempcpy(to, (char[]){ '\\', 'x', hex[byte >> 4], hex[byte & 15] }, 4);
}

/* Every byte of every run passes through here, so plain text is copied a block at a time. */
void render_lines(struct buf *out, struct span prefix, struct span bytes, bool *is_mid_line)
{
    enum {
        STRIDE = 16 * 1024,
        MARGIN = 2 * PREFIX_MAX + COLOUR_MAX + 2 * BLOCK
    };
    char padded[PREFIX_MAX] = { 0 };
    prefix.len = MIN(prefix.len, sizeof padded);
    memcpy(padded, prefix.data, prefix.len);
    bool mid_line = *is_mid_line;

    while (bytes.len) {
        char *to = buf_room(out, STRIDE + MARGIN);
        for (const char *full = to + STRIDE; bytes.len && to < full;) {
            if (!mid_line) {
                memcpy(to, padded, BLOCK);
                if (prefix.len > BLOCK)
                    memcpy(to, padded, sizeof padded);
                to += prefix.len;
                mid_line = true;
            }
            size_t len = 0;
            if (bytes.len > BLOCK) {
                block next;
                memcpy(&next, bytes.data, BLOCK);
                memcpy(to, &next, BLOCK);
                len = plain_length(next);
                to += len;
                bytes = span_after(bytes, len);
            }
            if (len == BLOCK)
                continue;
            if (bytes.data[0] == '\r' && bytes.len > 1 && bytes.data[1] == '\n')
                bytes = span_after(bytes, 1);
            if (bytes.data[0] == '\n') {
                *to++ = '\n';
                mid_line = false;
                len = 1;
            } else if ((len = passing_length(bytes))) {
                to = mempcpy(to, bytes.data, len);
            } else {
                to = show_byte(to, (unsigned char)bytes.data[0]);
                len = 1;
            }
            bytes = span_after(bytes, len);
        }
        out->len = (size_t)(to - out->data);
    }
    *is_mid_line = mid_line;
}

size_t render_safe_length(struct span bytes)
{
    for (size_t back = 1; back <= MIN(bytes.len, COLOUR_MAX); back++) {
        struct span tail = span_after(bytes, bytes.len - back);
        unsigned char first = (unsigned char)tail.data[0];
        size_t needs = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : first >= 0xc0 ? 2 : 0;
        if (back < needs || (first == '\r' && back == 1) ||
            (first == ESCAPE && colour_start(tail) == back))
            return bytes.len - back;
    }
    return bytes.len;
}
