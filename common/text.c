#include "common/text.h"

#include <ctype.h>
#include <signal.h>
#include <strings.h>
#include <time.h>

static bool is_space(char c)
{
    return isspace((unsigned char)c);
}

/* Text copied from a web page has these for spaces. */
static bool is_no_break_space(const char *at, size_t len)
{
    return len >= 2 && memcmp(at, "\xc2\xa0", 2) == 0;
}

struct span text_trim(struct span text)
{
    if (text.len >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0)
        text = span_after(text, 3);
    while (text.len && (is_space(text.data[0]) || is_no_break_space(text.data, text.len)))
        text = span_after(text, is_space(text.data[0]) ? 1 : 2);
    for (;;) {
        if (text.len && is_space(text.data[text.len - 1]))
            text.len--;
        else if (text.len >= 2 && is_no_break_space(text.data + text.len - 2, 2))
            text.len -= 2;
        else
            return text;
    }
}

bool text_next_line(struct span *text, struct span *line)
{
    if (text->len == 0)
        return false;
    const char *end = memchr(text->data, '\n', text->len);
    *line = (struct span){ text->data, end ? (size_t)(end - text->data) : text->len };
    *text = span_after(*text, line->len + (end != NULL));
    if (line->len && line->data[line->len - 1] == '\r')
        line->len--;
    return true;
}

void words_add(struct words *words, const char *word)
{
    words->word = xrealloc(words->word, (words->count + 2) * sizeof *words->word);
    words->word[words->count++] = xstrdup(word);
    words->word[words->count] = NULL;
}

void words_free(struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->word[i]);
    free(words->word);
    *words = (struct words){ 0 };
}

static int take_word(struct span *text, struct buf *word, struct error *err)
{
    const char *at = text->data, *end = at + text->len;
    char quote = 0;
    for (; at < end && (quote || !is_space(*at)); at++) {
        bool escapes =
            *at == '\\' && at + 1 < end && quote != '\'' && (!quote || strchr("\"\\$`", at[1]));
        if (escapes)
            buf_putc(word, *++at);
        else if (*at == quote)
            quote = 0;
        else if (!quote && (*at == '\'' || *at == '"'))
            quote = *at;
        else
            buf_putc(word, *at);
    }
    *text = (struct span){ at, (size_t)(end - at) };
    return quote ? error_set(err, EINVAL, "a %c quote is never closed", quote) : 0;
}

int words_split(struct span text, struct words *words, struct error *err)
{
    if (memchr(text.data, '\0', text.len))
        return error_set(err, EINVAL, "the text holds a NUL byte; save it as UTF-8");
    for (text = text_trim(text); text.len; text = text_trim(text)) {
        cleanup_buf struct buf word = { 0 };
        if (take_word(&text, &word, err) < 0)
            return -1;
        words_add(words, buf_string(&word));
    }
    return 0;
}

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

void buf_quote(struct buf *out, const char *word)
{
    if (*word && !word[strspn(word, ALPHANUMERIC "%+,-./:=@_")]) {
        buf_puts(out, word);
        return;
    }
    buf_putc(out, '\'');
    for (; *word; word++) {
        if (*word == '\'')
            buf_puts(out, "'\\''");
        else
            buf_putc(out, *word);
    }
    buf_putc(out, '\'');
}

int check_name(const char *what, const char *name, struct error *err)
{
    size_t len = strspn(name, ALPHANUMERIC "._-");
    if (name[len] || len == 0 || len > NAME_LIMIT || strchr("._-", name[0]))
        return error_set(err, EINVAL,
                         "'%.80s' cannot name a %s: use up to %d letters, digits, '.', '_' and "
                         "'-', starting with a letter or digit",
                         name, what, NAME_LIMIT);
    if (streq(name, "error") || streq(name, "last") || streq(name, "main"))
        return error_set(err, EINVAL, "'%s' is a name of the tree itself: give the %s another",
                         name, what);
    return 0;
}

struct unit {
    const char *names; /* each followed by a space */
    uint64_t scale;
};

