#include "tools/mcp/page.h"

#include "common/base64.h"
#include "common/utf8.h"

#include <inttypes.h>
#include <sys/stat.h>

enum {
    HEAD_BYTES = PAGE_BYTES / 3,
    BASE64_BYTES = PAGE_BYTES / 4 * 3,
    CONTINUATION_MAX = 3, /* bytes of a character after its first */
};

static int read_at(int fd, int64_t offset, size_t len, struct buf *out)
{
    while (out->len < len) {
        size_t wanted = len - out->len;
        ssize_t got = pread(fd, buf_room(out, wanted), wanted, offset + (int64_t)out->len);
        if (got <= 0)
            return (int)got;
        out->len += (size_t)got;
    }
    return 0;
}

static bool is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* At most `limit` of `bytes`, which are longer: whole lines if they are short, else characters. */
static size_t cut_before(const char *bytes, size_t limit)
{
    const char *newline = memrchr(bytes + limit / 2, '\n', limit - limit / 2);
    if (newline)
        return (size_t)(newline - bytes) + 1;
    size_t len = limit;
    while (limit - len < CONTINUATION_MAX && is_continuation(bytes[len]))
        len--;
    return len;
}

/* The same at the start of a piece: how many bytes to leave out. */
static size_t cut_after(struct span bytes)
{
    const char *newline = memchr(bytes.data, '\n', bytes.len / 2);
    if (newline)
        return (size_t)(newline - bytes.data) + 1;
    size_t skip = 0;
    while (skip < MIN(bytes.len, CONTINUATION_MAX) && is_continuation(bytes.data[skip]))
        skip++;
    return skip;
}

static bool is_shown_exactly(struct span bytes)
{
    for (size_t len; bytes.len; bytes = span_after(bytes, len))
        if (!(len = (unsigned char)*bytes.data >= 0x80 ? utf8_printable(bytes) : *bytes.data != 0))
            return false;
    return true;
}

static void add_text(struct tool_call *call, struct span bytes)
{
    buf_add_span(&call->text, bytes);
    if (!is_shown_exactly(bytes))
        call_remark(call, "bytes that are not UTF-8 text are shown as U+FFFD");
}

int64_t add_page(struct tool_call *call, int fd, bool as_base64)
{
    int64_t offset = dig_number(call->arguments, "offset", 0);
    size_t limit = as_base64 ? BASE64_BYTES : PAGE_BYTES;
    cleanup_buf struct buf page = { 0 };
    if (read_at(fd, offset, limit + 1, &page) < 0)
        return -1;
    bool has_more = page.len > limit;
    if (has_more)
        page.len = as_base64 ? limit : cut_before(page.data, limit);
    if (as_base64)
        base64_encode(&call->text, buf_span(&page));
    else
        add_text(call, buf_span(&page));
    int64_t end = offset + (int64_t)page.len;
    if (has_more)
        call_remark(call, "there is more: call %s again with offset=%" PRId64, call->tool->name,
                    end);
    else if (offset && !page.len)
        call_remark(call, "there is nothing from offset %" PRId64 " on", offset);
    return end;
}

int add_both_ends(struct tool_call *call, int fd, const char *run)
{
    cleanup_buf struct buf head = { 0 };
    cleanup_buf struct buf tail = { 0 };
    if (read_at(fd, 0, PAGE_BYTES + 1, &head) < 0)
        return -1;
    if (head.len <= PAGE_BYTES) {
        add_text(call, buf_span(&head));
        return 0;
    }
    struct stat file;
    const size_t tail_bytes = PAGE_BYTES - HEAD_BYTES;
    if (fstat(fd, &file) < 0 ||
        read_at(fd, file.st_size - (off_t)tail_bytes, tail_bytes, &tail) < 0)
        return -1;
    head.len = cut_before(head.data, HEAD_BYTES);
    buf_drop(&tail, cut_after(buf_span(&tail)));
    add_text(call, buf_span(&head));
    call_remark(call, "%" PRIu64 " bytes are left out: call read_output with run=%s and offset=%zu",
                (uint64_t)file.st_size - head.len - tail.len, run, head.len);
    buf_putc(&call->text, '\n');
    add_text(call, buf_span(&tail));
    return 0;
}
