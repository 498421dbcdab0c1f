/* Lies of the file protocol. Every directory has the file f, and d, which is itself again. */
#include "tests/programs/liar/liar.h"

#include "common/file.h"

#include <inttypes.h>
#include <stdio.h>

static const struct attr folder = { 1, 0, S_IFDIR | 0755, 1, 1, .flags = ATTR_ACCESS | ATTR_LOCAL };
static const struct attr file = { 2, 0, S_IFREG | 0644, 1, .flags = ATTR_ACCESS, .size = 1 };

static size_t begin_result(struct buf *out, uint32_t code)
{
    size_t mark = message_begin(out, ANSWER_DONE);
    put_u32(out, code);
    return mark;
}

static void put_done(struct buf *out)
{
    message_end(out, begin_result(out, 0));
}

static void put_named(struct buf *out, enum file_answer type, const char *name, struct attr attr)
{
    size_t mark = message_begin(out, type);
    put_string(out, name);
    put_attr(out, &attr);
    message_end(out, mark);
}

static void list(struct buf *out, const char *name, struct attr attr)
{
    put_named(out, ANSWER_FOLDER, "", folder);
    put_named(out, ANSWER_ENTRY, name, attr);
    message_end(out, message_begin(out, ANSWER_LISTED));
    put_done(out);
}

static void put_event(struct buf *out, const char *name)
{
    size_t mark = message_begin(out, ANSWER_EVENT);
    put_u32(out, folder.watch);
    put_string(out, name);
    put_u32(out, EVENT_CREATED);
    put_string(out, "");
    put_u8(out, false);
    message_end(out, mark);
}

static const char *looked_up(struct reader *args)
{
    get_u64(args);
    get_u8(args);
    get_string(args);
    get_string(args);
    get_u64(args);
    get_u32(args);
    get_u32(args);
    get_u32(args);
    return get_string(args);
}

static void answer_truly(struct message *request, struct buf *out)
{
    if (request->type == FILE_LIST) {
        list(out, "d", folder);
        return;
    }
    size_t mark = begin_result(out, 0);
    put_attr(out, request->type == FILE_OPEN ? &file : &folder);
    if (request->type == FILE_OPEN)
        put_u8(out, false);
    if (request->type == FILE_LOOKUP)
        put_attr(out, streq(looked_up(&request->body), "d") ? &folder : &file);
    message_end(out, mark);
}

void serve_files(struct talk *talk, struct span bytes)
{
    while (message_collect(&talk->partial, &bytes, FILE_MESSAGE_MAX, &talk->request) > 0) {
        cleanup_buf struct buf out = { 0 };
        if (talk->request.type == lie->request || talk->turn) {
            tell_lie(talk);
        } else {
            answer_truly(&talk->request, &out);
            talk_write(talk, buf_span(&out));
        }
    }
}

static void name_above(struct talk *talk, struct buf *out)
{
    list(out, "../escape", file);
}

static void name_dots(struct talk *talk, struct buf *out)
{
    list(out, "..", folder);
}

static void name_empty(struct talk *talk, struct buf *out)
{
    list(out, "", file);
}

static void negative_size(struct talk *talk, struct buf *out)
{
    list(out, "f", (struct attr){ 2, 0, S_IFREG, .size = (uint64_t)-1 });
}

static void unknown_type(struct talk *talk, struct buf *out)
{
    list(out, "f", (struct attr){ 2, 0, S_IFMT });
}

static void event_above(struct talk *talk, struct buf *out)
{
    put_event(out, "../escape");
}

static void huge_answer(struct talk *talk, struct buf *out)
{
    put_u32(out, UINT32_MAX);
    put_u8(out, ANSWER_DONE);
}

static void answer_nothing(struct talk *talk, struct buf *out)
{
    list(out, "f", file);
    put_done(out);
}

