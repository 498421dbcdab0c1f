/*
 * A stream over plain HTTP, for an API with no sockets. Output is one long reply, and input is a
 * POST for each piece. The pieces have no offsets, so only one is in flight, and the stream ends if
 * one fails.
 */
#pragma once

#include "providers/net/http.h"

/* A driver embeds it in a struct of its own. */
struct post_stream {
    struct stream stream;
    /* Starts the call for one piece of input, with `self` as its owner. */
    struct http_call *(*post)(struct post_stream *self, struct span bytes, http_done_fn *done);
    /* Takes what it can from the front of `received`, and adds the output in that to `output`. */
    int (*decode)(struct post_stream *self, struct buf *received, struct buf *output,
                  struct error *err);
    void (*release)(struct post_stream *self);

    /* `decode` sets these: input waits for the first, and the second says why the reply will end.
     */
    bool takes_input;
    struct error end;

    /* The rest is private. */
    struct http_call *output, *input;
    struct buf received, unsent;
    struct soon send;
};

/* The on_bytes and the `done` of the call for the output, whose owner is the post_stream. */
void post_stream_on_bytes(void *owner, struct span bytes);
http_done_fn post_stream_on_done;
/* Takes that call. */
struct stream *post_stream_open(struct post_stream *self, struct http_call *output);
