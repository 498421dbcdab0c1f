/* The receiving end of a transfer. It checks everything, since the sender may be hostile. */
#include "common/transfer/draft.h"
#include "common/transfer/receiver.h"

#include <libgen.h>

static int take_children(struct receiver *receiver, const struct folder *folder, struct error *err);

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
            return wire_protocol_error(err);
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
    int is_wanted = is_left_out(receiver, folder, item) ? 0 : admit(receiver, folder, item, err);
    cleanup_draft struct draft draft = draft_of(folder, item);
    if (is_wanted < 0 || (is_wanted && draft_begin(&draft, err) < 0))
        return -1;
    if (S_ISREG(item->mode)) {
        wire->tally.files++;
        if (take_data(wire, &draft, err) < 0)
            return -1;
    }
    if (is_wanted && S_ISREG(item->mode) && wire->guard && wire->guard->inspect)
        is_wanted = wire->guard->inspect(&draft, err);
    return is_wanted > 0 ? draft_commit(&draft, err) : is_wanted;
}

static int take_link(struct receiver *receiver, const struct folder *folder,
                     const struct item *item, const char *first, struct error *err)
{
    const struct transfer_guard *guard = receiver->wire->guard;
    if (is_left_out(receiver, folder, item))
        return 0;
    int is_wanted = admit(receiver, folder, item, err);
    /* An equal file is still linked to its first name, except in a repository that must not change.
     */
    if (is_wanted < 0 || (!is_wanted && receiver->repository))
        return is_wanted;
    return place_checked_link(folder, item, first, guard ? guard->inspect : NULL, err);
}

/* Reads past a folder and all that is in it. */
static int skip_folder(struct receiver *receiver, const struct folder *folder, struct error *err)
{
    receiver->skipping++;
    int result = take_children(receiver, folder, err);
    receiver->skipping--;
    return result;
}

static int take_folder(struct receiver *receiver, struct folder *folder, const struct item *item,
                       struct error *err)
{
    /* If the survey cannot open a folder, it finds nothing there, and the second pass says why. */
    if (receiver->is_survey && folder->parent->fd != -1)
        folder_open(folder, ACCESS_READ, err);
    if (!receiver->is_survey && folder->fd < 0 && folder_make(folder, err) < 0)
        return -1;
    const struct folder *outer = receiver->repository;
    if (!outer && is_repository(folder))
        receiver->repository = folder;
    bool is_protected = receiver->repository && !(receiver->wire->rules.flags & TRANSFER_FORCE);
    int result = take_children(receiver, folder, err);
    receiver->repository = outer;
    if (result < 0 || receiver->is_survey || is_protected)
        return result;
    /* The top may be a home directory or /tmp, whose mode is not the sender's to choose. */
    bool keeps_mode = folder->depth == 1 && !folder->is_new;
    return folder_finish(folder, keeps_mode ? folder->st.st_mode : item->mode, item->mtime, err);
}

static int take_subfolder(struct receiver *receiver, const struct folder *parent,
                          const struct item *item, struct error *err)
{
    cleanup_folder struct folder folder = folder_at(parent, item->name);
    if (folder.depth > FOLDER_DEPTH_MAX)
        return wire_protocol_error(err);
    if (is_left_out(receiver, parent, item))
        return skip_folder(receiver, &folder, err);
    int judged = receiver->is_survey ? survey_item(receiver, parent, item, 0, err)
                                     : admit(receiver, parent, item, err);
    return judged < 0 ? -1 : take_folder(receiver, &folder, item, err);
}

static int decode(struct message *message, struct item *item, struct error *err)
{
    get_item(&message->body, item);
    item->mode &= TRANSFER_MODE;
    bool is_item = message->type == TRANSFER_ITEM || message->type == TRANSFER_LINK;
    return is_item && !message->body.bad ? 0 : wire_protocol_error(err);
}

