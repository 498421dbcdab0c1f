#include "common/json.h"

#include "common/utf8.h"

#include <ctype.h>
#include <time.h>

json_t *dig(const json_t *json, const char *path)
{
    while (json && *path) {
        size_t len = strcspn(path, ".");
        cleanup_free char *part = path[len] ? xstrndup(path, len) : NULL;
        json = json_is_array(json) && isdigit((unsigned char)*path)
                   ? json_array_get(json, strtoul(path, NULL, 10))
                   : json_object_get(json, part ? part : path);
        path += len + (path[len] == '.');
    }
    return (json_t *)json;
}

const char *dig_text_or(const json_t *json, const char *path, const char *otherwise)
{
    const char *text = json_string_value(dig(json, path));
    return text ? text : otherwise;
}

const char *dig_text(const json_t *json, const char *path)
{
    return dig_text_or(json, path, "");
}

int64_t dig_number(const json_t *json, const char *path, int64_t otherwise)
{
    const json_t *number = dig(json, path);
    return json_is_integer(number) ? json_integer_value(number) : otherwise;
}

bool dig_flag(const json_t *json, const char *path)
{
    return json_is_true(dig(json, path));
}

static int add_piece(const char *piece, size_t len, void *out)
{
    buf_add(out, piece, len);
    return 0;
}

void buf_add_json(struct buf *out, const json_t *value, bool is_indented)
{
    json_dump_callback(value, add_piece, out, is_indented ? JSON_INDENT(2) : JSON_COMPACT);
    buf_putc(out, '\n');
}

static json_t *encode(struct span bytes, bool is_reversible)
{
    cleanup_buf struct buf text = { 0 };
    while (bytes.len) {
        unsigned char first = (unsigned char)bytes.data[0];
        size_t len = first >= 0x80 ? utf8_printable(bytes) : first != '\0';
        if (len && !(is_reversible && first == '%'))
            buf_add(&text, bytes.data, len);
        else if (is_reversible)
            buf_printf(&text, "%%%02X", first);
        else
            buf_puts(&text, "\xef\xbf\xbd");
        bytes = span_after(bytes, MAX(len, 1));
    }
    return json_string(buf_string(&text));
}

json_t *json_from_bytes(struct span bytes)
{
    return encode(bytes, true);
}

json_t *json_from_text(struct span text)
{
    return encode(text, false);
}

void json_to_bytes(const json_t *string, struct buf *out)
{
    for (const char *at = json_string_value(string); at && *at; at++) {
        if (*at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            buf_putc(out, (char)strtol((char[]){ at[1], at[2], '\0' }, NULL, 16));
            at += 2;
        } else {
            buf_putc(out, *at);
        }
    }
}

json_t *json_time(int64_t ns)
{
    time_t seconds = ns / 1000000000;
    struct tm utc;
    char date[32];
    if (ns <= 0 || !gmtime_r(&seconds, &utc) || !strftime(date, sizeof date, "%FT%T", &utc))
        return json_null();
    return json_sprintf("%s.%03dZ", date, (int)(ns / 1000000 % 1000));
}
