/* SERVICE_PROJECT: takes a project into the workspace, whole or not at all. */
#include "common/change_time.h"
#include "common/transfer/wire.h"
#include "providers/guest/checkpoints/checkpoints.h"
#include "providers/guest/checkpoints/store.h"
#include "providers/guest/projects/projects.h"

/* A larger file is left to the checkpoint, which shares its blocks where the file system can. */
#define SMALL_FILE_MAX (64 * KIB)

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

/*
 * Gives the store the copy of a file that the checkpoint will look for. With the contents at hand
 * and no draft to rename, that takes half the time. If it fails, the checkpoint makes its own.
 */
static void store_ahead(const struct store *store, const struct stat *st, struct span contents)
{
    const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, st->st_mtim };
    char object[OBJECT_NAME_SIZE];
    name_by_stamp(object, st);
    int fd = openat(store->objects.fd, object, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                    st->st_mode & ALLPERMS);
    if (fd < 0)
        return;
    const bool is_written = write_all(fd, contents) == 0 && futimens(fd, times) == 0;
    if (close(fd) < 0 || !is_written)
        unlinkat(store->objects.fd, object, 0);
}

/* Adds the bytes to `whole` too, unless that is NULL or they follow a hole. */
static int receive_contents(struct wire *wire, int fd, const struct folder *folder,
                            const char *name, struct buf *whole, struct error *err)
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
        if (whole && offset == whole->len)
            buf_add_span(whole, message.body.rest);
        written = offset + message.body.rest.len;
    }
    return -1;
}

/* Nobody can use the workspace yet, so unlike a push this writes each file under its own name. */
static int receive_regular(struct wire *wire, const struct store *store,
                           const struct folder *folder, const struct item *item, struct error *err)
{
    const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, item->mtime };
    cleanup_spare struct buf whole = spare_take();
    struct stat st;
    cleanup_close int fd = openat(folder->fd, item->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                  item->mode & ALLPERMS);
    if (fd < 0)
        return folder_error(folder, item->name, "make", err);
    if (receive_contents(wire, fd, folder, item->name, item->size <= SMALL_FILE_MAX ? &whole : NULL,
                         err) < 0)
        return -1;
    if (futimens(fd, times) < 0 || fstat(fd, &st) < 0 || close(steal_fd(&fd)) < 0)
        return folder_error(folder, item->name, "write", err);
    if (store && whole.len == (uint64_t)st.st_size)
        store_ahead(store, &st, buf_span(&whole));
    return 0;
}

static int receive_other(const struct folder *folder, const struct item *item, struct error *err)
{
    const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, item->mtime };
    if ((S_ISLNK(item->mode) ? symlinkat(item->target, folder->fd, item->name)
                             : mkfifoat(folder->fd, item->name, item->mode & ALLPERMS)) < 0 ||
        utimensat(folder->fd, item->name, times, AT_SYMLINK_NOFOLLOW) < 0)
        return folder_error(folder, item->name, "make", err);
    return 0;
}

static int receive_children(struct wire *wire, const struct store *store,
                            const struct folder *folder, struct error *err)
{
    for (struct message message; wire_next(wire, &message, err) == 0;) {
        struct item item;
        if (message.type == PROJECT_END)
            return 0;
        get_item(&message.body, &item);
        if (message.type != PROJECT_ITEM || message.body.bad)
            return wire_protocol_error(err);
        cleanup_free char *name = xstrdup(item.name); /* It outlives the message. */
        item.name = name;
        if (S_ISDIR(item.mode)) {
            cleanup_folder struct folder child = folder_at(folder, name);
            if (folder_make(&child, err) < 0 || receive_children(wire, store, &child, err) < 0 ||
                folder_finish(&child, item.mode, item.mtime, err) < 0)
                return -1;
        } else if ((S_ISREG(item.mode) ? receive_regular(wire, store, folder, &item, err)
                                       : receive_other(folder, &item, err)) < 0) {
            return -1;
        }
    }
    return -1;
}

/* On tmpfs and where times count whole seconds, the checkpoint would not find what was stored. */
static bool keeps_stamps(const struct folder *top)
{
    struct stat long_ago = top->st;
    long_ago.st_ctim.tv_sec = 0;
    return top->st.st_ctim.tv_nsec && stamp_will_hold(top->fd, &long_ago);
}

static int receive_tree(struct wire *wire, struct error *err)
{
    cleanup_store struct store store = NO_STORE;
    if (store_open(&store, true, err) < 0 || store_lock(&store, err) < 0)
        return -1;
    cleanup_folder struct folder top = folder_at(&store.origin, guest.workspace);
    if (folder_open(&top, ACCESS_WRITE, err) < 0)
        return -1;
    const mode_t usual_mask = umask(0);
    int result = receive_children(wire, keeps_stamps(&top) ? &store : NULL, &top, err);
    umask(usual_mask);
    return result;
}

/* A checkpoint trusts no stamp from the present tick of the clock, and would copy the file again.
 */
static int take_base(struct buf *result, struct error *err)
{
    cleanup_buf struct buf args = { 0 };
    put_string(&args, PROJECT_BASE);
    change_times_settle();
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
