/* SERVICE_COMPARE: says what has changed, and sends the contents that the host then asks for. */
#include "providers/guest/projects/changes.h"
#include "providers/guest/projects/projects.h"

enum {
    /* Listing this much of a new directory unasked is quicker than a round trip for each level. */
    EXPANSION_ALLOWANCE = 4096
};

static int end_version(struct wire *wire, mode_t mode, const char *target, struct error *err)
{
    if (S_ISLNK(mode)) {
        size_t mark = message_begin(&wire->out, PROJECT_DATA);
        buf_puts(&wire->out, target);
        message_end(&wire->out, mark);
    }
    size_t mark = message_begin(&wire->out, PROJECT_VERSION);
    put_u32(&wire->out, mode);
    message_end(&wire->out, mark);
    return wire_pace(wire, err);
}

static int send_saved(struct comparison *comparison, const struct file_version *version,
                      const char *path, struct error *err)
{
    if (S_ISREG(version->mode)) {
        const struct record record = record_of_version(version, path);
        struct contents contents;
        if (open_object(&comparison->store, &record, &contents, err) < 0)
            return -1;
        cleanup_close int fd = contents.fd;
        if (send_file_data(&comparison->wire, fd, contents.size, path, err) < 0)
            return -1;
    }
    return end_version(&comparison->wire, version->mode, version->target, err);
}

/* A run may have changed or removed it since the walk, so it is sent as it is now. */
static int send_live(void *context, const struct folder *parent, const char *name,
                     struct error *err)
{
    struct wire *wire = context;
    struct stat st;
    if (parent->fd < 0)
        return end_version(wire, 0, "", err);
    cleanup_close int fd = folder_open_file(parent, name, ACCESS_READ, &st);
    if (fd >= 0)
        return send_file_data(wire, fd, (uint64_t)st.st_size, name, err) < 0
                   ? -1
                   : end_version(wire, git_mode(st.st_mode), "", err);
    if (errno != ENOENT)
        return folder_error(parent, name, "read", err);
    cleanup_spare struct buf room = spare_take();
    struct item link = { name, S_IFLNK, .target = "" };
    bool is_link = item_read_target(&link, parent, &room) == 0;
    return end_version(wire, is_link ? S_IFLNK : 0, link.target, err);
}

static int send_versions(struct comparison *comparison, struct found_change change,
                         struct error *err)
{
    if (send_saved(comparison, &change.old, change.path, err) < 0)
        return -1;
    if (comparison->is_live && change.new.mode)
        return at_path(&comparison->workspace, change.path, send_live, &comparison->wire, err);
    return send_saved(comparison, &change.new, change.path, err);
}

static int answer(struct comparison *comparison, struct message *request, struct error *err)
{
    const bool expands = request->type == PROJECT_EXPAND;
    if (!expands && request->type != PROJECT_FETCH)
        return wire_protocol_error(err);
    comparison->allowance = EXPANSION_ALLOWANCE;
    while (request->body.rest.len) {
        uint32_t number = get_u32(&request->body);
        if (request->body.bad || number >= change_count(comparison) ||
            S_ISDIR(change_at(comparison, number)->new.mode) != expands)
            return wire_protocol_error(err);
        if ((expands ? send_new_directory : send_versions)(comparison,
                                                           *change_at(comparison, number), err) < 0)
            return -1;
    }
    return 0;
}

static int begin(struct comparison *comparison, struct reader *args, struct error *err)
{
    cleanup_checkpoint struct checkpoint old = { 0 };
    cleanup_checkpoint struct checkpoint new = { 0 };
    const char *from = store_begin(&comparison->store, args, false, err);
    if (!from || checkpoint_load(&comparison->store, from, &old, err) < 0)
        return -1;
    const char *to = get_string(args);
    comparison->is_live = !*to;
    comparison->names_repositories = args->rest.len && get_u32(args);
    comparison->workspace = folder_at(&comparison->store.origin, guest.workspace);
    if (*to ? checkpoint_load(&comparison->store, to, &new, err) < 0
            : folder_open(&comparison->workspace, ACCESS_READ, err) < 0 && err->code != ENOENT)
        return -1;
    return send_changes(comparison, &old.root, *to ? &new.root : NULL, err);
}

static int converse(struct comparison *comparison, struct reader *args, struct error *err)
{
    struct wire *wire = &comparison->wire;
    struct message request;
    if (begin(comparison, args, err) < 0)
        return -1;
    do {
        message_end(&wire->out, message_begin(&wire->out, PROJECT_END));
        if (wire_flush(wire, err) < 0 || wire_next(wire, &request, err) < 0 ||
            answer(comparison, &request, err) < 0)
            return -1;
    } while (request.type == PROJECT_EXPAND);
    return wire_flush(wire, err);
}

int compare_worker(int fd, struct reader *args, struct buf *result, struct error *err)
{
    /* What it allocates lasts as long as the process, which ends when this returns. */
    static struct comparison comparison;
    comparison = (struct comparison){ .wire.fd = fd, .store = NO_STORE, .workspace.fd = -1 };
    int outcome = converse(&comparison, args, err);
    folder_close(&comparison.workspace);
    store_close(&comparison.store);
    return outcome;
}
