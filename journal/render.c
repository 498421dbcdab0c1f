#include "journal/render.h"

#include "common/utf8.h"

enum {
    COLOUR_MAX = 48,
    BLOCK = 16,
    PREFIX_MAX = 80,
    ESCAPE = 0x1b
};

typedef signed char block __attribute__((vector_size(BLOCK)));

static size_t first_set(block mask)
{
    uint64_t halves[2];
    memcpy(halves, &mask, sizeof halves);
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the first byte must be the lowest");
    if (halves[0])
        return (size_t)__builtin_ctzll(halves[0]) / 8;
    return halves[1] ? 8 + (size_t)__builtin_ctzll(halves[1]) / 8 : BLOCK;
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

/* Controls below the tab, which are mostly a file's zeros. */
static size_t render_carets(struct pen *pen, block bytes)
{
    for (size_t at = 0; at < BLOCK; at++) {
        pen->to[2 * at] = '^';
        pen->to[2 * at + 1] = (char)(bytes[at] ^ 0x40);
    }
    pen->to += 2 * BLOCK;
    return BLOCK;
}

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

/* Every byte of every run passes through here: plain text goes by the block, the rest by table. */
static size_t render_some(struct pen *pen, struct span bytes)
{
    size_t len = 0;
    if (bytes.len > BLOCK) {
        block next;
        memcpy(&next, bytes.data, BLOCK);
        memcpy(pen->to, &next, BLOCK);
        block special = (next < ' ') | (next == 0x7f); /* bytes above 127 are negative here */
        len = first_set(special);
        if (len >= BLOCK / 4 || count_set(special) < BLOCK / 4)
            pen->to += len;
        else if (first_set((next < 0) | (next >= '\t')) == BLOCK)
            len = render_carets(pen, next);
        else
            len = render_singly(pen, (const unsigned char *)bytes.data);
    }
    return len == BLOCK ? len : len + render_one(pen, span_after(bytes, len));
}

void render_lines(struct buf *out, struct span prefix, struct span bytes, bool *is_mid_line)
{
    enum {
        STRIDE = 16 * 1024,
        MARGIN = (BLOCK + 2) * (PREFIX_MAX + 1)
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
        for (const char *full = pen.to + STRIDE; bytes.len && pen.to < full;)
            bytes = span_after(bytes, render_some(&pen, bytes));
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
