#include "providers/kit/yaml.h"

#include "common/file.h"

#include <strings.h>
#include <yaml.h>

enum {
    DEPTH_MAX = 64,
    FILE_MAX = 16 * MIB
};

struct yaml_reader {
    yaml_parser_t parser;
    yaml_event_t event;
    json_t *anchors; /* an alias shares its anchor's value, so it cannot multiply the memory */
    struct error *err;
};

static json_t *refuse(struct yaml_reader *reading, const char *why)
{
    error_format(reading->err, EINVAL, "line %zu: %s", reading->event.start_mark.line + 1, why);
    return NULL;
}

static bool advance(struct yaml_reader *reading)
{
    yaml_event_delete(&reading->event);
    if (yaml_parser_parse(&reading->parser, &reading->event))
        return true;
    reading->event.start_mark = reading->parser.problem_mark;
    refuse(reading, reading->parser.problem ? reading->parser.problem : "it is not YAML");
    return false;
}

static json_t *read_scalar(struct yaml_reader *reading)
{
    const char *text = (const char *)reading->event.data.scalar.value;
    if (strlen(text) != reading->event.data.scalar.length)
        return refuse(reading, "a value holds a NUL");
    if (reading->event.data.scalar.plain_implicit) {
        if (!*text || streq(text, "~") || strcasecmp(text, "null") == 0)
            return json_null();
        if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
            return json_boolean(strcasecmp(text, "true") == 0);
    }
    return json_string_nocheck(text);
}

static json_t *read_value(struct yaml_reader *reading, int depth);

static json_t *read_sequence(struct yaml_reader *reading, int depth)
{
    json_auto_t *array = json_array();
    while (advance(reading)) {
        if (reading->event.type == YAML_SEQUENCE_END_EVENT)
            return steal(&array);
        if (json_array_append_new(array, read_value(reading, depth + 1)) < 0)
            break;
    }
    return NULL;
}

static void merge(json_t *object, json_t *defaults)
{
    json_object_update_missing(object, defaults);
    for (size_t i = 0; i < json_array_size(defaults); i++)
        json_object_update_missing(object, json_array_get(defaults, i));
}

static json_t *read_mapping(struct yaml_reader *reading, int depth)
{
    json_auto_t *object = json_object();
    while (advance(reading)) {
        if (reading->event.type == YAML_MAPPING_END_EVENT)
            return steal(&object);
        if (reading->event.type != YAML_SCALAR_EVENT)
            return refuse(reading, "a key is not plain text");
        cleanup_free char *key = xstrdup((const char *)reading->event.data.scalar.value);
        json_auto_t *value = advance(reading) ? read_value(reading, depth + 1) : NULL;
        if (!value)
            break;
        if (streq(key, "<<"))
            merge(object, value);
        else
            json_object_set_nocheck(object, key, value);
    }
    return NULL;
}

/* The value that begins with the current event. */
static json_t *read_value(struct yaml_reader *reading, int depth)
{
    const yaml_event_t *event = &reading->event;
    /* Every kind of node has its anchor first. */
    const char *name = (const char *)event->data.alias.anchor;
    if (depth > DEPTH_MAX)
        return refuse(reading, "it is nested too deeply");
    if (event->type == YAML_ALIAS_EVENT) {
        json_t *value = json_object_get(reading->anchors, name);
        return value ? json_incref(value) : refuse(reading, "an alias has no anchor");
    }
    cleanup_free char *anchor = name ? xstrdup(name) : NULL;
    json_t *value = event->type == YAML_SEQUENCE_START_EVENT  ? read_sequence(reading, depth)
                    : event->type == YAML_MAPPING_START_EVENT ? read_mapping(reading, depth)
                                                              : read_scalar(reading);
    if (anchor && value)
        json_object_set_nocheck(reading->anchors, anchor, value);
    return value;
}

static json_t *read_document(struct yaml_reader *reading)
{
    do {
        if (!advance(reading))
            return NULL;
    } while (reading->event.type == YAML_STREAM_START_EVENT ||
             reading->event.type == YAML_DOCUMENT_START_EVENT);
    return reading->event.type == YAML_STREAM_END_EVENT ? json_null() : read_value(reading, 0);
}

json_t *yaml_to_json(struct span text, struct error *err)
{
    struct yaml_reader reading = { .anchors = json_object(), .err = err };
    if (!yaml_parser_initialize(&reading.parser))
        abort(); /* out of memory */
    yaml_parser_set_input_string(&reading.parser, (const unsigned char *)text.data, text.len);
    json_t *document = read_document(&reading);
    yaml_event_delete(&reading.event);
    yaml_parser_delete(&reading.parser);
    json_decref(reading.anchors);
    return document;
}

json_t *yaml_read_file(const char *path, struct error *err)
{
    cleanup_buf struct buf text = { 0 };
    if (read_file(AT_FDCWD, path, FILE_MAX, &text) < 0) {
        error_format_errno(err, "cannot read %s", path);
        return NULL;
    }
    json_t *document = yaml_to_json(buf_span(&text), err);
    if (!document)
        error_format_prefix(err, "%s", path);
    return document;
}
