/* KEY=VALUE options, on a line and in a file. */
#include "common/options.h"

#include <criterion/criterion.h>

static const struct option_def known[] = {
    { "image", OPTION_TEXT },
    { "memory", OPTION_SIZE, OPTION_POSITIVE },
    { "output-limit", OPTION_SIZE },
    { "login", OPTION_FLAG },
    { "network", OPTION_CHOICE, 0, "none|outbound|host" },
    { "volume", OPTION_TEXT, OPTION_REPEATS },
    { "env.", OPTION_TEXT, OPTION_FAMILY | OPTION_SECRET },
    { 0 },
};

static int set_line(struct options *options, const char *line, struct error *err)
{
    cleanup_words struct words words = { 0 };
    cr_assert_eq(words_split(span_of(line), &words, err), 0);
    for (size_t i = 0; i < words.count; i++)
        if (options_set_word(options, TABLES(known), words.word[i], err) < 0)
            return -1;
    return 0;
}

static int assign(void *options, const char *key, const char *text, struct error *err)
{
    return options_set(options, TABLES(known), key, text, err);
}

static void expect_options(const struct options *options, const char *expected)
{
    cleanup_buf struct buf shown = { 0 };
    for_each_option (option, options)
        buf_printf(&shown, "[%s=%s]", option->key, option->text);
    cr_expect_str_eq(buf_string(&shown), expected);
}

Test(options, letter_case_is_free_only_in_fixed_words)
{
    cleanup_options struct options options = { 0 };
    struct error err;
    cr_assert_eq(
        set_line(&options, "Image=A NETWORK=Host Output_Limit=1k ENV.Path=x=y login", &err), 0);
    expect_options(&options, "[image=A][network=host][output-limit=1k][env.Path=x=y][login=yes]");
    cr_expect_eq(options_number(&options, "network", 9), 2);
    cr_expect_eq(options_number(&options, "output-limit", 9), KIB);
    cr_expect_eq(options_number(&options, "login", 9), 1);
    cr_expect_eq(options_number(&options, "memory", 9), 9);
}

Test(options, later_values_replace_unless_the_key_repeats)
{
    cleanup_options struct options options = { 0 }, given = { 0 };
    struct error err;
    cr_assert_eq(set_line(&options, "image=a volume=1 image=b volume=2", &err), 0);
    expect_options(&options, "[volume=1][image=b][volume=2]");
    cr_assert_eq(set_line(&given, "volume=3 volume=4", &err), 0);
    options_merge(&options, &given);
    expect_options(&options, "[image=b][volume=3][volume=4]");
}

Test(options, a_mistake_is_named_with_its_cure)
{
    static const char *const examples[][2] = {
        { "memroy=1G", "nearest known is 'memory'" },
        { "net=none", "nearest known is 'network'" },
        { "env=x", "'env.NAME'" },
        { "env.=x", "'env.NAME'" },
        { "image", "image=VALUE" },
        { "memory=0", "memory: it must be more than 0" },
        { "memory=lots", "such as 512M" },
        { "network=wifi", "none|outbound|host" },
        { "login=maybe", "neither yes nor no" },
    };
    for_each_row (example, examples) {
        cleanup_options struct options options = { 0 };
        struct error err;
        cr_assert_eq(set_line(&options, (*example)[0], &err), -1);
        cr_expect(err.code == EINVAL && strstr(err.text, (*example)[1]), "%s", err.text);
        cr_expect_eq(options.count, 0);
    }
}

Test(options, files_read_as_editors_save_them)
{
    static const char file[] = "\xef\xbb\xbf# a comment\r\n"
                               "\r\n"
                               "  image = debian:12   # why\r\n"
                               "export env.A=\"two  words\" # why\n"
                               "env.B=a#b\n"
                               "env.C=ssh 'my # box' sh\n"
                               "env.D=\n"
                               "login";
    cleanup_options struct options options = { 0 };
    struct error err;
    cr_assert_eq(read_assignments(span_of(file), assign, &options, &err), 0, "%s", err.text);
    expect_options(&options, "[image=debian:12][env.A=two  words][env.B=a#b]"
                             "[env.C=ssh 'my # box' sh][env.D=][login=yes]");
}

Test(options, an_apostrophe_neither_hides_a_comment_nor_breaks_one)
{
    static const char file[] = "env.A=Zoe's box # it's mine\n"
                               "env.B=\"x\" #don't\n"
                               "env.C=a 5\" disk # why\n"
                               "env.D='it'\\''s # so' # why\n"
                               "env.E=\"a \\\" # b\" # why\n"
                               "EXPORT\tenv.F=x\xc2\xa0# why\n"
                               "env.G=C:\\ # why\n";
    cleanup_options struct options options = { 0 };
    struct error err;
    cr_assert_eq(read_assignments(span_of(file), assign, &options, &err), 0, "%s", err.text);
    expect_options(&options, "[env.A=Zoe's box][env.B=x][env.C=a 5\" disk][env.D=it's # so]"
                             "[env.E=a \" # b][env.F=x][env.G=C:\\]");
}

Test(options, a_bad_line_is_numbered_and_its_value_not_shown)
{
    cleanup_options struct options options = { 0 };
    struct error err;
    cr_assert_eq(read_assignments(span_of("login\n\nenv.A='hush\n"), assign, &options, &err), -1);
    cr_expect(strstr(err.text, "line 3") && !strstr(err.text, "hush"), "%s", err.text);
}
