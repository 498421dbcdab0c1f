#include "providers/gateway/program/hello.h"

enum {
    HELLO_MAX = 64 * KIB,
    RECORDS_MAX = 64,
    RECORD_HANDSHAKE = 22,
    MESSAGE_CLIENT_HELLO = 1,
    EXTENSION_SERVER_NAME = 0,
    EXTENSION_ALPN = 16,
    VERSION_SIZE = 2,
    RANDOM_SIZE = 32,
};

static struct span take(struct reader *in, size_t len)
{
    in->bad |= len > in->rest.len;
    struct span taken = { in->rest.data, in->bad ? 0 : len };
    in->rest = span_after(in->rest, in->bad ? in->rest.len : len);
    return taken;
}

static size_t take_number(struct reader *in, size_t width)
{
    struct span bytes = take(in, width);
    size_t number = 0;
    for (size_t i = 0; i < bytes.len; i++)
        number = number << 8 | (unsigned char)bytes.data[i];
    return number;
}

/* Bytes that follow their count, which has `width` bytes. */
static struct reader take_vector(struct reader *in, size_t width)
{
    struct span bytes = take(in, take_number(in, width));
    return (struct reader){ bytes, in->bad };
}

/* A second name is refused, since the server might choose the one that was not checked. */
static bool read_name(struct reader extension, struct client_hello *hello)
{
    struct reader list = take_vector(&extension, 2);
    size_t type = take_number(&list, 1);
    struct span name = take_vector(&list, 2).rest;
    if (list.bad || list.rest.len || extension.rest.len || type != 0 || *hello->name || !name.len ||
        name.len > HOST_NAME_LIMIT || memchr(name.data, '\0', name.len))
        return false;
    memcpy(hello->name, name.data, name.len);
    return true;
}

static bool read_protocols(struct reader extension, struct client_hello *hello)
{
    struct reader list = take_vector(&extension, 2);
    while (list.rest.len) {
        struct span name = take_vector(&list, 1).rest;
        hello->offers_http1 |= name.len == 8 && memcmp(name.data, "http/1.1", 8) == 0;
        hello->offers_http2 |= name.len == 2 && memcmp(name.data, "h2", 2) == 0;
    }
    return !list.bad;
}

static bool read_body(struct reader body, struct client_hello *hello)
{
    take(&body, VERSION_SIZE + RANDOM_SIZE);
    take_vector(&body, 1); /* the session */
    take_vector(&body, 2); /* ciphers */
    take_vector(&body, 1); /* methods of compression */
    if (!body.rest.len)
        return !body.bad;
    struct reader extensions = take_vector(&body, 2);
    while (extensions.rest.len) {
        size_t type = take_number(&extensions, 2);
        struct reader extension = take_vector(&extensions, 2);
        if ((type == EXTENSION_SERVER_NAME && !read_name(extension, hello)) ||
            (type == EXTENSION_ALPN && !read_protocols(extension, hello)))
            return false;
    }
    return !extensions.bad && !body.rest.len;
}

int hello_parse(struct span bytes, struct client_hello *hello)
{
    struct reader records = { bytes };
    cleanup_buf struct buf joined = { 0 };
    *hello = (struct client_hello){ 0 };
    for (int count = 0; count < RECORDS_MAX && joined.len <= HELLO_MAX; count++) {
        size_t type = take_number(&records, 1);
        if (!records.bad && type != RECORD_HANDSHAKE)
            return -1;
        take(&records, VERSION_SIZE);
        buf_add_span(&joined, take_vector(&records, 2).rest);
        if (records.bad)
            return 0;
        struct reader message = { buf_span(&joined) };
        type = take_number(&message, 1);
        struct reader body = take_vector(&message, 3);
        if (!message.bad)
            return type == MESSAGE_CLIENT_HELLO && read_body(body, hello) ? 1 : -1;
    }
    return -1;
}
