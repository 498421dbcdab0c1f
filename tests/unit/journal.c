/* The merged output: what is shown, and that it is the same however the bytes arrive. */
#include "common/file.h"
#include "journal/capture.h"
#include "journal/render.h"
#include "journal/state.h"
#include "tests/support/dice.h"

#include <criterion/criterion.h>

static char *rendered(struct buf *out, struct span bytes)
{
    bool is_mid_line = false;
    buf_clear(out);
    render_lines(out, span_of("1 | "), bytes, &is_mid_line);
    return buf_string(out);
}

Test(journal, colour_passes_and_other_controls_are_shown)
{
    static const struct {
        const char *bytes, *shown;
    } cases[] = {
        { "a\n\nb", "1 | a\n1 | \n1 | b" },
        { "\033[1;31mred\033[0m\tend\r\n", "1 | \033[1;31mred\033[0m\tend\n" },
        { "\033[2J\033]0;title\a", "1 | ^[[2J^[]0;title^G" },
        { "50%\r1 = exit 0\n", "1 | 50%^M1 = exit 0\n" },
        { "caf\xc3\xa9 \xff \xc2\x9b \xc0\xaf \x7f",
          "1 | caf\xc3\xa9 \\xff \\xc2\\x9b \\xc0\\xaf ^?" },
        { "a line that is longer than one block\nand so is this second one\n",
          "1 | a line that is longer than one block\n1 | and so is this second one\n" },
    };
    cleanup_buf struct buf out = { 0 };
    for_each_row (row, cases)
        cr_assert_str_eq(rendered(&out, span_of(row->bytes)), row->shown);
}

static void add_noise(struct dice *dice, struct buf *out, size_t count)
{
    static const char *const pieces[] = { "plain words, and many of them ",
                                          "\n",
                                          "\r\n",
                                          "\r",
                                          "\033[32m",
                                          "\033[",
                                          "\xe2\x82\xac",
                                          "%41" };
    while (count--) {
        size_t pick = roll(dice, ARRAY_LEN(pieces) + 2);
        if (pick < ARRAY_LEN(pieces))
            buf_puts(out, pieces[pick]);
        else
            buf_putc(out, (char)roll(dice, 256));
    }
}

Test(journal, pieces_render_as_the_whole_does)
{
    struct dice dice = { 1 };
    for (int round = 0; round < 200; round++) {
        cleanup_buf struct buf bytes = { 0 };
        cleanup_buf struct buf whole = { 0 };
        cleanup_buf struct buf pieces = { 0 };
        add_noise(&dice, &bytes, round == 0 ? 20000 : 200);
        bool is_mid_line = false;
        for (size_t shown = 0, arrived = 0; shown < bytes.len;) {
            arrived += 1 + roll(&dice, 40);
            arrived = MIN(arrived, bytes.len);
            struct span held = { bytes.data + shown, arrived - shown };
            if (arrived < bytes.len)
                held.len = render_safe_length(held);
            render_lines(&pieces, span_of("1 | "), held, &is_mid_line);
            shown += held.len;
        }
        cr_assert_str_eq(buf_string(&pieces), rendered(&whole, buf_span(&bytes)));
    }
}

Test(journal, any_bytes_survive_a_record)
{
    struct dice dice = { 1 };
    for (int round = 0; round < 500; round++) {
        cleanup_buf struct buf bytes = { 0 };
        cleanup_buf struct buf back = { 0 };
        add_noise(&dice, &bytes, 50);
        cleanup_json json_t *string = json_from_bytes(buf_span(&bytes));
        json_to_bytes(string, &back);
        cr_assert_eq(back.len, bytes.len);
        cr_assert_arr_eq(back.data, bytes.data, bytes.len);
    }
}

static void cut_and_recover(const char *path, off_t length, const char *whole)
{
    cleanup_buf struct buf text = { 0 };
    cleanup_close int fd = openat(state_dir(), path, O_WRONLY);
    struct error err;
    cr_assert_eq(ftruncate(fd, length), 0);
    cr_assert_eq(step_recover(journal_remake, &err), 0);
    cr_assert_eq(read_file(state_dir(), path, MIB, &text), 0);
    cr_assert_str_eq(buf_string(&text), whole);
}

Test(journal, a_step_that_a_crash_cut_short_is_finished)
{
    char state[] = "/tmp/sbxfs-journal.XXXXXX";
    struct error err;
    cr_assert_eq(state_open(mkdtemp(state), &err), 0);
    struct journal *journal = journal_open("p/a", true, &err);
    struct capture *capture = capture_open(journal, "1", "cursor", &err);

    journal_say(journal, "1", '$', span_of("make"));
    cr_assert_eq(journal_commit(journal, &err), 0);
    cut_and_recover("journal/p/a/output", 3, "1 $ make\n");

    cr_assert_eq(capture_add(capture, STDOUT, 0, span_of("one\nhalf"), NULL, &err), 0);
    cr_assert_eq(capture_show_held(capture, false, &err), 0);
    cr_assert_eq(capture_add(capture, STDERR, 0, span_of("two\nthree\n"), NULL, &err), 0);
    cut_and_recover("journal/p/a/output", 25, "1 $ make\n1 | one\n1 | half\n1 ! two\n1 ! three\n");

    capture_close(capture);
    journal_free(journal);
    remove_tree(AT_FDCWD, state);
}
