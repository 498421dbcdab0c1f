#include "common/options.h"

#include <ctype.h>
#include <strings.h>

enum {
    OPTIONS_MAX = 4096
};

/* Letter case is free, and so is '_' for '-'. Gives what follows the key, or NULL. */
static const char *match_key(const struct option_def *def, const char *key)
{
    for (const char *known = def->key; *known; known++, key++)
        if (tolower((unsigned char)*key) != *known && !(*key == '_' && *known == '-'))
            return NULL;
    return (*key != '\0') == ((def->traits & OPTION_FAMILY) != 0) ? key : NULL;
}

static const struct option_def *find_def(const struct option_def *const *tables, const char *key,
                                         struct error *err)
{
    /* What follows the dot of a family is the user's own, and would mislead the guess. */
    cleanup_free char *stem = xstrndup(key, strcspn(key, ".") + (strchr(key, '.') != NULL));
    struct nearest nearest = { .typed = stem };
    for (; *tables; tables++) {
        for (const struct option_def *def = *tables; def->key; def++) {
            if (match_key(def, key))
                return def;
            nearest_offer(&nearest, def->key);
        }
    }
    const char *best = nearest.best ? nearest.best : "none";
    error_format(err, EINVAL, "unknown key '%.80s'; the nearest known is '%s%s'", key, best,
                 best[strlen(best) - 1] == '.' ? "NAME" : "");
    return NULL;
}

static int parse_value(const struct option_def *def, char *text, uint64_t *number,
                       struct error *err)
{
    static int (*const parsers[])(const char *, uint64_t *, struct error *) = {
        [OPTION_COUNT] = parse_count,
        [OPTION_SIZE] = parse_size,
        [OPTION_DURATION] = parse_duration,
        [OPTION_MILLIS] = parse_millis,
    };
    if (def->type == OPTION_TEXT)
        return 0;
    if (def->type == OPTION_FLAG) {
        bool flag = false;
        int result = parse_flag(text, &flag, err);
        *number = flag;
        return result;
    }
    if (def->type == OPTION_CHOICE) {
        int index = parse_choice(text, def->choices, err);
        for (; *text; text++)
            *text = (char)tolower((unsigned char)*text);
        *number = (uint64_t)index;
        return index < 0 ? -1 : 0;
    }
    if ((def->traits & OPTION_MAY_BE_RELATIVE) && text[0] == '+')
        text++;
    if (parsers[def->type](text, number, err) < 0)
        return -1;
    if (*number == 0 && (def->traits & OPTION_POSITIVE))
        return error_set(err, EINVAL, "it must be more than 0");
    return 0;
}

int options_set(struct options *options, const struct option_def *const *tables, const char *key,
                const char *text, struct error *err)
{
    const struct option_def *def = find_def(tables, key, err);
    if (!def)
        return -1;
    cleanup_free char *full_key = xasprintf("%s%s", def->key, match_key(def, key));
    if (!text && def->type != OPTION_FLAG)
        return error_set(err, EINVAL, "%.80s needs a value: write %.80s=VALUE", full_key, full_key);
    if (options->count >= OPTIONS_MAX)
        return error_set(err, E2BIG, "there are more than %d options", OPTIONS_MAX);
    cleanup_free char *copy = xstrdup(text ? text : "yes");
    struct option_value value = { .def = def, .key = full_key, .text = copy };
    if (parse_value(def, copy, &value.number, err) < 0)
        return error_prefix(err, "%s", full_key);
    options_put(options, &value);
    return 0;
}

int options_set_word(struct options *options, const struct option_def *const *tables,
                     const char *word, struct error *err)
{
    size_t len = strcspn(word, "=");
    cleanup_free char *key = xstrndup(word, len);
    return options_set(options, tables, key, word[len] ? word + len + 1 : NULL, err);
}

/* An apostrophe, or an inch mark, is not the start of a quotation. */
static bool opens_quote(struct span text, size_t at)
{
    const unsigned char *c = (const unsigned char *)text.data + at;
    if ((*c != '"' && *c != '\'') || !memchr(c + 1, *c, text.len - at - 1))
        return false;
    return *c == '"' || at == 0 || !isalpha(c[-1]) || !isalpha(c[1]);
}

