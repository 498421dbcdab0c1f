/* The sending end of a transfer: one walk to survey the tree, and one to send it. */
#include "common/hash.h"
#include "common/transfer/contents.h"
#include "common/transfer/map.h"
#include "common/transfer/wire.h"

/* Up to this much is sent unasked, which is quicker than a round trip to learn what is held. */
#define UNASKED_MAX (2 * MIB)
#define DATA_MAX (256 * KIB)

/* A regular file in the survey. The tree may change before it is sent, so it goes by a hash. */
struct offer {
    uint64_t hash, size;
};

struct sender {
    struct wire *wire;
    bool is_survey;
    struct buf offers; /* once the receiver has answered, those that it holds, sorted */
    struct map *first_names;
    struct buf scratch;
};

static int send_item(struct sender *sender, const struct folder *folder, const char *name,
                     const struct stat *st, struct error *err);

static void say(struct wire *wire, uint8_t type)
{
    message_end(&wire->out, message_begin(&wire->out, type));
}

static void say_item(struct wire *wire, const struct folder *folder, struct item item,
                     const char *first_name)
{
    item.name = folder->depth ? item.name : "top";
    item.mode &= TRANSFER_MODE;
    size_t mark = message_begin(&wire->out, first_name ? TRANSFER_LINK : TRANSFER_ITEM);
    put_item(&wire->out, &item);
    if (first_name)
        put_string(&wire->out, first_name);
    message_end(&wire->out, mark);
}

static bool is_worth_asking(const struct wire *wire)
{
    return wire->tally.total_bytes > UNASKED_MAX;
}

static struct offer offer_of(struct sender *sender, const struct folder *folder, struct item item)
{
    buf_clear(&sender->scratch);
    folder_path(folder, item.name, &sender->scratch);
    put_item(&sender->scratch, &item);
    return (struct offer){ XXH3_64bits(sender->scratch.data, sender->scratch.len), item.size };
}

static int compare_offers(const void *left, const void *right)
{
    const struct offer *a = left, *b = right;
    return (a->hash > b->hash) - (a->hash < b->hash);
}

static bool is_held(struct sender *sender, const struct folder *folder, struct item item)
{
    size_t count = sender->offers.len / sizeof(struct offer);
    if (count == 0)
        return false;
    struct offer offer = offer_of(sender, folder, item);
    return bsearch(&offer, sender->offers.data, count, sizeof offer, compare_offers);
}

static int offer_file(struct sender *sender, const struct folder *folder, struct item item,
                      struct error *err)
{
    struct offer offer = offer_of(sender, folder, item);
    if (sender->offers.len / sizeof offer == TRANSFER_FILES_MAX)
        return error_set(err, E2BIG, "the tree has over %d files", TRANSFER_FILES_MAX);
    buf_add(&sender->offers, &offer, sizeof offer);
    sender->wire->tally.total_bytes += item.size;
    say_item(sender->wire, folder, item, NULL);
    return 0;
}

/* Gives the length of the data, as contents_read does. */
static ssize_t say_data(struct buf *out, struct contents *contents)
{
    const size_t header = MESSAGE_HEADER + sizeof(uint64_t);
    ssize_t got = contents_read(contents, buf_room(out, header + DATA_MAX) + header, DATA_MAX);
    if (got > 0) {
        size_t mark = message_begin(out, TRANSFER_DATA);
        put_u64(out, contents->at - (uint64_t)got);
        out->len += (size_t)got;
        message_end(out, mark);
    }
    return got;
}

/* 1, or 0 if the file has vanished, or -1. */
static int send_contents(struct wire *wire, const struct folder *folder, const char *name,
                         struct error *err)
{
    struct stat st;
    cleanup_close int fd = folder_open_file(folder, name, ACCESS_AS_IS, &st);
    if (fd < 0)
        return errno == ENOENT && folder->depth ? 0 : folder_error(folder, name, "read", err);
    say_item(wire, folder, item_of(name, &st), NULL);
    struct contents contents = contents_of(fd, &st);
    uint64_t counted = 0;
    ssize_t got;
    for (; (got = say_data(&wire->out, &contents)) > 0; counted = contents.at) {
        wire_count(wire, contents.at - counted);
        if (wire_pace(wire, err) < 0)
            return -1;
    }
    if (got < 0)
        return folder_error(folder, name, "read", err);
    size_t mark = message_begin(&wire->out, TRANSFER_END);
    put_u64(&wire->out, contents.size);
    message_end(&wire->out, mark);
    wire->tally.files++;
    wire_count(wire, contents.size - counted);
    return 1;
}

static int send_file(struct sender *sender, const struct folder *folder, const char *name,
                     const struct stat *st, struct error *err)
{
    struct item item = item_of(name, st);
    uint64_t key = link_key(st);
    const struct span *first = key ? map_find(sender->first_names, KEY_OF(key)) : NULL;
    if (first) {
        if (!sender->is_survey)
            say_item(sender->wire, folder, item, first->data);
        return 0;
    }
    int sent = sender->is_survey               ? offer_file(sender, folder, item, err) ?: 1
               : is_held(sender, folder, item) ? 1
                                               : send_contents(sender->wire, folder, name, err);
    if (sent > 0 && key) {
        buf_clear(&sender->scratch);
        folder_path(folder, name, &sender->scratch);
        map_add(&sender->first_names, KEY_OF(key), buf_span(&sender->scratch));
    }
    return MIN(sent, 0);
}

