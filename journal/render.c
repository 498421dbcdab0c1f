#include "journal/render.h"

#include "common/utf8.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
    COLOUR_MAX = 48,
    BLOCK = 16,
    STEP = 4 * BLOCK,
    PREFIX_MAX = 80,
    ESCAPE = 0x1b
};

typedef signed char block __attribute__((vector_size(BLOCK)));

/* Bytes above 127 are negative here. */
static inline block special(block bytes)
{
    return (bytes < ' ') | (bytes == 0x7f);
}

/* A bit for each byte, the first one lowest. */
static inline uint32_t bits_of(block mask)
{
#ifdef __SSE2__
    return (uint32_t)_mm_movemask_epi8((__m128i)mask);
#else
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the first byte must be the lowest");
    const uint64_t tops = 0x8080808080808080, gather = 0x0002040810204081;
    uint64_t halves[2];
    memcpy(halves, &mask, sizeof halves);
    return (uint32_t)((halves[0] & tops) * gather >> 56 | (halves[1] & tops) * gather >> 56 << 8);
#endif
}

static size_t count_set(block mask)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t halves[2];
    memcpy(halves, &mask, sizeof halves);
    return ((halves[0] & ones) + (halves[1] & ones)) * ones >> 56;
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

/* How a byte shows by itself, and which bytes after it would make it part of something longer. */
static struct glyph {
    char text[4];
    uint8_t len;
    uint8_t joins_from, joins_count;
} glyphs[256];

__attribute__((constructor)) static void make_glyphs(void)
{
    for (unsigned byte = 0; byte < ARRAY_LEN(glyphs); byte++) {
        struct glyph *glyph = &glyphs[byte];
        bool is_plain = byte == '\t' || (byte >= ' ' && byte < 0x7f);
        *glyph = (struct glyph){ { (char)byte }, 1, 0x80, byte >= 0xc2 && byte <= 0xf4 ? 0x40 : 0 };
        if (!is_plain)
            glyph->len = (uint8_t)(show_byte(glyph->text, (unsigned char)byte) - glyph->text);
    }
    glyphs['\r'] = (struct glyph){ "^M", 2, '\n', 1 };
    glyphs[ESCAPE] = (struct glyph){ "^[", 2, '[', 1 };
}

struct pen {
    char *to;
    const char *line_break; /* a newline and the prefix, padded to 1 + PREFIX_MAX */
    size_t break_len;
};

static inline void break_line(struct pen *pen)
{
    memcpy(pen->to, pen->line_break, BLOCK);
    if (pen->break_len > BLOCK)
        memcpy(pen->to, pen->line_break, 1 + PREFIX_MAX);
    pen->to += pen->break_len;
}

/* These give how many bytes they have taken. */

static size_t render_singly(struct pen *pen, const unsigned char *from)
{
    for (size_t at = 0; at < BLOCK; at++) {
        struct glyph glyph = glyphs[from[at]];
        if ((uint8_t)(from[at + 1] - glyph.joins_from) < glyph.joins_count)
            return at;
        if (from[at] == '\n') {
            break_line(pen);
        } else {
            memcpy(pen->to, glyph.text, sizeof glyph.text);
            pen->to += glyph.len;
        }
    }
    return BLOCK;
}

static inline size_t render_one(struct pen *pen, struct span bytes)
{
    if (bytes.data[0] == '\r' && bytes.len > 1 && bytes.data[1] == '\n')
        return 1;
    if (bytes.data[0] == '\n') {
        break_line(pen);
        return 1;
    }
    size_t len = passing_length(bytes);
    pen->to =
        len ? mempcpy(pen->to, bytes.data, len) : show_byte(pen->to, (unsigned char)bytes.data[0]);
    return MAX(len, 1);
}

/*
 * Nearly every byte of every run passes through here: lines of plain text. It goes by fixed steps,
 * so that none waits for the last, and after each newline the rest of the step is copied again.
 */
static size_t render_plain(struct pen *shared, struct span bytes, const char *full)
{
    struct pen pen = *shared; /* in registers, since a store of text might change the other */
    const char *from = bytes.data, *end = bytes.data + bytes.len;
    while (end - from > 2 * STEP && pen.to < full) {
        block step[STEP / BLOCK];
        uint64_t specials = 0;
        memcpy(step, from, STEP);
        memcpy(pen.to, from, STEP);
#pragma GCC unroll 4
        for (size_t i = 0; i < ARRAY_LEN(step); i++)
            specials |= (uint64_t)bits_of(special(step[i])) << (i * BLOCK);
        size_t done = 0;
        for (; specials; specials &= specials - 1) {
            size_t at = (size_t)__builtin_ctzll(specials);
            pen.to += at - done;
            if (from[at] != '\n') {
                shared->to = pen.to;
                return (size_t)(from + at - bytes.data);
            }
            break_line(&pen);
            done = at + 1;
            memcpy(pen.to, from + done, STEP);
        }
        pen.to += STEP - done;
        from += STEP;
    }
    shared->to = pen.to;
    return (size_t)(from - bytes.data);
}

/* Controls below the tab, which are mostly a file's zeros. */
static size_t render_carets(struct pen *pen, struct span bytes, const char *full)
{
    char *to = pen->to;
    size_t at = 0;
    for (; bytes.len - at >= BLOCK && to < full; at += BLOCK, to += 2 * BLOCK) {
        block next;
        memcpy(&next, bytes.data + at, BLOCK);
        if (bits_of((next < 0) | (next >= '\t')))
            break;
        for (size_t i = 0; i < BLOCK; i++) {
            to[2 * i] = '^';
            to[2 * i + 1] = (char)(next[i] ^ 0x40);
        }
    }
    pen->to = to;
    return at;
}

/* What plain text has stopped at: a byte or a character, or by table a block that has many. */
static size_t render_other(struct pen *pen, struct span bytes, const char *full)
{
    size_t len = 0;
    if (bytes.len > BLOCK) {
        block next;
        memcpy(&next, bytes.data, BLOCK);
        if (count_set(special(next)) >= BLOCK / 4)
            len = render_carets(pen, bytes, full)
                      ?: render_singly(pen, (const unsigned char *)bytes.data);
    }
    return len >= BLOCK ? len : len + render_one(pen, span_after(bytes, len));
}

void render_lines(struct buf *out, struct span prefix, struct span bytes, bool *is_mid_line)
{
    enum {
        STRIDE = 16 * 1024,
        MARGIN = (STEP + BLOCK + 4) * (PREFIX_MAX + 1)
    };
    if (bytes.len == 0)
        return;
    prefix.len = MIN(prefix.len, PREFIX_MAX);
    char line_break[1 + PREFIX_MAX] = "\n";
    struct pen pen = { .line_break = line_break, .break_len = 1 + prefix.len };
    memcpy(line_break + 1, prefix.data, prefix.len);
    if (!*is_mid_line)
        buf_add_span(out, prefix);
    *is_mid_line = bytes.data[bytes.len - 1] != '\n';

    while (bytes.len) {
        pen.to = buf_room(out, STRIDE + MARGIN);
        for (const char *full = pen.to + STRIDE; bytes.len && pen.to < full;) {
            if ((signed char)bytes.data[0] >= ' ')
                bytes = span_after(bytes, render_plain(&pen, bytes, full));
            bytes = span_after(bytes, render_other(&pen, bytes, full));
        }
        out->len = (size_t)(pen.to - out->data);
    }
    if (!*is_mid_line)
        out->len -= prefix.len; /* the next line may be another run's */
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
