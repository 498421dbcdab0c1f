#include "journal/record.h"

#include "common/file.h"
#include "common/utf8.h"
#include "journal/state.h"
#include "journal/step.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#define RECORD_MAX (32 * MIB)

json_t *record_read(const char *path, struct error *err)
{
    cleanup_buf struct buf text = { 0 };
    if (read_file(state_dir(), path, RECORD_MAX, &text) < 0) {
        error_format_errno(err, "it cannot be read");
        return NULL;
    }
    json_error_t problem;
    cleanup_json json_t *record = json_loadb(buf_string(&text), text.len, 0, &problem);
    int64_t format = json_number(record, "format");
    if (!record)
        error_format(err, EINVAL, "it is damaged at byte %d", problem.position);
    else if (format < 1)
        error_format(err, EINVAL, "it is damaged: it has no format version");
    else if (format > STATE_FORMAT)
        error_format(err, ENOTSUP, "it has format %" PRId64 ", so it needs a newer sbxfs", format);
    else
        return steal(&record);
    return NULL;
}

void record_write(const char *path, json_t *record)
{
    json_object_set_new(record, "format", json_integer(STATE_FORMAT));
    buf_add_json(step_replace(path), record, false);
    json_decref(record);
}

void record_set_aside(const char *path, struct error *why)
{
    cleanup_free char *aside = xasprintf("damaged/%" PRId64 "/%s", realtime_ns(), path);
    cleanup_free char *parent = xstrndup(aside, (size_t)(strrchr(aside, '/') - aside));
    step_forget();
    bool moved = make_dirs(state_dir(), parent, 0700) == 0 &&
                 renameat(state_dir(), path, state_dir(), aside) == 0;
    error_format(why, why->code, "the record %s/%s was %s%s: %s", state_path(), path,
                 moved ? "set aside as " : "passed over", moved ? aside : "", why->text);
}

const char *json_text(const json_t *object, const char *key, const char *otherwise)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : otherwise;
}

int64_t json_number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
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
