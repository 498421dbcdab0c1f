/* Text as people type it. */
#include "common/text.h"
#include "common/utf8.h"
#include "tests/support/dice.h"

#include <criterion/criterion.h>
#include <signal.h>

#define REFUSED UINT64_MAX

struct example {
    const char *text;
    uint64_t value;
};

/* The examples end with an empty row. */
static void check_parser(int (*parse)(const char *, uint64_t *, struct error *),
                         const struct example *example)
{
    for (; example->text; example++) {
        uint64_t value;
        struct error err;
        if (parse(example->text, &value, &err) < 0) {
            cr_expect(err.code == EINVAL && strstr(err.text, example->text), "%s", err.text);
            value = REFUSED;
        }
        cr_expect_eq(value, example->value, "'%s' gave %ju", example->text, (uintmax_t)value);
    }
}

Test(text, sizes)
{
    static const struct example examples[] = {
        { "0", 0 },
        { "512M", 512 * MIB },
        { "2GiB", 2 * GIB },
        { "1.5g", 1536 * MIB },
        { "64 kb", 64 * KIB },
        { ".5K", 512 },
        { "", REFUSED },
        { "M", REFUSED },
        { "-1", REFUSED },
        { "1e9", REFUSED },
        { "1,5g", REFUSED },
        { "1G1M", REFUSED },
        { "0.1", REFUSED },
        { "99999999T", REFUSED },
        { 0 },
    };
    check_parser(parse_size, examples);
}

Test(text, durations)
{
    static const struct example examples[] = {
        { "90", 90000 },         { "500ms", 500 },         { "1h30m", 5400000 },
        { "1H 30M", 5400000 },   { "7d", 604800000 },      { "0.25", 250 },
        { "2 minutes", 120000 }, { "", REFUSED },          { "1h30", REFUSED },
        { "soon", REFUSED },     { "-5s", REFUSED },       { "0.1ms", REFUSED },
        { "nan", REFUSED },      { "99999999d", REFUSED }, { 0 },
    };
    check_parser(parse_duration, examples);
}

Test(text, counts_and_fractions)
{
    static const struct example counts[] = {
        { "010", 10 },      { "9007199254740993", 9007199254740993 },
        { "1.0", REFUSED }, { "18446744073709551617", REFUSED },
        { "1k", REFUSED },  { 0 },
    };
    static const struct example fractions[] = {
        { "2", 2000 }, { "0.5", 500 }, { "250m", 250 }, { "0.0001", REFUSED }, { 0 },
    };
    check_parser(parse_count, counts);
    check_parser(parse_millis, fractions);
}

static int parse_signal_number(const char *text, uint64_t *value, struct error *err)
{
    int signal = 0, result = parse_signal(text, &signal, err);
    *value = (uint64_t)signal;
    return result;
}

Test(text, signals)
{
    static const struct example examples[] = {
        { "INT", SIGINT },     { "sigterm", SIGTERM }, { "9", SIGKILL },
        { "Winch", SIGWINCH }, { "SYS", SIGSYS },      { "0", REFUSED },
        { "65", REFUSED },     { "SIG", REFUSED },     { 0 },
    };
    check_parser(parse_signal_number, examples);
}

Test(text, names)
{
    static const char *const bad[] = { "",    ".", "..",    "-a",   "_a",  "a/b",
                                       "a b", "é", "error", "last", "main" };
    struct error err;
    for_each_row (name, bad)
        cr_expect(check_name("run", *name, &err) < 0 && err.code == EINVAL, "%s", *name);
    cr_expect_eq(check_name("run", "0Aa._-", &err), 0);

    char longest[NAME_LIMIT + 2] = { 0 };
    cr_expect_eq(check_name("run", memset(longest, 'a', NAME_LIMIT), &err), 0);
    cr_expect_eq(check_name("run", memset(longest, 'a', NAME_LIMIT + 1), &err), -1);
}

