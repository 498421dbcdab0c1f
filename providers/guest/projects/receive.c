/* SERVICE_PROJECT: takes a project into the workspace, whole or not at all. */
#include "common/transfer/wire.h"
#include "providers/guest/checkpoints/checkpoints.h"
#include "providers/guest/projects/projects.h"

/* The workspace may be a directory of someone's own, so nothing in it is ever replaced. */
static int check_names_are_free(struct span names, struct error *err)
{
    for (const char *name; (name = list_next(&names));) {
        if (!is_plain_name(name))
            return wire_protocol_error(err);
        if (lstat(name, &(struct stat){ 0 }) == 0)
            return error_set(err, ENOTEMPTY,
                             "the workspace %s already has %s, which the project would replace: "
                             "choose an empty directory with workspace=",
                             guest.workspace, name);
    }
    return 0;
}

static int receive_contents(struct wire *wire, int fd, const struct folder *folder,
                            const char *name, struct error *err)
{
    uint64_t written = 0;
    for (struct message message; wire_next(wire, &message, err) == 0;) {
        const uint64_t offset = get_u64(&message.body);
        const bool is_last = message.type == PROJECT_END;
        if (message.body.bad || (!is_last && message.type != PROJECT_BYTES))
            return wire_protocol_error(err);
        if (is_last ? offset > written && ftruncate(fd, (off_t)offset) < 0
                    : pwrite_all(fd, message.body.rest, offset) < 0)
            return folder_error(folder, name, "write", err);
        if (is_last)
            return 0;
        written = offset + message.body.rest.len;
    }
    return -1;
}

/* Nobody can use the workspace yet, so unlike a push this writes each file under its own name. */
static int receive_file(struct wire *wire, const struct folder *folder, const struct item *item,
                        struct error *err)
{
    const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, item->mtime };
    if (!S_ISREG(item->mode)) {
        if ((S_ISLNK(item->mode) ? symlinkat(item->target, folder->fd, item->name)
                                 : mkfifoat(folder->fd, item->name, item->mode & ALLPERMS)) < 0 ||
            utimensat(folder->fd, item->name, times, AT_SYMLINK_NOFOLLOW) < 0)
            return folder_error(folder, item->name, "make", err);
        return 0;
    }
    cleanup_close int fd = openat(folder->fd, item->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                  item->mode & ALLPERMS);
    if (fd < 0)
        return folder_error(folder, item->name, "make", err);
    if (receive_contents(wire, fd, folder, item->name, err) < 0)
        return -1;
    if (futimens(fd, times) < 0 || close(steal_fd(&fd)) < 0)
        return folder_error(folder, item->name, "write", err);
    return 0;
}

static int receive_children(struct wire *wire, const struct folder *folder, struct error *err)
{
    for (struct message message; wire_next(wire, &message, err) == 0;) {
        struct item item;
        if (message.type == PROJECT_END)
            return 0;
        get_item(&message.body, &item);
        if (message.type != PROJECT_ITEM || message.body.bad)
            return wire_protocol_error(err);
        cleanup_free char *name = xstrdup(item.name); /* It outlives the message. */
        cleanup_folder struct folder child = folder_at(folder, name);
        item.name = name;
        if (S_ISDIR(item.mode)
                ? folder_make(&child, err) < 0 || receive_children(wire, &child, err) < 0 ||
                      folder_finish(&child, item.mode, item.mtime, err) < 0
                : receive_file(wire, folder, &item, err) < 0)
            return -1;
    }
    return -1;
}

static int receive_tree(struct wire *wire, struct error *err)
{
    const struct folder origin = FOLDER_ORIGIN(NULL);
    cleanup_folder struct folder top = folder_at(&origin, guest.workspace);
    const mode_t usual_mask = umask(0);
    int result = folder_open(&top, ACCESS_WRITE, err) < 0 ? -1 : receive_children(wire, &top, err);
    umask(usual_mask);
    return result;
}

static int take_base(struct buf *result, struct error *err)
{
    cleanup_buf struct buf args = { 0 };
    put_string(&args, PROJECT_BASE);
    return checkpoint_worker(-1, &(struct reader){ buf_span(&args) }, result, err);
}

int project_worker(int fd, struct reader *args, struct buf *result, struct error *err)
{
    if (chdir(guest.workspace) < 0)
        return error_errno(err, "cannot enter the workspace %s", guest.workspace);

    cleanup_wire struct wire wire = { .fd = fd };
    cleanup_buf struct buf names = { 0 };
    struct message first;
    if (wire_next(&wire, &first, err) < 0)
        return -1;
    if (first.type != PROJECT_NAMES)
        return wire_protocol_error(err);
    buf_add_span(&names, first.body.rest);
    if (check_names_are_free(buf_span(&names), err) < 0)
        return -1;
    if (receive_tree(&wire, err) == 0 && take_base(result, err) == 0)
        return 0;
    struct span made = buf_span(&names);
    for (const char *name; (name = list_next(&made));)
        remove_tree(AT_FDCWD, name);
    /* A create that fails with EEXIST would be taken to mean that the sandbox's name is in use. */
    err->code = err->code == EEXIST ? ENOTEMPTY : err->code;
    return -1;
}
