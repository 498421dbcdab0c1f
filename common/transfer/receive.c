/* The receiving end of a transfer. It believes nothing: the sender may be a hostile sandbox. */
#include "common/transfer/draft.h"
#include "common/transfer/wire.h"

#include <libgen.h>

struct receiver {
    struct wire *wire;
    bool is_survey;
    struct buf held; /* a bit for each file surveyed */
    size_t surveyed;
    struct buf scratch;
};

static int take_children(struct receiver *receiver, const struct folder *folder, struct error *err);

static bool is_held(struct receiver *receiver, const struct folder *folder, const struct item *item)
{
    struct stat st;
    if (folder->fd < 0 || folder->is_new ||
        fstatat(folder->fd, item->name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    struct item present = item_of(item->name, &st);
    return item_read_target(&present, folder, &receiver->scratch) == 0 &&
           item_equal(&present, item);
}

static int survey_file(struct receiver *receiver, const struct folder *folder,
                       const struct item *item, struct error *err)
{
    if (!S_ISREG(item->mode) || receiver->surveyed == TRANSFER_FILES_MAX)
        return wire_nonsense(err);
    if (receiver->surveyed % NBBY == 0)
        buf_putc(&receiver->held, 0);
    if (is_held(receiver, folder, item))
        setbit((unsigned char *)receiver->held.data, receiver->surveyed);
    receiver->surveyed++;
    return 0;
}

/* Writes to the draft if it has been begun, and otherwise only reads on. */
static int take_data(struct wire *wire, const struct draft *draft, struct error *err)
{
    for (uint64_t written = 0;;) {
        struct message message;
        if (wire_next(wire, &message, err) < 0)
            return -1;
        bool is_last = message.type == TRANSFER_END;
        uint64_t offset = get_u64(&message.body);
        struct span data = is_last ? NO_BYTES : message.body.rest;
        if (message.body.bad || (!is_last && (message.type != TRANSFER_DATA || !data.len)) ||
            offset < written || offset > draft->item->size || data.len > draft->item->size - offset)
            return wire_nonsense(err);
        if (draft->fd >= 0 && (is_last ? offset > written && ftruncate(draft->fd, (off_t)offset) < 0
                                       : pwrite_all(draft->fd, data, offset) < 0))
            return draft_error(draft, "write", err);
        wire_count(wire, offset + data.len - written);
        written = offset + data.len;
        if (is_last)
            return 0;
    }
}

static int take_file(struct receiver *receiver, const struct folder *folder,
                     const struct item *item, struct error *err)
{
    struct wire *wire = receiver->wire;
    if (receiver->is_survey)
        return survey_file(receiver, folder, item, err);
    if (!type_travels(item->mode)) {
        if (wire->left_out)
            wire->left_out(folder, item->name);
        return 0;
    }
    bool is_wanted = !is_held(receiver, folder, item);
    cleanup_draft struct draft draft = draft_of(folder, item);
    if (is_wanted && draft_begin(&draft, err) < 0)
        return -1;
    if (S_ISREG(item->mode)) {
        wire->tally.files++;
        if (take_data(wire, &draft, err) < 0)
            return -1;
    }
    return is_wanted ? draft_commit(&draft, err) : 0;
}

static int take_folder(struct receiver *receiver, struct folder *folder, const struct item *item,
                       struct error *err)
{
    if (receiver->is_survey) {
        if (folder->depth > FOLDER_DEPTH_MAX)
            return wire_nonsense(err);
        /* In a folder that cannot be opened nothing is held, and the second pass says why. */
        if (folder->parent->fd != -1)
            folder_open(folder, ACCESS_AS_IS, err);
        return take_children(receiver, folder, err);
    }
    if ((folder->fd < 0 && folder_make(folder, err) < 0) ||
        take_children(receiver, folder, err) < 0)
        return -1;
    /* The top may be a home directory or /tmp, whose mode is not the sender's to choose. */
    bool keeps_mode = folder->depth == 1 && !folder->is_new;
    return folder_finish(folder, keeps_mode ? folder->st.st_mode : item->mode, item->mtime, err);
}

static int decode(struct message *message, struct item *item, struct error *err)
{
    get_item(&message->body, item);
    item->mode &= TRANSFER_MODE;
    bool is_item = message->type == TRANSFER_ITEM || message->type == TRANSFER_LINK;
    return is_item && !message->body.bad ? 0 : wire_nonsense(err);
}

static int check_not_hidden(const struct folder *folder, const char *name, struct error *err)
{
    errno = EPERM;
    return folder_hides(folder, name) ? folder_error(folder, name, "replace the helper's own", err)
                                      : 0;
}

static int take_child(struct receiver *receiver, const struct folder *folder,
                      struct message *message, struct error *err)
{
    struct item item;
    if (decode(message, &item, err) < 0)
        return -1;
    cleanup_free char *name = xstrdup(item.name); /* it outlives the message */
    item.name = name;
    if (check_not_hidden(folder, name, err) < 0)
        return -1;
    if (message->type == TRANSFER_LINK) {
        const char *first = get_string(&message->body);
        if (receiver->is_survey || message->body.bad || !S_ISREG(item.mode))
            return wire_nonsense(err);
        return place_link(folder, &item, first, err);
    }
    if (!S_ISDIR(item.mode))
        return take_file(receiver, folder, &item, err);
    cleanup_folder struct folder child = folder_at(folder, name);
    return take_folder(receiver, &child, &item, err);
}

static int take_children(struct receiver *receiver, const struct folder *folder, struct error *err)
{
    for (;;) {
        struct message message;
        if (wire_next(receiver->wire, &message, err) < 0)
            return -1;
        if (message.type == TRANSFER_END)
            return 0;
        if (take_child(receiver, folder, &message, err) < 0)
            return -1;
    }
}

static int take_top_folder(struct receiver *receiver, const char *path, const struct item *item,
                           struct error *err)
{
    const struct folder origin = FOLDER_ORIGIN(receiver->wire->helper);
    cleanup_free char *name = xasprintf("%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/");
    cleanup_folder struct folder top = folder_at(&origin, name);
    if (!receiver->is_survey) {
        top.is_new = access(path, F_OK) < 0;
        if (top.is_new && make_dirs(AT_FDCWD, path, ACCESSPERMS) < 0)
            return error_errno(err, "cannot make %s", path);
        if (folder_open(&top, ACCESS_WRITE, err) < 0)
            return -1;
    }
    return take_folder(receiver, &top, item, err);
}

static int take_top_file(struct receiver *receiver, const char *path, const char *name,
                         struct item item, struct error *err)
{
    struct stat st;
    bool exists = stat(path, &st) == 0;
    bool is_inside = exists ? S_ISDIR(st.st_mode) : path[strlen(path) - 1] == '/';
    if (exists && !is_inside && !S_ISREG(st.st_mode))
        return error_set(err, EINVAL, "%s is neither a regular file nor a directory", path);
    cleanup_free char *copy = xstrdup(path);
    const char *slash = strrchr(path, '/');
    item.name = is_inside ? name : slash ? slash + 1 : path;
    if (!is_plain_name(item.name))
        return error_set(err, EINVAL, "a file cannot be named '%s' in %s", item.name, path);

    const struct folder origin = FOLDER_ORIGIN(receiver->wire->helper);
    cleanup_folder struct folder parent = folder_at(&origin, is_inside ? path : dirname(copy));
    if (!receiver->is_survey && make_dirs(AT_FDCWD, parent.name, ACCESSPERMS) < 0)
        return error_errno(err, "cannot make %s", parent.name);
    parent.fd = open(parent.name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!receiver->is_survey && (parent.fd < 0 || fstat(parent.fd, &parent.st) < 0))
        return error_errno(err, "cannot open %s", parent.name);
    if (check_not_hidden(&parent, item.name, err) < 0)
        return -1;
    return take_file(receiver, &parent, &item, err);
}

static int take_tree(struct receiver *receiver, const char *path, const char *name,
                     struct error *err)
{
    struct message message;
    struct item item;
    if (wire_next(receiver->wire, &message, err) < 0)
        return -1;
    if (message.type == TRANSFER_END && !receiver->is_survey && receiver->surveyed == 1 &&
        isset(receiver->held.data, 0))
        return 0;
    if (decode(&message, &item, err) < 0)
        return -1;
    if (message.type == TRANSFER_ITEM && S_ISDIR(item.mode))
        return take_top_folder(receiver, path, &item, err);
    if (message.type == TRANSFER_ITEM && S_ISREG(item.mode))
        return take_top_file(receiver, path, name, item, err);
    return wire_nonsense(err);
}

static int answer_survey(struct receiver *receiver, struct error *err)
{
    struct buf *out = &receiver->wire->out;
    size_t mark = message_begin(out, TRANSFER_HELD);
    put_bytes(out, buf_span(&receiver->held));
    message_end(out, mark);
    receiver->is_survey = false;
    return wire_flush(receiver->wire, err);
}

static int receive(struct receiver *receiver, const char *path, const char *name, struct error *err)
{
    struct wire *wire = receiver->wire;
    struct message message;
    if (wire_next(wire, &message, err) < 0)
        return -1;
    receiver->is_survey = message.type == TRANSFER_SURVEY;
    if (receiver->is_survey &&
        (take_tree(receiver, path, name, err) < 0 || answer_survey(receiver, err) < 0 ||
         wire_next(wire, &message, err) < 0))
        return -1;
    wire->tally.total_bytes = get_u64(&message.body);
    wire->tally.files = get_u64(&message.body);
    if (message.type != TRANSFER_CONTENTS || message.body.bad)
        return wire_nonsense(err);
    return take_tree(receiver, path, name, err);
}

int transfer_receive(struct wire *wire, const char *path, const char *name, struct error *err)
{
    struct receiver receiver = { .wire = wire };
    int result = receive(&receiver, *path ? path : ".", name, err);
    buf_free(&receiver.held);
    buf_free(&receiver.scratch);
    return result;
}
