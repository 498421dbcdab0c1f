/* The sending end of a transfer: one walk to survey the tree, and one to send it. */
#include "common/hash.h"
#include "common/transfer/contents.h"
#include "common/transfer/offers.h"
#include "common/transfer/wire.h"

/* Up to this much is sent unasked, which is quicker than a round trip to learn what is held. */
#define UNASKED_BYTES_MAX (2 * MIB)
#define UNASKED_FILES_MAX 1000
#define DATA_MAX (256 * KIB)

struct sender {
    struct wire *wire;
    bool is_survey;
    struct buf offers;       /* in the order of the survey */
    struct buf held, wanted; /* sorted offers that the receiver holds, or wants the hashes of */
    struct map *first_names; /* of the files that have several */
    struct buf scratch;
};

static int send_item(struct sender *sender, const struct folder *folder, const char *name,
                     const struct stat *st, struct error *err);

static void put_item_message(struct wire *wire, const struct folder *folder, struct item item,
                             const char *first_name, uint64_t hash)
{
    item.name = folder->depth ? item.name : "top";
    item.mode &= TRANSFER_MODE;
    size_t mark = message_begin(&wire->out, first_name ? TRANSFER_LINK : TRANSFER_ITEM);
    put_item(&wire->out, &item);
    if (first_name)
        put_string(&wire->out, first_name);
    else if (hash)
        put_u64(&wire->out, hash);
    message_end(&wire->out, mark);
}

static const char *path_of(struct sender *sender, const struct folder *folder, const char *name)
{
    buf_clear(&sender->scratch);
    folder_path(folder, name, &sender->scratch);
    return buf_string(&sender->scratch);
}

static bool is_worth_asking(const struct sender *sender)
{
    return sender->wire->tally.total_bytes > UNASKED_BYTES_MAX ||
           count_offers(&sender->offers) > UNASKED_FILES_MAX;
}

static uint64_t key_of(struct sender *sender, const struct folder *folder, struct item item)
{
    path_of(sender, folder, item.name);
    put_item(&sender->scratch, &item);
    return XXH3_64bits(sender->scratch.data, sender->scratch.len);
}

static bool is_held(struct sender *sender, const struct folder *folder, struct item item)
{
    return sender->held.len && is_among(&sender->held, key_of(sender, folder, item));
}

/* While the tree may go unasked, the receiver cannot ask for a hash, so every file has one. */
static int offer_file(struct sender *sender, const struct folder *folder, struct item item,
                      bool is_first_name, struct error *err)
{
    struct offer offer = { key_of(sender, folder, item), is_first_name ? item.size : 0 };
    if (count_offers(&sender->offers) == TRANSFER_FILES_MAX)
        return error_set(err, E2BIG, "the tree has over %d files", TRANSFER_FILES_MAX);
    buf_add(&sender->offers, &offer, sizeof offer);
    sender->wire->tally.total_bytes += offer.bytes;
    uint64_t hash = 0;
    if (!is_worth_asking(sender) || is_among(&sender->wanted, offer.key)) {
        struct stat st;
        cleanup_close int fd = folder_open_file(folder, item.name, ACCESS_AS_IS, &st);
        if (fd < 0 && errno != ENOENT)
            return folder_error(folder, item.name, "read", err);
        hash = fd < 0 ? 0 : contents_hash(fd, item.size);
    }
    put_item_message(sender->wire, folder, item, NULL, hash);
    return 0;
}

/* Gives the length of the data, as contents_read does. */
static ssize_t put_data(struct buf *out, struct contents *contents)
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