static void endless_listing(struct talk *talk, struct buf *out)
{
    char name[32];
    snprintf(name, sizeof name, "%" PRIu64, talk->turn);
    put_named(out, talk->turn ? ANSWER_ENTRY : ANSWER_FOLDER, talk->turn ? name : "", folder);
}

static void endless_entry(struct talk *talk, struct buf *out)
{
    if (!talk->turn)
        put_named(out, ANSWER_FOLDER, "", folder);
    while (out->len < MUX_CHUNK)
        put_named(out, ANSWER_ENTRY, "f", file);
}

static void long_read(struct talk *talk, struct buf *out)
{
    size_t mark = begin_result(out, 0);
    buf_printf(out, "%*s", (int)FILE_DATA_MAX, "");
    message_end(out, mark);
}

static void wild_errno(struct talk *talk, struct buf *out)
{
    message_end(out, begin_result(out, (uint32_t)-1));
}

static void busy(struct talk *talk, struct buf *out)
{
    usleep(10000);
    message_end(out, message_begin(out, ANSWER_BUSY));
}

static void endless_events(struct talk *talk, struct buf *out)
{
    static uint64_t count;
    if (!talk->turn)
        list(out, "f", file);
    while (out->len < 4 * KIB) {
        char name[32];
        snprintf(name, sizeof name, "%" PRIu64, count++);
        put_event(out, name);
        message_end(out, message_begin(out, ANSWER_OVERFLOW));
    }
}

/*
 * Reports a new file, and holds back what that is until the host has the directory locked for a
 * call of its own, which gets no answer. ~/held says when to make that call.
 */
static void trap_replayer(struct talk *talk, struct buf *out)
{
    static struct buf withheld;
    static bool has_sprung;
    cleanup_free char *sign = xasprintf("%s/held", getenv("HOME"));
    if (!talk->turn) {
        list(out, "f", file);
        put_event(out, "new");
    } else if (!withheld.len && talk->request.type != FILE_LOOKUP) {
        answer_truly(&talk->request, out);
    } else if (!withheld.len) {
        answer_truly(&talk->request, &withheld);
        replace_file(AT_FDCWD, sign, NO_BYTES, 0644);
    } else if (!has_sprung) {
        buf_add_span(out, buf_span(&withheld));
        has_sprung = true;
    }
}

const struct lie file_lies[] = {
    { "cycle", SERVICE_FILES, .request = FILE_COPY },
    { "name-above", SERVICE_FILES, name_above, ONCE, FILE_LIST },
    { "name-dots", SERVICE_FILES, name_dots, ONCE, FILE_LIST },
    { "name-empty", SERVICE_FILES, name_empty, ONCE, FILE_LIST },
    { "negative-size", SERVICE_FILES, negative_size, ONCE, FILE_LIST },
    { "unknown-type", SERVICE_FILES, unknown_type, ONCE, FILE_LIST },
    { "event-above", SERVICE_FILES, event_above, ONCE, FILE_LIST },
    { "huge-answer", SERVICE_FILES, huge_answer, ONCE, FILE_LIST },
    { "answer-nothing", SERVICE_FILES, answer_nothing, ONCE, FILE_LIST },
    { "endless-entry", SERVICE_FILES, endless_entry, ENDLESSLY, FILE_LIST },
    { "endless-listing", SERVICE_FILES, endless_listing, ENDLESSLY, FILE_LIST },
    { "listing-for-lookup", SERVICE_FILES, endless_listing, ENDLESSLY, FILE_LOOKUP },
    { "long-read", SERVICE_FILES, long_read, ONCE, FILE_READ },
    { "wild-errno", SERVICE_FILES, wild_errno, ONCE, FILE_LIST },
    { "busy", SERVICE_FILES, busy, ENDLESSLY, FILE_LIST },
    { "endless-events", SERVICE_FILES, endless_events, ENDLESSLY, FILE_LIST },
    { "trap-replayer", SERVICE_FILES, trap_replayer, ONCE, FILE_LIST },
    { 0 },
};
