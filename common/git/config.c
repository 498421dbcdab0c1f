/*
 * Turns each setting that is not known to be harmless into a comment, and leaves every other byte
 * as it is. The syntax is git's own, to the letter, or the two could disagree on what a line is.
 */
#include "common/git/parts.h"

#include <ctype.h>

enum {
    END = -1
};

struct git_config_reader {
    struct span rest;
    struct buf section; /* with its subsection and a final dot; empty before the first header */
    struct buf name, value;
};

static void config_reader_free(struct git_config_reader *reader)
{
    buf_free(&reader->section);
    buf_free(&reader->name);
    buf_free(&reader->value);
}

static int peek(const struct git_config_reader *reader)
{
    if (starts_with(reader->rest, "\r\n"))
        return '\n';
    return reader->rest.len ? (unsigned char)*reader->rest.data : END;
}

static int take(struct git_config_reader *reader)
{
    int byte = peek(reader);
    if (byte != END)
        reader->rest = span_after(reader->rest, starts_with(reader->rest, "\r\n") ? 2 : 1);
    return byte;
}

static bool is_blank(int byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r';
}

static bool ends_line(int byte)
{
    return byte == '\n' || byte == END;
}

static bool is_key_byte(int byte)
{
    return byte > 0 && byte < 128 && (isalnum(byte) || byte == '-');
}

static void skip_line(struct git_config_reader *reader)
{
    while (!ends_line(peek(reader)))
        take(reader);
}

/* Git's names end at a NUL, so one in a subsection would turn it into the key. */
static bool read_subsection(struct git_config_reader *reader, struct buf *name)
{
    while (is_blank(peek(reader)))
        take(reader);
    if (take(reader) != '"')
        return false;
    buf_putc(name, '.');
    for (int byte; (byte = take(reader)) != '"';) {
        if (byte == '\\')
            byte = take(reader);
        if (ends_line(byte) || !byte)
            return false;
        buf_putc(name, (char)byte);
    }
    return true;
}

static bool read_header(struct git_config_reader *reader)
{
    struct buf *name = &reader->name;
    buf_clear(name);
    take(reader);
    while (is_key_byte(peek(reader)) || peek(reader) == '.')
        buf_putc(name, (char)tolower(take(reader)));
    if ((is_blank(peek(reader)) && !read_subsection(reader, name)) || take(reader) != ']' ||
        !name->len)
        return false;
    buf_clear(&reader->section);
    buf_printf(&reader->section, "%s.", buf_string(name));
    return true;
}

static bool read_escape(struct git_config_reader *reader)
{
    static const char letters[] = "tbn\\\"", meanings[] = "\t\b\n\\\"";
    int byte = take(reader);
    const char *letter = byte > 0 ? strchr(letters, byte) : NULL;
    if (letter)
        buf_putc(&reader->value, meanings[letter - letters]);
    return letter || ends_line(byte);
}

static bool read_value(struct git_config_reader *reader)
{
    struct buf *value = &reader->value;
    bool is_quoted = false;
    size_t len = 0; /* without the blanks at its end */
    while (!ends_line(peek(reader))) {
        int byte = take(reader);
        if (!is_quoted && (byte == '#' || byte == ';')) {
            skip_line(reader);
        } else if (!is_quoted && is_blank(byte)) {
            if (value->len)
                buf_putc(value, (char)byte);
        } else {
            if (byte == '"')
                is_quoted = !is_quoted;
            else if (byte != '\\')
                buf_putc(value, (char)byte);
            else if (!read_escape(reader))
                return false;
            len = value->len;
        }
    }
    value->len = len;
    return !is_quoted;
}

/* Stops before the newline that ends it. */
static bool read_setting(struct git_config_reader *reader)
{
    buf_clear(&reader->name);
    buf_clear(&reader->value);
    buf_add_span(&reader->name, buf_span(&reader->section));
    while (is_key_byte(peek(reader)))
        buf_putc(&reader->name, (char)tolower(take(reader)));
    while (peek(reader) == ' ' || peek(reader) == '\t')
        take(reader);
    return ends_line(peek(reader)) || (take(reader) == '=' && read_value(reader));
}

static void add_as_comments(struct buf *out, struct span text)
{
    while (text.len) {
        buf_puts(out, "#" GIT_WITHHELD);
        buf_add_span(out, take_line(&text));
    }
}

static void add_setting(struct buf *out, struct git_config_reader *reader,
                        const struct git_place *place, struct span text)
{
    const char *name = buf_string(&reader->name);
    if (!reader->section.len || is_harmless_setting(place, name, buf_string(&reader->value))) {
        buf_add_span(out, text);
    } else if (after_prefix(name, "extensions.") && !strchr(name + strlen("extensions."), '.')) {
        /* Git could damage a repository if it overlooked one, and refuses one that is unknown. */
        buf_puts(out, GIT_WITHHELD);
        buf_add_span(out, text);
    } else {
        add_as_comments(out, text);
    }
}

int show_config(const struct git_place *place, struct span text, struct buf *out, struct error *err)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    __attribute__((cleanup(config_reader_free))) struct git_config_reader reader = { text };
    if (starts_with(text, byte_order_mark)) {
        buf_puts(out, byte_order_mark);
        reader.rest = span_after(text, strlen(byte_order_mark));
    }
    while (reader.rest.len) {
        struct span from = reader.rest;
        int byte = peek(&reader);
        bool is_setting = is_key_byte(byte) && isalpha(byte), is_sound = true;
        if (byte == '\n' || is_blank(byte))
            take(&reader);
        else if (byte == '#' || byte == ';')
            skip_line(&reader);
        else
            is_sound = is_setting ? read_setting(&reader) : byte == '[' && read_header(&reader);

        struct span token = { from.data, from.len - reader.rest.len };
        if (is_sound && is_setting) {
            add_setting(out, &reader, place, token);
        } else if (is_sound) {
            buf_add_span(out, token);
        } else if (reader.section.len || (byte == '[' && memchr(token.data, '\0', token.len))) {
            add_as_comments(out, from);
            break;
        } else {
            /* It is no configuration, but perhaps a branch's log. Git gives up here too. */
            buf_add_span(out, from);
            break;
        }
    }
    return 0;
}
