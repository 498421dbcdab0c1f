#include "common/pack.h"

#include <endian.h>

void put_u8(struct buf *out, uint8_t value)
{
    buf_add(out, &value, sizeof value);
}

void put_u32(struct buf *out, uint32_t value)
{
    value = htole32(value);
    buf_add(out, &value, sizeof value);
}

void put_u64(struct buf *out, uint64_t value)
{
    value = htole64(value);
    buf_add(out, &value, sizeof value);
}

void put_bytes(struct buf *out, struct span bytes)
{
    put_u32(out, (uint32_t)bytes.len);
    buf_add_span(out, bytes);
}

void put_string(struct buf *out, const char *text)
{
    text = text ? text : "";
    put_bytes(out, (struct span){ text, strlen(text) + 1 });
}

static struct span take(struct reader *in, size_t len)
{
    if (in->bad || len > in->rest.len) {
        in->bad = true;
        return NO_BYTES;
    }
    struct span taken = { in->rest.data, len };
    in->rest = span_after(in->rest, len);
    return taken;
}

static inline uint64_t get_integer(struct reader *in, size_t size)
{
    struct span bytes = take(in, size);
    uint64_t value = 0;
    if (bytes.len)
        memcpy(&value, bytes.data, size);
    return le64toh(value);
}

uint8_t get_u8(struct reader *in)
{
    return (uint8_t)get_integer(in, 1);
}

uint32_t get_u32(struct reader *in)
{
    return (uint32_t)get_integer(in, 4);
}

uint64_t get_u64(struct reader *in)
{
    return get_integer(in, 8);
}

struct span get_bytes(struct reader *in)
{
    return take(in, get_u32(in));
}

const char *get_string(struct reader *in)
{
    struct span bytes = get_bytes(in);
    if (bytes.len > 0 && strnlen(bytes.data, bytes.len) == bytes.len - 1)
        return bytes.data;
    in->bad = true;
    return "";
}

void put_error(struct buf *out, const struct error *err)
{
    put_u32(out, err ? (uint32_t)err->code : 0);
    put_string(out, err && err->code ? err->text : "");
}

bool get_error(struct reader *in, struct error *err)
{
    uint32_t code = get_u32(in);
    const char *text = get_string(in);
    err->code = 0;
    if (in->bad)
        error_format(err, EREMOTEIO, "the answer was cut short");
    else if (code) /* the kernel rejects a wild errno, and takes ENOSYS to mean "never ask again" */
        error_format(err, code <= EHWPOISON && code != ENOSYS ? (int)code : EREMOTEIO, "%s", text);
    return err->code != 0;
}

size_t message_begin(struct buf *out, uint8_t type)
{
    size_t mark = out->len;
    put_u32(out, 0);
    put_u8(out, type);
    return mark;
}

void message_end(struct buf *out, size_t mark)
{
    uint32_t len = htole32((uint32_t)(out->len - mark - MESSAGE_HEADER));
    memcpy(out->data + mark, &len, sizeof len);
}

int message_next(struct span *input, size_t limit, struct message *message)
{
    struct reader in = { .rest = *input };
    size_t len = get_u32(&in);
    if (len > limit)
        return -1;
    message->type = get_u8(&in);
    message->body = (struct reader){ .rest = take(&in, len) };
    if (in.bad)
        return 0;
    *input = in.rest;
    return 1;
}

static void fill_to(struct buf *partial, struct span *input, size_t want)
{
    size_t len = partial->len < want ? MIN(want - partial->len, input->len) : 0;
    buf_add(partial, input->data, len);
    *input = span_after(*input, len);
}

int message_collect(struct buf *partial, struct span *input, size_t limit, struct message *message)
{
    int found = partial->len ? 0 : message_next(input, limit, message);
    if (found != 0)
        return found;

    fill_to(partial, input, MESSAGE_HEADER);
    size_t len = get_u32(&(struct reader){ .rest = buf_span(partial) });
    if (len > limit)
        return -1;
    fill_to(partial, input, MESSAGE_HEADER + len);
    struct span held = buf_span(partial);
    found = message_next(&held, limit, message);
    if (found > 0)
        buf_clear(partial); /* its bytes stay where they are until the next call */
    return found;
}