static int send_folder(struct sender *sender, const struct folder *parent, const char *name,
                       struct error *err)
{
    cleanup_folder struct folder folder = folder_at(parent, name);
    cleanup_scan struct scan scan = { 0 };
    if (folder_open(&folder, ACCESS_AS_IS, err) < 0)
        return err->code == ENOENT && parent->depth ? 0 : -1;
    say_item(sender->wire, parent, item_of(name, &folder.st), NULL);
    if (scan_first(&scan, &folder, err) < 0)
        return -1;
    while (scan.name)
        if (send_item(sender, &folder, scan.name, &scan.st, err) < 0 || scan_next(&scan, err) < 0)
            return -1;
    say(sender->wire, TRANSFER_END);
    return 0;
}

static int send_other(struct sender *sender, const struct folder *folder, struct item item,
                      struct error *err)
{
    if (item_read_target(&item, folder, &sender->scratch) < 0)
        return errno == ENOENT ? 0 : folder_error(folder, item.name, "read", err);
    if (!type_travels(item.mode) && sender->wire->left_out)
        sender->wire->left_out(folder, item.name);
    say_item(sender->wire, folder, item, NULL);
    return 0;
}

static int send_item(struct sender *sender, const struct folder *folder, const char *name,
                     const struct stat *st, struct error *err)
{
    bool may_be_taken_back = sender->is_survey && !is_worth_asking(sender->wire);
    if (!may_be_taken_back && wire_pace(sender->wire, err) < 0)
        return -1;
    if (S_ISDIR(st->st_mode))
        return send_folder(sender, folder, name, err);
    if (S_ISREG(st->st_mode))
        return send_file(sender, folder, name, st, err);
    return sender->is_survey ? 0 : send_other(sender, folder, item_of(name, st), err);
}

/* Keeps the offers that the receiver holds. */
static int ask(struct sender *sender, struct error *err)
{
    struct wire *wire = sender->wire;
    struct message answer;
    if (wire_flush(wire, err) < 0 || wire_next(wire, &answer, err) < 0)
        return -1;
    struct offer *offers = (void *)sender->offers.data;
    size_t count = sender->offers.len / sizeof *offers, held = 0;
    struct span bits = get_bytes(&answer.body);
    if (answer.type != TRANSFER_HELD || bits.len != howmany(count, NBBY))
        return wire_nonsense(err);
    for (size_t i = 0; i < count; i++) {
        if (isset(bits.data, i)) {
            wire->tally.total_bytes -= offers[i].size;
            offers[held++] = offers[i];
        }
    }
    if (held)
        qsort(offers, held, sizeof *offers, compare_offers);
    sender->offers.len = held * sizeof *offers;
    wire->tally.files = held;
    return 0;
}

static int send_twice(struct sender *sender, const char *top, const struct stat *st,
                      struct error *err)
{
    struct wire *wire = sender->wire;
    const struct folder origin = FOLDER_ORIGIN(wire->helper);
    size_t before_survey = wire->out.len;
    say(wire, TRANSFER_SURVEY);
    if (send_item(sender, &origin, top, st, err) < 0)
        return -1;
    if (!is_worth_asking(wire)) {
        wire->out.len = before_survey;
        buf_clear(&sender->offers);
    } else if (ask(sender, err) < 0) {
        return -1;
    }

    sender->is_survey = false;
    map_free(&sender->first_names);
    size_t mark = message_begin(&wire->out, TRANSFER_CONTENTS);
    put_u64(&wire->out, wire->tally.total_bytes);
    put_u64(&wire->out, wire->tally.files);
    message_end(&wire->out, mark);
    if (S_ISREG(st->st_mode) && is_held(sender, &origin, item_of(top, st)))
        say(wire, TRANSFER_END);
    else if (send_item(sender, &origin, top, st, err) < 0)
        return -1;
    return wire_flush(wire, err);
}

/* A name for `path` that leads through a link at its end. */
static char *name_top(const char *path, const struct stat *st)
{
    struct stat itself;
    if (S_ISDIR(st->st_mode))
        return xasprintf("%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/");
    return lstat(path, &itself) == 0 && S_ISLNK(itself.st_mode) ? realpath(path, NULL)
                                                                : xstrdup(path);
}

int transfer_send(struct wire *wire, const char *path, struct error *err)
{
    struct stat st;
    cleanup_free char *top = NULL;
    if (stat(path, &st) < 0 || !(top = name_top(path, &st)))
        return error_errno(err, "cannot read %s", path);
    if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        return error_set(err, EINVAL, "%s is neither a regular file nor a directory", path);
    struct sender sender = { .wire = wire, .is_survey = true };
    int result = send_twice(&sender, top, &st, err);
    buf_free(&sender.offers);
    buf_free(&sender.scratch);
    map_free(&sender.first_names);
    return result;
}