Test(text, words_are_quoted_as_in_a_shell_and_not_expanded)
{
    static const char *const examples[][2] = {
        { "\xef\xbb\xbf a\tb \r\n", "[a][b]" },
        { "via=\"ssh box sh\" '' x\\ y", "[via=ssh box sh][][x y]" },
        { "'a\\b' \"a\\b\\\"\\$\"", "[a\\b][a\\b\"$]" },
        { "$HOME ~ * `id` #", "[$HOME][~][*][`id`][#]" },
        { "  ", "" },
    };
    for_each_row (example, examples) {
        cleanup_words struct words words = { 0 };
        cleanup_buf struct buf shown = { 0 };
        struct error err;
        cr_assert_eq(words_split(span_of((*example)[0]), &words, &err), 0);
        for (size_t i = 0; i < words.count; i++)
            buf_printf(&shown, "[%s]", words.word[i]);
        cr_expect_str_eq(buf_string(&shown), (*example)[1]);
    }
}

Test(text, broken_words_are_refused)
{
    static const struct span texts[] = { { "a 'b", 4 }, { "\"a\\\"", 4 }, { "a\0b", 3 } };
    for_each_row (text, texts) {
        cleanup_words struct words words = { 0 };
        struct error err;
        cr_expect(words_split(*text, &words, &err) < 0 && err.code == EINVAL);
    }
}

Test(text, any_word_survives_quoting)
{
    static const char *const pieces[] = { "a",  " ", "'", "\"",   "\\",          "\n",
                                          "\r", "$", "#", "\xff", "\xef\xbb\xbf" };
    struct dice dice = { 1 };
    for (int round = 0; round < 3000; round++) {
        cleanup_buf struct buf word = { 0 }, line = { 0 };
        for (size_t count = roll(&dice, 8); count > 0; count--)
            buf_puts(&word, pieces[roll(&dice, ARRAY_LEN(pieces))]);
        buf_quote(&line, buf_string(&word));
        cleanup_words struct words words = { 0 };
        struct error err;
        cr_assert(words_split(buf_span(&line), &words, &err) == 0 && words.count == 1);
        cr_assert_str_eq(words.word[0], buf_string(&word));
    }
}

Test(text, only_well_formed_printable_characters_pass)
{
    static const struct example examples[] = {
        { "a", 1 },
        { "é", 2 },
        { "€", 3 },
        { "😀", 4 },
        { "\033", 0 },
        { "\x7f", 0 },
        { "\xc2\x9b", 0 },
        { "\xc0\xaf", 0 },
        { "\xe2\x82", 0 },
        { "\x80\x80", 0 },
        { "\xed\xa0\x80", 0 },
        { "\xf4\x90\x80\x80", 0 },
    };
    for_each_row (example, examples)
        cr_expect_eq(utf8_printable(span_of(example->text)), example->value, "row %td",
                     example - examples);
}

Test(text, a_long_error_is_cut_between_characters)
{
    cleanup_buf struct buf text = { 0 };
    for (int i = 0; i < 400; i++)
        buf_puts(&text, "€");
    struct error err;
    error_format(&err, EIO, "%s", buf_string(&text));
    error_format_prefix(&err, "why");
    cr_assert(err.code == EIO && after_prefix(err.text, "why: €"));
    for (struct span rest = span_of(err.text); rest.len;
         rest = span_after(rest, utf8_printable(rest)))
        cr_assert_gt(utf8_printable(rest), 0);
}

Test(text, timestamps)
{
    static const struct example examples[] = {
        { "1970-01-02", 86400000000000 },
        { "1970-01-01 00:00:01", 1000000000 },
        { "1970-01-01t00:00:01.25z", 1250000000 },
        { "1970-01-01T00:00:00.1234567891Z", 123456789 },
        { "1970-01-01T02:30:01+02:30", 1000000000 },
        { "1970-01-01T00:00:00-0100", 3600000000000 },
        { "", REFUSED },
        { "1970-01-01T00:00", REFUSED },
        { "1970-01-01T00:00:00Z and more", REFUSED },
        { "0001-01-01T00:00:00Z", REFUSED },
        { "9999-01-01T00:00:00Z", REFUSED },
    };
    for_each_row (example, examples) {
        int64_t ns;
        int result = parse_timestamp(example->text, &ns, &(struct error){ 0 });
        cr_expect_eq(result < 0 ? REFUSED : (uint64_t)ns, example->value, "%s", example->text);
    }
}
