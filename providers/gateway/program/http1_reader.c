#include "providers/gateway/program/http1_reader.h"

#include "providers/gateway/program/connection.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

/* Each callback gives 0 to go on. */

static struct http1_reader *reader_of(http_parser *parser)
{
    return container_of(parser, struct http1_reader, parser);
}

static int add_text(struct buf *to, const char *text, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if (iscntrl((unsigned char)text[i]) && text[i] != '\t')
            return -1;
    buf_add(to, text, len);
    return 0;
}

static int on_begin(http_parser *parser)
{
    struct http1_reader *reader = reader_of(parser);
    buf_clear(&reader->target);
    buf_clear(&reader->fields);
    return 0;
}

static int on_target(http_parser *parser, const char *text, size_t len)
{
    return add_text(&reader_of(parser)->target, text, len);
}

static void end_field(struct http1_reader *reader)
{
    if (reader->is_in_name)
        buf_putc(&reader->fields, '\0');
    if (reader->is_in_name || reader->is_in_value)
        buf_putc(&reader->fields, '\0');
    reader->is_in_name = reader->is_in_value = false;
}

static int on_name(http_parser *parser, const char *text, size_t len)
{
    struct http1_reader *reader = reader_of(parser);
    if (reader->is_in_value)
        end_field(reader);
    reader->is_in_name = true;
    return memchr(text, ' ', len) ? -1 : add_text(&reader->fields, text, len);
}

static int on_value(http_parser *parser, const char *text, size_t len)
{
    struct http1_reader *reader = reader_of(parser);
    if (reader->is_in_name)
        buf_putc(&reader->fields, '\0');
    reader->is_in_name = false;
    reader->is_in_value = true;
    return add_text(&reader->fields, text, len);
}

static void stop_for(struct http1_reader *reader, enum http1_event event)
{
    reader->event = event;
    http_parser_pause(&reader->parser, true);
}

static int on_head(http_parser *parser)
{
    struct http1_reader *reader = reader_of(parser);
    end_field(reader);
    stop_for(reader, HTTP1_HEAD);
    return reader->has_no_body || parser->status_code == HTTP_STATUS_NO_CONTENT ||
           parser->status_code == HTTP_STATUS_NOT_MODIFIED;
}

bool http1_is_chunked(const struct http1_reader *reader)
{
    return reader->parser.flags & F_CHUNKED;
}

static int on_chunk(http_parser *parser)
{
    buf_printf(&reader_of(parser)->body, "%" PRIx64 "\r\n", parser->content_length);
    buf_clear(&reader_of(parser)->fields);
    return 0;
}

static int on_body(http_parser *parser, const char *bytes, size_t len)
{
    buf_add(&reader_of(parser)->body, bytes, len);
    return 0;
}

/* Only the last chunk has fields, which are the trailers. */
static int on_chunk_end(http_parser *parser)
{
    struct http1_reader *reader = reader_of(parser);
    const char *name, *value;
    end_field(reader);
    for_each_field (name, value, reader)
        if (strcasecmp(name, "Host") != 0)
            buf_printf(&reader->body, "%s: %s\r\n", name, value);
    buf_puts(&reader->body, "\r\n");
    return 0;
}

static int on_end(http_parser *parser)
{
    stop_for(reader_of(parser), HTTP1_END);
    return 0;
}

void http1_reader_init(struct http1_reader *reader, enum http_parser_type type)
{
    *reader = (struct http1_reader){ 0 };
    http_parser_set_max_header_size(HEAD_MAX);
    http_parser_init(&reader->parser, type);
}

void http1_reader_free(struct http1_reader *reader)
{
    buf_free(&reader->target);
    buf_free(&reader->fields);
    buf_free(&reader->body);
}

enum http1_event http1_read(struct http1_reader *reader, struct buf *input, struct error *err)
{
    static const http_parser_settings callbacks = {
        .on_message_begin = on_begin,
        .on_url = on_target,
        .on_status = on_target,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_end,
        .on_chunk_header = on_chunk,
        .on_chunk_complete = on_chunk_end,
    };
    reader->event = HTTP1_HUNGRY;
    if (!input->len)
        return HTTP1_HUNGRY;
    buf_drop(input, http_parser_execute(&reader->parser, &callbacks, input->data, input->len));
    enum http_errno code = HTTP_PARSER_ERRNO(&reader->parser);
    if (code == HPE_HEADER_OVERFLOW)
        return error_set(err, EINVAL, "its headers are over %d bytes", HEAD_MAX);
    if (code != HPE_OK && code != HPE_PAUSED)
        return error_set(err, EINVAL, "it is not valid HTTP/1 (%s)", http_errno_name(code));
    http_parser_pause(&reader->parser, false);
    return reader->event;
}

const char *http1_field(const struct http1_reader *reader, const char *name, size_t *count)
{
    const char *each, *value, *first = NULL;
    *count = 0;
    for_each_field (each, value, reader)
        if (strcasecmp(each, name) == 0 && ++*count == 1)
            first = value;
    return first;
}