/* Takes a number and its unit off *text. Not strtod, which knows locales, signs and "nan". */
static bool take_amount(const char **text, const struct unit *units, uint64_t *amount)
{
    const char *at = *text;
    long double number = 0, divisor = 1;
    size_t digits = 0;
    for (; isdigit((unsigned char)*at); at++, digits++)
        number = number * 10 + (*at - '0');
    if (*at == '.')
        for (at++; isdigit((unsigned char)*at); at++, digits++, divisor *= 10)
            number = number * 10 + (*at - '0');
    at += strspn(at, " ");
    size_t len = 0;
    while (isalpha((unsigned char)at[len]))
        len++;
    *text = at + len + strspn(at + len, " ");

    for (; units->names && digits > 0 && digits < 40; units++) {
        for (const char *name = units->names; *name; name = strchr(name, ' ') + 1) {
            if (strncasecmp(name, at, len) != 0 || name[len] != ' ')
                continue;
            long double scaled = number * (long double)units->scale / divisor;
            if (scaled >= 0x1p62L || (scaled > 0 && scaled < 1))
                return false;
            *amount = (uint64_t)(scaled + 0.5L);
            return true;
        }
    }
    return false;
}

int parse_count(const char *text, uint64_t *count, struct error *err)
{
    static const struct unit units[] = { { " ", 1 }, { 0 } };
    const char *rest = text;
    if (strchr(text, '.') || !take_amount(&rest, units, count) || *rest)
        return error_set(err, EINVAL, "'%.80s' is not a whole number", text);
    return 0;
}

int parse_millis(const char *text, uint64_t *thousandths, struct error *err)
{
    static const struct unit units[] = { { " ", 1000 }, { "m ", 1 }, { 0 } };
    const char *rest = text;
    if (!take_amount(&rest, units, thousandths) || *rest)
        return error_set(err, EINVAL, "'%.80s' is not a number such as 2 or 0.5", text);
    return 0;
}

int parse_size(const char *text, uint64_t *bytes, struct error *err)
{
    static const struct unit units[] = {
        { " b ", 1 },
        { "k kb ki kib ", KIB },
        { "m mb mi mib ", MIB },
        { "g gb gi gib ", GIB },
        { "t tb ti tib ", GIB * KIB },
        { 0 },
    };
    const char *rest = text;
    if (!take_amount(&rest, units, bytes) || *rest)
        return error_set(err, EINVAL, "'%.80s' is not a size such as 512M, 2GiB or 1.5g", text);
    return 0;
}

int parse_duration(const char *text, uint64_t *ms, struct error *err)
{
    static const struct unit units[] = {
        { "ms ", 1 },
        { " s sec secs second seconds ", 1000 },
        { "m min mins minute minutes ", 60000 },
        { "h hr hour hours ", 3600000 },
        { "d day days ", 86400000 },
        { "w week weeks ", 604800000 },
        { 0 },
    };
    const uint64_t century = UINT64_C(36525) * 86400000;
    const char *rest = text;
    *ms = 0;
    do {
        /* "1h30" could mean minutes or seconds. */
        bool is_bare_tail = rest != text && !rest[strspn(rest, "0123456789. ")];
        uint64_t part;
        if (is_bare_tail || !take_amount(&rest, units, &part) || (*ms += part) > century)
            return error_set(err, EINVAL, "'%.80s' is not a time such as 90, 500ms, 1h30m or 7d",
                             text);
    } while (*rest);
    return 0;
}

int parse_choice(const char *text, const char *choices, struct error *err)
{
    int index = 0;
    for (const char *at = choices; *at; index++) {
        size_t len = strcspn(at, "|");
        if (strlen(text) == len && strncasecmp(at, text, len) == 0)
            return index;
        at += len + (at[len] == '|');
    }
    return error_set(err, EINVAL, "'%.80s' is not one of %s", text, choices);
}

/* The zone is Z, +HH:MM or +HHMM; the helper's C library has no %z in strptime. */
static const char *read_zone(const char *text, int *offset_s)
{
    struct tm zone = { 0 };
    if (toupper((unsigned char)*text) == 'Z')
        return text + 1;
    if (*text != '+' && *text != '-')
        return text;
    const char *rest = strptime(text + 1, strchr(text, ':') ? "%H:%M" : "%H%M", &zone);
    *offset_s = (*text == '-' ? -60 : 60) * (zone.tm_hour * 60 + zone.tm_min);
    return rest;
}

int parse_timestamp(const char *text, int64_t *ns, struct error *err)
{
    struct tm fields = { 0 };
    int64_t fraction_ns = 0;
    int offset_s = 0;
    const char *rest = strptime(text, "%Y-%m-%d", &fields);
    if (rest && *rest)
        rest = strchr("Tt ", *rest) ? strptime(rest + 1, "%H:%M:%S", &fields) : NULL;
    if (rest && *rest == '.')
        for (int64_t unit = 100000000; isdigit((unsigned char)*++rest); unit /= 10)
            fraction_ns += unit * (*rest - '0');
    if (rest)
        rest = read_zone(rest, &offset_s);
    int64_t seconds = rest && !*rest ? timegm(&fields) - offset_s : -1;
    if (seconds < 0 || seconds >= INT64_MAX / 1000000000)
        return error_set(err, EINVAL, "'%.80s' is not a time such as 2030-01-31T12:00:00Z", text);
    *ns = seconds * 1000000000 + fraction_ns;
    return 0;
}

