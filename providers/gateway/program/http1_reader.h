/*
 * Takes HTTP/1 messages apart with http-parser, in one direction. Whoever passes them on writes
 * each head afresh, and gets each body in a framing of ours, so that the other side cannot read the
 * bytes as different messages from those that were checked.
 */
#pragma once

#include "common/buf.h"
#include "common/error.h"

#include <http_parser.h>

enum http1_event {
    HTTP1_BROKEN = -1,
    HTTP1_HUNGRY,
    HTTP1_HEAD, /* `target` and `fields` are whole, until the next call */
    HTTP1_END,
};

struct http1_reader {
    http_parser parser;
    struct buf target; /* or a response's reason */
    struct buf fields; /* a list of names and values in turn */
    struct buf body;   /* what is ready to be passed on; the owner empties it */
    bool has_no_body;  /* set by the owner, for the response to a HEAD */

    bool is_in_value, is_in_name;
    enum http1_event event;
};

void http1_reader_init(struct http1_reader *reader, enum http_parser_type type);
void http1_reader_free(struct http1_reader *reader);
/* Takes bytes from `input`, up to the next event. */
enum http1_event http1_read(struct http1_reader *reader, struct buf *input, struct error *err);
bool http1_is_chunked(const struct http1_reader *reader);
/* The first value of that field, or NULL; `*count` becomes how many it has. */
const char *http1_field(const struct http1_reader *reader, const char *name, size_t *count);

#define for_each_field(name, value, reader)                                                        \
    for (struct span fields_ = buf_span(&(reader)->fields);                                        \
         ((name) = list_next(&fields_)) && ((value) = list_next(&fields_));)
