#include "tools/sbxfs/visible.h"

#include "common/utf8.h"

#include <stdio.h>

/* Like utf8_printable, but also 0 for the characters that reorder the text around them. */
static size_t visible_length(struct span text)
{
    const unsigned char *bytes = (const void *)text.data;
    size_t len = utf8_printable(text);
    if (len != 3 || bytes[0] != 0xe2)
        return len;
    unsigned point = 0x2000 | (bytes[1] & 0x3fU) << 6 | (bytes[2] & 0x3fU);
    return (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069) ? 0 : len;
}

void add_visible_path(struct buf *out, const char *path)
{
    static const char special[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
    cleanup_buf struct buf escaped = { 0 };
    const size_t len = strlen(path);
    for (struct span rest = span_of(path); rest.len;) {
        const char *found = strchr(special, *rest.data);
        size_t step = visible_length(rest);
        if (found)
            buf_printf(&escaped, "\\%c", letters[found - special]);
        else if (step == 0)
            buf_printf(&escaped, "\\%03o", (unsigned char)*rest.data);
        else
            buf_add(&escaped, rest.data, step);
        rest = span_after(rest, MAX(step, 1));
    }
    bool is_plain = len && escaped.len == len && path[0] != ' ' && path[len - 1] != ' ';
    buf_printf(out, is_plain ? "%s" : "\"%s\"", buf_string(&escaped));
}

void add_visible_text(struct buf *out, struct span text)
{
    while (text.len) {
        unsigned char byte = (unsigned char)*text.data;
        size_t step = byte == '\t' ? 1 : visible_length(text);
        if (step)
            buf_add(out, text.data, step);
        else if (byte < 0x80)
            buf_printf(out, "^%c", byte ^ 0x40);
        else
            buf_printf(out, "<%02X>", byte);
        text = span_after(text, MAX(step, 1));
    }
}

void say_of_path(const char *path, const char *text)
{
    cleanup_buf struct buf shown = { 0 };
    add_visible_path(&shown, path);
    fprintf(stderr, "sbxfs: %s: %s\n", buf_string(&shown), text);
}
