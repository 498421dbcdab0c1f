/* Messages, and each structure in them: what decodes encodes to the same bytes, however it is cut.
 */
#include "common/files/protocol.h"
#include "common/protocol.h"
#include "tests/fuzz/fuzz.h"

enum {
    LIMIT = 1000
};

static void copy_spec(struct reader *in, struct buf *out)
{
    struct run_spec spec;
    get_run_spec(in, &spec);
    put_run_spec(out, &spec);

    cleanup_buf struct buf list = { 0 };
    struct span rest = spec.env;
    for (const char *text; (text = list_next(&rest));)
        list_add(&list, text);
    buf_add_span(&list, rest);
    check_same(buf_span(&list), spec.env);
}

static void copy_end(struct reader *in, struct buf *out)
{
    struct run_end end;
    struct stream_totals totals;
    get_run_end(in, &end);
    get_stream_totals(in, &totals);
    put_run_end(out, &end);
    put_stream_totals(out, &totals);
}

static void copy_name(struct reader *in, struct buf *out)
{
    const char *name = get_name(in);
    put_string(out, name);
    check(in->bad || (*name && !strchr(name, '/') && !streq(name, ".") && !streq(name, "..")));
}

/* Attributes may have fields that are newer than the reader, so only a second copy is exact. */
static void copy_attr(struct reader *in, struct buf *out)
{
    struct span start = in->rest;
    struct attr attr;
    get_attr(in, &attr);
    if (in->bad)
        return;
    check(!attr.mode || (attr.size <= INT64_MAX && attr.mtime.tv_nsec < 1000000000));
    cleanup_buf struct buf first = { 0 }, second = { 0 };
    put_attr(&first, &attr);
    struct reader again = { buf_span(&first) };
    get_attr(&again, &attr);
    put_attr(&second, &attr);
    check(!again.bad && again.rest.len == 0);
    check_same(buf_span(&first), buf_span(&second));
    buf_add(out, start.data, start.len - in->rest.len);
}

static void copy_error(struct reader *in, struct buf *out)
{
    struct error err;
    struct reader own = *in;
    if (!get_error(&own, &err))
        return;
    check_error(&err);
    check(err.code <= EHWPOISON && err.code != ENOSYS);
}

static void (*const copiers[])(struct reader *in, struct buf *out) = {
    copy_spec, copy_end, copy_name, copy_attr, copy_error,
};

static void read_messages(struct pieces *pieces, struct buf *outcome)
{
    cleanup_buf struct buf partial = { 0 };
    struct message message;
    int found = 0;
    for (struct span piece; found >= 0 && next_piece(pieces, &piece);) {
        while ((found = message_collect(&partial, &piece, LIMIT, &message)) > 0) {
            struct span body = message.body.rest;
            put_u8(outcome, message.type);
            put_bytes(outcome, body);
            cleanup_buf struct buf copy = { 0 };
            copiers[message.type % ARRAY_LEN(copiers)](&message.body, &copy);
            body.len -= message.body.rest.len;
            if (!message.body.bad)
                check_same(buf_span(&copy), body);
        }
        check(partial.len <= MESSAGE_HEADER + LIMIT);
    }
    put_u8(outcome, found < 0);
}

void fuzz(struct span input)
{
    check_any_cut(input, read_messages);
}

void sow(void)
{
    struct buf out = { 0 };
    size_t mark = message_begin(&out, 0);
    put_run_spec(&out, &(struct run_spec){ "1", 7, RUN_ARGV, { "ls\0-l", 6 }, { "A=b", 4 }, "/" });
    message_end(&out, mark);
    mark = message_begin(&out, 1);
    put_run_end(&out, &(struct run_end){ 1, OUTCOME_KILLED, 137, 9, "killed" });
    put_stream_totals(&out, &(struct stream_totals){ { 3, 0 }, { 5, 6 } });
    message_end(&out, mark);
    seed_buf(&out);

    mark = message_begin(&out, 3);
    put_attr(&out, &(struct attr){ .id = 2, .mode = S_IFLNK | 0777, .size = 1, .link = "a" });
    message_end(&out, mark);
    seed_buf(&out);

    SEED("\7\0\0\0\2\3\0\0\0.a\0");
    SEED("\14\0\0\0\4\2\0\0\0\4\0\0\0no\n\0");
}