/* Anything but a folder. The item has been read from `message`. */
static int take_leaf(struct receiver *receiver, const struct folder *folder,
                     const struct item *item, struct message *message, struct error *err)
{
    if (message->type == TRANSFER_LINK) {
        const char *first = get_string(&message->body);
        if (receiver->is_survey || message->body.bad || !S_ISREG(item->mode))
            return wire_protocol_error(err);
        return take_link(receiver, folder, item, first, err);
    }
    if (!receiver->is_survey)
        return take_file(receiver, folder, item, err);
    if (S_ISREG(item->mode) && survey_count_file(receiver, err) < 0)
        return -1;
    if (is_left_out(receiver, folder, item))
        return 0;
    return survey_item(receiver, folder, item, get_u64(&message->body), err);
}

static int check_not_hidden(const struct folder *folder, const char *name, struct error *err)
{
    errno = EPERM;
    return folder_hides(folder, name) ? folder_error(folder, name, "replace the helper's own", err)
                                      : 0;
}

static int take_children(struct receiver *receiver, const struct folder *folder, struct error *err)
{
    bool deletes =
        receiver->is_survey && receiver->wire->rules.flags & TRANSFER_DELETE && folder->fd >= 0;
    cleanup_map struct map *sent = NULL;
    for (;;) {
        struct message message;
        struct item item;
        if (wire_next(receiver->wire, &message, err) < 0)
            return -1;
        if (message.type == TRANSFER_END)
            return deletes ? survey_extra_entries(receiver, folder, sent, err) : 0;
        if (decode(&message, &item, err) < 0 || check_not_hidden(folder, item.name, err) < 0)
            return -1;
        cleanup_free char *name = xstrdup(item.name); /* it outlives the message */
        item.name = name;
        if (deletes && !map_find(sent, span_of(name)))
            map_add(&sent, span_of(name), NO_BYTES);
        bool is_folder = message.type == TRANSFER_ITEM && S_ISDIR(item.mode);
        if ((is_folder ? take_subfolder(receiver, folder, &item, err)
                       : take_leaf(receiver, folder, &item, &message, err)) < 0)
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
        if (folder_open(&top, ACCESS_WRITE, err) < 0 ||
            delete_extra_entries(receiver, &top, err) < 0)
            return -1;
    }
    return take_folder(receiver, &top, item, err);
}

static int take_top_file(struct receiver *receiver, const char *path, const char *name,
                         struct item item, struct message *message, struct error *err)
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
    return take_leaf(receiver, &parent, &item, message, err);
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
        return take_top_file(receiver, path, name, item, &message, err);
    return wire_protocol_error(err);
}

/* Reads one survey and the message after it. Gives 1 if the sender is to repeat the survey. */
static int take_survey(struct receiver *receiver, const char *path, const char *name,
                       struct message *next, struct error *err)
{
    survey_begin(receiver);
    next->type = TRANSFER_ASK;
    if (take_tree(receiver, path, name, err) < 0 ||
        (!receiver->wire->speaks_version_1 && wire_next(receiver->wire, next, err) < 0))
        return -1;
    return survey_end(receiver, next->type == TRANSFER_ASK, err);
}

static int receive(struct receiver *receiver, const char *path, const char *name, struct error *err)
{
    struct wire *wire = receiver->wire;
    struct message message;
    if (wire_next(wire, &message, err) < 0)
        return -1;
    for (int repeats = 1; repeats && message.type == TRANSFER_SURVEY;) {
        if ((repeats = take_survey(receiver, path, name, &message, err)) < 0)
            return -1;
        if (!repeats && wire->rules.flags & TRANSFER_DRY_RUN)
            return 0;
        if (message.type == TRANSFER_ASK && wire_next(wire, &message, err) < 0)
            return -1;
    }
    wire->tally.total_bytes = get_u64(&message.body);
    wire->tally.files = get_u64(&message.body);
    if (message.type != TRANSFER_CONTENTS || message.body.bad || receiver->is_survey ||
        wire->rules.flags & TRANSFER_DRY_RUN)
        return wire_protocol_error(err);
    return take_tree(receiver, path, name, err);
}

int transfer_receive(struct wire *wire, const char *path, const char *name, struct error *err)
{
    struct receiver receiver = { .wire = wire };
    int result = receive(&receiver, *path ? path : ".", name, err);
    receiver_free(&receiver);
    return result;
}