/* Gives 1, or 0 if the file has vanished, or -1. */
static int send_contents(struct wire *wire, const struct folder *folder, const char *name,
                         struct error *err)
{
    struct stat st;
    cleanup_close int fd = folder_open_file(folder, name, ACCESS_AS_IS, &st);
    if (fd < 0)
        return errno == ENOENT && folder->depth ? 0 : folder_error(folder, name, "read", err);
    put_item_message(wire, folder, item_of(name, &st), NULL, 0);
    struct contents contents = contents_of(fd, &st);
    uint64_t counted = 0;
    ssize_t got;
    for (; (got = put_data(&wire->out, &contents)) > 0; counted = contents.at) {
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

static int send_without_contents(struct wire *wire, const struct folder *folder, struct item item)
{
    item.size = 0;
    put_item_message(wire, folder, item, NULL, 0);
    size_t mark = message_begin(&wire->out, TRANSFER_END);
    put_u64(&wire->out, 0);
    message_end(&wire->out, mark);
    return 0;
}

static int send_file(struct sender *sender, const struct folder *folder, const char *name,
                     const struct stat *st, struct error *err)
{
    struct wire *wire = sender->wire;
    struct item item = item_of(name, st);
    if (wire->rules.flags & TRANSFER_OUTLINE && !streq(name, ".gitignore"))
        return send_without_contents(wire, folder, item);
    uint64_t key = link_key(st);
    const struct span *first = key ? map_find(sender->first_names, KEY_OF(key)) : NULL;
    int sent = 1;
    if (sender->is_survey)
        sent = offer_file(sender, folder, item, !first, err) ?: 1;
    else if (first)
        put_item_message(wire, folder, item, first->data, 0);
    else if (!is_held(sender, folder, item))
        sent = send_contents(wire, folder, name, err);
    if (sent > 0 && key && !first)
        map_add(&sender->first_names, KEY_OF(key), span_of(path_of(sender, folder, name)));
    return MIN(sent, 0);
}

static int note_if_tracked(struct wire *wire, const char *path, struct error *err)
{
    int is_tracked = wire->is_tracked(path, err);
    if (is_tracked <= 0)
        return is_tracked;
    size_t mark = message_begin(&wire->out, TRANSFER_NOTE);
    put_u8(&wire->out, NOTE_TRACKED);
    put_string(&wire->out, path);
    message_end(&wire->out, mark);
    return 0;
}

static int send_entry(struct sender *sender, struct scan *scan, struct error *err)
{
    const struct wire *wire = sender->wire;
    const char *path = wire_filters_paths(wire) ? path_of(sender, scan->folder, scan->name) : "";
    bool tells = !sender->is_survey || wire->rules.flags & TRANSFER_DRY_RUN;
    if (rules_skip(&wire->rules, path, false) || wire_bars(wire, path, tells))
        return 0;
    int found = scan_examine(scan, err);
    if (found <= 0 || (S_ISDIR(scan->st.st_mode) && rules_skip(&wire->rules, path, true)))
        return MIN(found, 0);
    if (!type_travels(scan->st.st_mode) && tells && wire->left_out)
        wire->left_out(path_of(sender, scan->folder, scan->name), NOT_COPIED);
    if (wire->is_tracked &&
        note_if_tracked(sender->wire, path_of(sender, scan->folder, scan->name), err) < 0)
        return -1;
    return send_item(sender, scan->folder, scan->name, &scan->st, err);
}

static int send_folder(struct sender *sender, const struct folder *parent, const char *name,
                       struct error *err)
{
    cleanup_folder struct folder folder = folder_at(parent, name);
    cleanup_scan struct scan scan = { 0 };
    if (folder_open(&folder, ACCESS_AS_IS, err) < 0)
        return err->code == ENOENT && parent->depth ? 0 : -1;
    put_item_message(sender->wire, parent, item_of(name, &folder.st), NULL, 0);
    if (scan_names(&scan, &folder, err) < 0)
        return -1;
    while (scan_next_name(&scan))
        if (send_entry(sender, &scan, err) < 0)
            return -1;
    wire_put(sender->wire, TRANSFER_END);
    return 0;
}

static int send_item(struct sender *sender, const struct folder *folder, const char *name,
                     const struct stat *st, struct error *err)
{
    if (wire_pace(sender->wire, err) < 0)
        return -1;
    if (S_ISDIR(st->st_mode))
        return send_folder(sender, folder, name, err);
    if (S_ISREG(st->st_mode))
        return send_file(sender, folder, name, st, err);
    struct item item = item_of(name, st);
    if (item_read_target(&item, folder, &sender->scratch) < 0)
        return errno == ENOENT ? 0 : folder_error(folder, name, "read", err);
    put_item_message(sender->wire, folder, item, NULL, 0);
    return 0;
}

static int send_tree(struct sender *sender, const char *top, const struct stat *st,
                     struct error *err)
{
    const struct folder origin = FOLDER_ORIGIN(sender->wire->helper);
    map_free(&sender->first_names);
    if (sender->is_survey || !S_ISREG(st->st_mode) || !is_held(sender, &origin, item_of(top, st)))
        return send_item(sender, &origin, top, st, err);
    wire_put(sender->wire, TRANSFER_END);
    return 0;
}

static int ask(struct sender *sender, struct error *err)
{
    struct wire *wire = sender->wire;
    struct message answer;
    wire_put(wire, TRANSFER_ASK);
    if (wire_flush(wire, err) < 0 || wire_next(wire, &answer, err) < 0)
        return -1;
    struct span held = get_bytes(&answer.body), wanted = get_bytes(&answer.body);
    size_t len = howmany(count_offers(&sender->offers), NBBY);
    if (answer.type != TRANSFER_HELD || held.len != len || wanted.len != len)
        return wire_protocol_error(err);
    choose_offers(&sender->offers, wanted, &sender->wanted);
    wire->tally.total_bytes -= choose_offers(&sender->offers, held, &sender->held);
    wire->tally.files = count_offers(&sender->held);
    return 0;
}

static int survey(struct sender *sender, const char *top, const struct stat *st, struct error *err)
{
    struct wire *wire = sender->wire;
    bool must_ask = sender->wanted.len || wire->rules.flags & TRANSFER_DRY_RUN;
    buf_clear(&sender->offers);
    wire->tally.total_bytes = 0;
    wire_put(wire, TRANSFER_SURVEY);
    if (send_tree(sender, top, st, err) < 0)
        return -1;
    return must_ask || is_worth_asking(sender) ? ask(sender, err) : 0;
}

static int send_all(struct sender *sender, const char *top, const struct stat *st,
                    struct error *err)
{
    struct wire *wire = sender->wire;
    if (!(wire->rules.flags & TRANSFER_OUTLINE) && !wire->speaks_version_1 &&
        (survey(sender, top, st, err) < 0 ||
         (sender->wanted.len && survey(sender, top, st, err) < 0)))
        return -1;
    if (wire->rules.flags & TRANSFER_DRY_RUN)
        return 0;

    sender->is_survey = false;
    size_t mark = message_begin(&wire->out, TRANSFER_CONTENTS);
    put_u64(&wire->out, wire->tally.total_bytes);
    put_u64(&wire->out, wire->tally.files);
    message_end(&wire->out, mark);
    return send_tree(sender, top, st, err) < 0 ? -1 : wire_flush(wire, err);
}

/* The walk follows no link, so this gives a spelling of `path` that has none at its end. */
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
    int result = send_all(&sender, top, &st, err);
    buf_free(&sender.offers);
    buf_free(&sender.held);
    buf_free(&sender.wanted);
    buf_free(&sender.scratch);
    map_free(&sender.first_names);
    return result;
}
