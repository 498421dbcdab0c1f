/* A process of envd's as a stream. Its frames are a flag byte, a length, and an event in JSON. */
#include "providers/drivers/e2b/e2b.h"

#include "common/base64.h"
#include "providers/net/post_stream.h"

#include <arpa/inet.h>

enum {
    FRAME_HEAD = 5,
    FRAME_MAX = 4 * MIB,
    SILENCE_MS = 150000, /* three of the keepalives that are asked for */
};

struct envd_process {
    struct post_stream stream;
    struct endpoint *endpoint;
    struct envd envd;
    json_int_t pid;
};

void envd_free(struct envd *envd)
{
    free(envd->url);
    free(envd->sandbox_id);
    free(envd->token);
    free(envd->authorization);
}

struct http_call *envd_call(struct endpoint *endpoint, const struct envd *envd,
                            struct http_request request, const char *method, http_done_fn *done,
                            void *owner)
{
    request.base = envd->url;
    request.headers =
        PAIRS("Content-Type", request.json ? "application/json" : "application/connect+json",
              "Connect-Protocol-Version", "1", "Keepalive-Ping-Interval", "50", "E2b-Sandbox-Id",
              envd->sandbox_id, "E2b-Sandbox-Port", "49983", "X-Access-Token", envd->token,
              "Authorization", envd->authorization);
    request.secrets = (const char *const[]){ envd->token, NULL };
    request.is_anonymous = true;
    return http_start(endpoint, &request, done, owner, "POST /process.Process/%s", method);
}

static struct http_call *post(struct post_stream *stream, struct span bytes, http_done_fn *done)
{
    struct envd_process *self = container_of(stream, struct envd_process, stream);
    cleanup_buf struct buf encoded = { 0 };
    base64_encode(&encoded, bytes);
    struct http_request request = {
        .json = json_pack("{s:{s:I}, s:{s:s}}", "process", "pid", self->pid, "input", "stdin",
                          buf_string(&encoded)),
        .keeps_connection = true,
    };
    return envd_call(self->endpoint, &self->envd, request, "SendInput", done, stream);
}

/* The last frame may hold an error, also in a reply whose status is 200. */
static bool read_frame(struct envd_process *self, struct span text, struct buf *output)
{
    json_auto_t *frame = json_loadb(text.data, text.len, 0, NULL);
    self->pid = dig_number(frame, "event.start.pid", self->pid);
    self->stream.takes_input = self->pid != 0;
    if (dig(frame, "event.end"))
        error_format(&self->stream.end, EHOSTUNREACH, "the shell ended with %d",
                     (int)dig_number(frame, "event.end.exitCode", 0));
    else if (dig(frame, "error"))
        error_format(&self->stream.end, self->pid ? EHOSTUNREACH : EREMOTEIO,
                     "E2B's agent says: %s", dig_text(frame, "error.message"));
    return frame && base64_decode(output, span_of(dig_text(frame, "event.data.stdout")));
}

static int decode(struct post_stream *stream, struct buf *received, struct buf *output,
                  struct error *err)
{
    struct envd_process *self = container_of(stream, struct envd_process, stream);
    for (uint32_t len; received->len >= FRAME_HEAD; buf_drop(received, FRAME_HEAD + len)) {
        memcpy(&len, received->data + 1, sizeof len);
        len = ntohl(len);
        if (len <= FRAME_MAX && received->len < FRAME_HEAD + len)
            break;
        if (len > FRAME_MAX ||
            !read_frame(self, (struct span){ received->data + FRAME_HEAD, len }, output))
            return error_set(err, EREMOTEIO, "E2B answered 200, with a frame that is broken");
    }
    return 0;
}

static void release(struct post_stream *stream)
{
    struct envd_process *self = container_of(stream, struct envd_process, stream);
    envd_free(&self->envd);
    free(self);
}

struct stream *envd_shell(struct endpoint *endpoint, struct envd *envd, const char *tag)
{
    struct envd_process *self = NEW(struct envd_process);
    *self = (struct envd_process){ { .post = post, decode, release }, endpoint, *envd };
    *envd = (struct envd){ 0 };

    json_auto_t *start =
        json_pack("{s:{s:s}, s:s, s:b}", "process", "cmd", "/bin/sh", "tag", tag, "stdin", true);
    cleanup_free char *text = json_dumps(start, JSON_COMPACT);
    cleanup_buf struct buf frame = { 0 };
    buf_putc(&frame, 0);
    buf_add(&frame, &(uint32_t){ htonl((uint32_t)strlen(text)) }, sizeof(uint32_t));
    buf_puts(&frame, text);
    struct http_request request = { .body = buf_span(&frame),
                                    .on_bytes = post_stream_on_bytes,
                                    .silence_ms = SILENCE_MS };
    return post_stream_open(&self->stream, envd_call(endpoint, &self->envd, request, "Start",
                                                     post_stream_on_done, &self->stream));
}
