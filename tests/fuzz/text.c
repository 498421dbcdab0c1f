/* Control text: words survive quoting, and amounts ignore letter case and print back exactly. */
#include "common/text.h"
#include "common/utf8.h"
#include "tests/fuzz/fuzz.h"

#include <ctype.h>
#include <inttypes.h>

static void check_amounts(const char *text)
{
    static const struct {
        int (*parse)(const char *, uint64_t *, struct error *);
        const char *least_unit;
    } kinds[] = {
        { parse_count, "" },
        { parse_size, "b" },
        { parse_duration, "ms" },
        { parse_millis, "m" },
    };
    cleanup_free char *upper = xstrdup(text);
    for (char *at = upper; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    struct error err;
    for_each_row (kind, kinds) {
        uint64_t amount, again;
        int result = kind->parse(text, &amount, &err);
        check(kind->parse(upper, &again, &err) == result);
        if (result < 0) {
            check_error(&err);
            continue;
        }
        check(amount == again && amount <= INT64_MAX);
        check((amount == 0) == !strpbrk(text, "123456789"));
        cleanup_free char *printed = xasprintf("%" PRIu64 "%s", amount, kind->least_unit);
        check(kind->parse(printed, &again, &err) == 0 && amount == again);
    }
    int signal;
    check(parse_signal(text, &signal, &err) < 0 || (signal > 0 && signal <= 64));
}

static void check_word(const char *word)
{
    struct error err;
    if (check_name("run", word, &err) < 0)
        check_error(&err);
    else
        check(isalnum(*word) && !strchr(word, '/') && strlen(word) <= NAME_LIMIT);
    struct nearest nearest = { word };
    nearest_offer(&nearest, "memory");
    nearest_offer(&nearest, word);
    check(nearest.distance == 0);
    check_amounts(word);
}

static void check_words(struct span text)
{
    cleanup_words struct words words = { 0 }, again = { 0 };
    cleanup_buf struct buf quoted = { 0 };
    struct error err;
    if (words_split(text, &words, &err) < 0) {
        check_error(&err);
        return;
    }
    for (size_t i = 0; i < words.count; i++) {
        check_word(words.word[i]);
        buf_quote(&quoted, words.word[i]);
        buf_putc(&quoted, ' ');
    }
    check(words_split(buf_span(&quoted), &again, &err) == 0 && again.count == words.count);
    for (size_t i = 0; i < words.count; i++)
        check_same(span_of(words.word[i]), span_of(again.word[i]));
}

/* What came as UTF-16 is UTF-8 afterwards, and as long. */
static void check_saved(struct span bytes)
{
    cleanup_buf struct buf text = { 0 };
    struct error err;
    buf_add_span(&text, bytes);
    bool is_utf16 =
        after_prefix(buf_string(&text), "\xff\xfe") || after_prefix(text.data, "\xfe\xff");
    if (text_from_editor(&text, &err) < 0) {
        check_error(&err);
        return;
    }
    size_t units = 1;
    for (struct span rest = buf_span(&text); is_utf16 && rest.len;) {
        unsigned char first = (unsigned char)rest.data[0];
        size_t len = first < 0x80 ? 1 : first == 0xc2 ? 2 : utf8_printable(rest);
        check(len > 0);
        units += len == 4 ? 2 : 1;
        rest = span_after(rest, len);
    }
    check(is_utf16 ? units == bytes.len / 2 : text.len == bytes.len);
}

void fuzz(struct span input)
{
    check_words(input);
    check_saved(input);
}

void sow(void)
{
    SEED("local/demo memory=1.5GiB 'label.a=b c' \"x\\\"y\" a\\ b\r\n");
    SEED("\xef\xbb\xbf 1h30m 500ms '2 gb' 0.5 4096 SIGINT\xc2\xa0");
    SEED("\xff\xfe"
         "a\0=\0\x3d\xd8\x00\xde\r\0");
    SEED("\xfe\xff\0a\x20\xac");
    /* UTF-16 that is cut short, or has half of a pair. */
    SEED("\xff\xfe"
         "a\0b");
    SEED("\xff\xfe\x3d\xd8"
         "a\0");
    SEED("\xff\xfe\x00\xde");
}