int parse_flag(const char *text, bool *flag, struct error *err)
{
    int index = parse_choice(text, "no|yes|false|true|0|1|off|on", err);
    if (index < 0)
        return error_set(err, EINVAL, "'%.80s' is neither yes nor no", text);
    *flag = index % 2;
    return 0;
}

int parse_signal(const char *text, int *signal, struct error *err)
{
    /* In the order of their numbers, which x86-64 and arm64 share. */
    static const char names[] = "HUP|INT|QUIT|ILL|TRAP|ABRT|BUS|FPE|KILL|USR1|SEGV|USR2|PIPE|ALRM|"
                                "TERM|STKFLT|CHLD|CONT|STOP|TSTP|TTIN|TTOU|URG|XCPU|XFSZ|VTALRM|"
                                "PROF|WINCH|IO|PWR|SYS";
    uint64_t number;
    if (parse_count(text, &number, err) < 0) {
        int index = parse_choice(text + (strncasecmp(text, "SIG", 3) == 0 ? 3 : 0), names, err);
        number = index < 0 ? 0 : (uint64_t)index + 1;
    }
    if (number == 0 || number >= NSIG)
        return error_set(err, EINVAL, "'%.80s' is not a signal such as INT, SIGINT or 2", text);
    *signal = (int)number;
    return 0;
}

static size_t edit_distance(const char *a, const char *b)
{
    size_t row[NAME_LIMIT + 1], columns = strnlen(b, NAME_LIMIT);
    for (size_t j = 0; j <= columns; j++)
        row[j] = j;
    for (size_t i = 0; a[i] && i < NAME_LIMIT; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= columns; j++) {
            bool differ = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]);
            size_t best = MIN(MIN(row[j], row[j - 1]) + 1, diagonal + differ);
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[columns];
}

void nearest_offer(struct nearest *nearest, const char *known)
{
    /* An abbreviation, such as "mem", is nearer than its distance says. */
    bool abbreviates = strncasecmp(known, nearest->typed, strlen(nearest->typed)) == 0;
    size_t distance = abbreviates ? 0 : edit_distance(nearest->typed, known);
    if (!nearest->best || distance < nearest->distance) {
        nearest->best = known;
        nearest->distance = distance;
    }
}

static void add_utf8(struct buf *out, uint32_t point)
{
    int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    buf_putc(out, (char)(more ? 0xff80 >> more | point >> 6 * more : point));
    while (more--)
        buf_putc(out, (char)(0x80 | (point >> 6 * more & 0x3f)));
}

static uint32_t take_utf16_unit(struct span *rest, bool is_big_endian)
{
    const unsigned char *bytes = (const unsigned char *)rest->data;
    *rest = span_after(*rest, 2);
    return (uint32_t)bytes[!is_big_endian] << 8 | bytes[is_big_endian];
}

static int from_utf16(struct buf *text, bool is_big_endian, struct error *err)
{
    struct span rest = span_after(buf_span(text), 2);
    struct buf out = { 0 };
    int line = 1;
    while (rest.len >= 2) {
        uint32_t point = take_utf16_unit(&rest, is_big_endian);
        if (point >> 11 == 0x1b) { /* half of a pair */
            uint32_t low = rest.len >= 2 ? take_utf16_unit(&rest, is_big_endian) : 0;
            if (point >> 10 != 0x36 || low >> 10 != 0x37) {
                buf_free(&out);
                return error_set(err, EINVAL, "line %d is damaged UTF-16; save it as UTF-8", line);
            }
            point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
        }
        add_utf8(&out, point);
        line += point == '\n';
    }
    buf_free(text);
    *text = out;
    return 0;
}

int text_from_editor(struct buf *text, struct error *err)
{
    const char *start = buf_string(text);
    if ((after_prefix(start, "\xff\xfe") || after_prefix(start, "\xfe\xff")) &&
        from_utf16(text, start[0] == '\xfe', err) < 0)
        return -1;
    if (strlen(buf_string(text)) != text->len)
        return error_set(err, EINVAL, "it holds a NUL byte; save it as UTF-8");
    if (!strchr(text->data, '\n'))
        for (char *at = text->data; (at = strchr(at, '\r'));)
            *at = '\n';
    return 0;
}

int word_index(const char *word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (streq(words[i], word))
            return (int)i;
    return -1;
}
