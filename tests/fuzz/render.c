/* The merged journal: only text and colours pass, each line has its prefix, and cuts do not show.
 */
#include "journal/render.h"
#include "common/text.h"
#include "common/utf8.h"
#include "tests/fuzz/fuzz.h"

#define PREFIX "[a long name for a run] "

static void check_harmless(struct span line)
{
    while (line.len) {
        size_t len = line.data[0] == '\t' ? 1 : utf8_printable(line);
        if (line.data[0] == '\033') {
            check(line.data[1] == '[');
            len = 3 + strspn(line.data + 2, "0123456789:;");
            check(len <= line.len && line.data[len - 1] == 'm');
        }
        check(len > 0);
        line = span_after(line, len);
    }
}

static void render(struct pieces *pieces, struct buf *outcome)
{
    cleanup_buf struct buf held = { 0 };
    bool is_mid_line = false;
    for (struct span piece; next_piece(pieces, &piece);) {
        buf_add_span(&held, piece);
        struct span safe = { held.data, render_safe_length(buf_span(&held)) };
        render_lines(outcome, span_of(PREFIX),
                     held.len == piece.len && safe.len == piece.len ? piece : safe, &is_mid_line);
        buf_drop(&held, safe.len);
        check(held.len <= 64);
    }
    render_lines(outcome, span_of(PREFIX), buf_span(&held), &is_mid_line);

    check(strlen(buf_string(outcome)) == outcome->len && !strchr(outcome->data, '\r'));
    for (struct span rest = buf_span(outcome), line; text_next_line(&rest, &line);) {
        check(after_prefix(line.data, PREFIX));
        check_harmless(line);
    }
}

void fuzz(struct span input)
{
    check_any_cut(input, render);
}

void sow(void)
{
    SEED("a line that is longer than one block\r\n\033[1;31mred\033[0m\tZo\xc3\xab "
         "\xf0\x9f\x98\x80\n");
    SEED("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\033]0;title\a\033[2J\xc2\x9b\xff\r\r\n\n\n\n\n\x7f.."
         ".........");
}