static bool follows_space(struct span text, size_t at)
{
    return (at >= 1 && isspace((unsigned char)text.data[at - 1])) ||
           (at >= 2 && memcmp(text.data + at - 2, "\xc2\xa0", 2) == 0);
}

static struct span without_comment(struct span value, const char *comments)
{
    char quote = 0;
    for (size_t i = 0; i < value.len; i++) {
        char c = value.data[i];
        if (c == '\\' && quote != '\'' && i + 1 < value.len && strchr("\\\"'", value.data[i + 1]))
            i++;
        else if (c == quote || (!quote && opens_quote(value, i)))
            quote = (char)(quote ? 0 : c);
        else if (!quote && strchr(comments, c) && follows_space(value, i))
            value.len = i;
    }
    return text_trim(value);
}

/* A value without the spaces, the pair of quotes and the trailing comment around it. */
static int unquote(struct span value, const char *comments, struct buf *out, struct error *err)
{
    value = without_comment(value, comments);
    cleanup_words struct words words = { 0 };
    bool starts_quoted = value.len && (value.data[0] == '"' || value.data[0] == '\'');
    if (starts_quoted && words_split(value, &words, err) < 0)
        return -1;
    /* Anything but one quoted word is a value that holds quotes. */
    buf_add_span(out, words.count == 1 ? span_of(words.word[0]) : value);
    return 0;
}

int read_assignment(struct span line, const char *comments, assignment_fn *assign, void *context,
                    struct error *err)
{
    if (memchr(line.data, '\0', line.len))
        return error_set(err, EINVAL, "it holds a NUL byte; save it as UTF-8");
    const char *equals = memchr(line.data, '=', line.len);
    size_t key_len = equals ? (size_t)(equals - line.data) : line.len;
    struct span name = text_trim((struct span){ line.data, key_len });
    if (name.len > 7 && strncasecmp(name.data, "export", 6) == 0 &&
        isblank((unsigned char)name.data[6]))
        name = text_trim(span_after(name, 7));
    cleanup_free char *key = xstrndup(name.data, name.len);
    cleanup_buf struct buf value = { 0 };
    if (equals && unquote(span_after(line, key_len + 1), comments, &value, err) < 0)
        return -1;
    return assign(context, key, equals ? buf_string(&value) : NULL, err);
}

int read_assignments(struct span text, assignment_fn *assign, void *context, struct error *err)
{
    struct span line;
    for (int number = 1; text_next_line(&text, &line); number++) {
        line = text_trim(line);
        if (line.len == 0 || line.data[0] == '#' || line.data[0] == ';')
            continue;
        if (read_assignment(line, "#", assign, context, err) < 0)
            return error_prefix(err, "line %d", number);
    }
    return 0;
}

const struct option_value *options_find(const struct options *options, const char *key)
{
    for_each_option (option, options)
        if (streq(option->key, key))
            return option;
    return NULL;
}

const char *options_text(const struct options *options, const char *key, const char *otherwise)
{
    const struct option_value *option = options_find(options, key);
    return option ? option->text : otherwise;
}

uint64_t options_number(const struct options *options, const char *key, uint64_t otherwise)
{
    const struct option_value *option = options_find(options, key);
    return option ? option->number : otherwise;
}

void options_put(struct options *options, const struct option_value *value)
{
    struct option_value copy = *value;
    copy.key = xstrdup(value->key);
    copy.text = xstrdup(value->text);
    if (!(copy.def->traits & OPTION_REPEATS))
        options_remove(options, copy.key);
    options->value = xrealloc(options->value, (options->count + 1) * sizeof copy);
    options->value[options->count++] = copy;
}

void options_merge(struct options *options, const struct options *from)
{
    for_each_option (option, from)
        options_remove(options, option->key);
    for_each_option (option, from)
        options_put(options, option);
}

void options_remove(struct options *options, const char *key)
{
    size_t kept = 0;
    for (size_t i = 0; i < options->count; i++) {
        if (streq(options->value[i].key, key)) {
            free(options->value[i].key);
            free(options->value[i].text);
        } else {
            options->value[kept++] = options->value[i];
        }
    }
    options->count = kept;
}

void options_free(struct options *options)
{
    for_each_option (option, options) {
        free(option->key);
        free(option->text);
    }
    free(options->value);
    *options = (struct options){ 0 };
}
