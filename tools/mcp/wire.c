#include "tools/mcp/wire.h"

#include "common/text.h"

#include <poll.h>
#include <pthread.h>

enum {
    MESSAGE_LIMIT = 64 * MIB,
    CHUNK = 64 * KIB,
};

/* Our standard streams may be shared with a program that has made them non-blocking. */
static bool is_worth_retrying(int fd, short event)
{
    return errno == EINTR ||
           (errno == EAGAIN && poll(&(struct pollfd){ .fd = fd, .events = event }, 1, -1) > 0);
}

/* A client that no longer reads has gone, and the end of its input then ends the server. */
static void send_message(json_t *message)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    cleanup_buf struct buf line = { 0 };
    buf_add_json(&line, message, false);
    json_decref(message);
    pthread_mutex_lock(&lock);
    while (line.len) {
        ssize_t wrote = write(STDOUT_FILENO, line.data, line.len);
        if (wrote < 0 && !is_worth_retrying(STDOUT_FILENO, POLLOUT))
            break;
        buf_drop(&line, (size_t)MAX(wrote, 0));
    }
    pthread_mutex_unlock(&lock);
}

json_t *request_version(const json_t *request)
{
    return json_object_get(dig(request, "params._meta"), "io.modelcontextprotocol/protocolVersion");
}

json_t *server_identity(void)
{
    return json_pack("{s:s, s:s}", "name", "sbxfs", "version", SBXFS_VERSION);
}

void wire_answer(const json_t *request, json_t *result)
{
    if (request_version(request))
        json_object_update_new(result,
                               json_pack("{s:s, s:{s:o}}", "resultType", "complete", "_meta",
                                         "io.modelcontextprotocol/serverInfo", server_identity()));
    send_message(
        json_pack("{s:s, s:O, s:o}", "jsonrpc", "2.0", "id", dig(request, "id"), "result", result));
}

void wire_refuse(const json_t *request, enum rpc_code code, json_t *data, const char *format, ...)
{
    struct error why;
    va_list args;
    va_start(args, format);
    error_vformat(&why, EINVAL, format, args);
    va_end(args);
    json_t *id = dig(request, "id");
    send_message(json_pack("{s:s, s:O*, s:{s:i, s:o, s:o*}}", "jsonrpc", "2.0", "id",
                           json_is_string(id) || json_is_integer(id) ? id : NULL, "error", "code",
                           code, "message", json_from_text(span_of(why.text)), "data", data));
}

void wire_notify(const char *method, json_t *params)
{
    send_message(
        json_pack("{s:s, s:s, s:o}", "jsonrpc", "2.0", "method", method, "params", params));
}

/*
 * A client waits for an answer with its request's id. So a line whose only fault is in its text,
 * such as half of a surrogate pair, is read again without those characters to find that id.
 */
static void refuse_line(struct span line, const char *why)
{
    cleanup_buf struct buf plain = { 0 };
    for (const char *at = line.data; at < line.data + line.len; at++) {
        bool starts_surrogate =
            at - line.data >= 2 && (*at == 'd' || *at == 'D') && memcmp(at - 2, "\\u", 2) == 0;
        buf_add(&plain, starts_surrogate || (unsigned char)*at >= 0x80 ? "1" : at, 1);
    }
    cleanup_json json_t *request =
        json_loadb(plain.data, plain.len, JSON_ALLOW_NUL, &(json_error_t){ 0 });
    wire_refuse(request, RPC_PARSE_ERROR, NULL, "the message is not JSON in UTF-8: %s", why);
}

/* The length of the first line with its newline, or 0 at the end. One that is too long is cut. */
static size_t read_line(struct buf *unread, bool *is_too_long)
{
    for (size_t searched = 0;;) {
        struct span fresh = span_after(buf_span(unread), searched);
        const char *newline = memchr(fresh.data, '\n', fresh.len);
        if (newline)
            return (size_t)(newline - unread->data) + 1;
        if (unread->len > MESSAGE_LIMIT) {
            *is_too_long = true;
            buf_clear(unread);
        }
        searched = unread->len;
        ssize_t got = read(STDIN_FILENO, buf_room(unread, CHUNK), CHUNK);
        if (got == 0 || (got < 0 && !is_worth_retrying(STDIN_FILENO, POLLIN)))
            return unread->len;
        unread->len += (size_t)MAX(got, 0);
    }
}

json_t *wire_receive(struct buf *unread)
{
    json_t *message = NULL;
    while (!message) {
        bool is_too_long = false;
        size_t len = read_line(unread, &is_too_long);
        if (len == 0)
            break;
        struct span line = text_trim((struct span){ unread->data, len });
        json_error_t why;
        if (is_too_long)
            wire_refuse(NULL, RPC_INVALID_REQUEST, NULL, "a message is at most %zu MiB",
                        MESSAGE_LIMIT / MIB);
        else if (line.len && !(message = json_loadb(line.data, line.len, JSON_ALLOW_NUL, &why)))
            refuse_line(line, why.text);
        buf_drop(unread, len);
    }
    return message;
}
