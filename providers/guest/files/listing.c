/* Directories, subtrees and small files, each in one exchange. */
#include "providers/guest/files/worker.h"

struct walk {
    const struct target *top;
    struct buf queue; /* a list of directories below it, yet to be listed */
    size_t spare;
};

/* Each as u64 inode, u8 type and string name. Gives how many; EOVERFLOW for more than `most`. */
static ssize_t read_names(int dir, size_t most, struct buf *names)
{
    cleanup_dir DIR *stream = open_dir(dir, ".");
    if (!stream)
        return -1;
    for (size_t count = 0; count <= most; count++) {
        errno = 0;
        const struct dirent *entry = next_entry(stream);
        if (!entry)
            return errno ? -1 : (ssize_t)count;
        put_u64(names, entry->d_ino);
        put_u8(names, entry->d_type);
        put_string(names, entry->d_name);
        if (count % 1024 == 1023)
            answer_busy();
    }
    errno = EOVERFLOW;
    return -1;
}

/* Nothing is fetched ahead that could not be kept, or that is on another file system. */
static bool is_worth_entering(const struct walk *walk, const struct attr *attr)
{
    bool can_be_kept = !walk->top->is_watched || (attr->watch && attr->flags & ATTR_LOCAL);
    return walk->spare && S_ISDIR(attr->mode) && can_be_kept;
}

/* If the helper's directory is in the workspace, it is not listed, so that copies and deletions of
 * the workspace leave it alone. */
static bool is_helpers_dir(int dir, const char *name)
{
    struct stat own, found;
    return after_prefix(name, ".sbxfs") && fstat(guest.dir, &own) == 0 &&
           fstatat(dir, name, &found, AT_SYMLINK_NOFOLLOW) == 0 && found.st_dev == own.st_dev &&
           found.st_ino == own.st_ino;
}

static void send_entry(struct walk *walk, int dir, const char *path, struct reader *names)
{
    uint64_t inode = get_u64(names);
    unsigned type = get_u8(names);
    const char *name = get_string(names);
    struct attr attr;
    if (walk->top->is_watched && is_helpers_dir(dir, name))
        return;
    if (walk->top->is_watched ? describe_watched(dir, name, type, &attr) < 0
                              : describe(dir, name, &attr) < 0) {
        if (errno == ENOENT)
            return;
        attr = (struct attr){ .id = ~inode,
                              .mode = type == DT_UNKNOWN ? S_IFREG : DTTOIF(type),
                              .links = 1,
                              .flags = ATTR_UNKNOWN };
    }
    struct buf *out = answer_begin(ANSWER_ENTRY);
    put_string(out, name);
    put_attr(out, &attr);
    answer_end();
    answer_busy();
    if (is_worth_entering(walk, &attr) && strlen(path) < PATH_MAX) {
        buf_printf(&walk->queue, "%s%s%s", path, *path ? "/" : "", name);
        buf_putc(&walk->queue, '\0');
    }
}

static int list_folder(struct walk *walk, const char *path, size_t most)
{
    cleanup_close int dir = open_below(walk->top->dir, span_of(path));
    const struct target folder = { .dir = dir, .is_watched = walk->top->is_watched };
    cleanup_buf struct buf names = { 0 };
    struct attr attr;
    if (dir < 0 || describe_child(&folder, "", &attr) < 0)
        return -1;
    ssize_t count = read_names(dir, most, &names);
    if (count < 0)
        return -1;
    walk->spare -= MIN(walk->spare, (size_t)count + 1);

    struct buf *out = answer_begin(ANSWER_FOLDER);
    put_string(out, path);
    put_attr(out, &attr);
    answer_end();
    for (struct reader rest = { buf_span(&names) }; rest.rest.len;)
        send_entry(walk, dir, path, &rest);
    answer_begin(ANSWER_LISTED);
    answer_end();
    return 0;
}

static int list_tree(const struct target *top, size_t most, size_t spare)
{
    struct walk walk = { .top = top, .spare = spare };
    int result = list_folder(&walk, "", most);
    while (walk.queue.len && walk.spare) {
        cleanup_free char *path = xstrdup(walk.queue.data);
        buf_drop(&walk.queue, strlen(path) + 1);
        if (list_folder(&walk, path, walk.spare) < 0)
            /* Reading a directory that proved too large had a cost too. */
            walk.spare -= walk.spare / 4 + 1;
    }
    buf_free(&walk.queue);
    return result;
}

int serve_list(struct request *request)
{
    uint32_t most = get_u32(&request->args), spare = get_u32(&request->args);
    return check_args(request) < 0 ? -1 : list_tree(&request->target, most, spare);
}

int serve_lookup(struct request *request)
{
    const struct target *folder = &request->target;
    uint32_t most = get_u32(&request->args), spare = get_u32(&request->args);
    const char *name = get_name(&request->args);
    bool pins = get_u8(&request->args);
    struct attr attr;
    if (check_args(request) < 0)
        return -1;
    if (most)
        list_tree(folder, most, spare);
    if (describe_child(folder, "", &attr) < 0)
        return -1;
    put_attr(&request->result, &attr);
    if (describe_child(folder, name, &attr) < 0) {
        if (errno != ENOENT)
            return -1;
        attr = (struct attr){ 0 };
    }
    struct attr pinned;
    if (pins && S_ISREG(attr.mode) && pin_file(folder->dir, name, &pinned) &&
        (pinned.id != attr.id || pinned.birth != attr.birth))
        attr = pinned;
    put_attr(&request->result, &attr);
    return 0;
}

bool add_content(int fd, const struct attr *attr, struct buf *out)
{
    if (!S_ISREG(attr->mode) || attr->size > FILE_SMALL)
        return false;
    /* One more byte is read, to check that the file has not grown. */
    size_t room = attr->size + 1;
    if (pread(fd, buf_room(out, room), room, 0) != (ssize_t)attr->size)
        return false;
    out->len += attr->size;
    return true;
}

static void send_content(int dir, const char *name, struct buf *content)
{
    const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    cleanup_close int fd = openat(dir, name, flags | O_NOATIME);
    if (fd < 0 && errno == EPERM)
        fd = openat(dir, name, flags);
    struct attr attr;
    buf_clear(content);
    if (fd < 0 || describe(fd, "", &attr) < 0 || !add_content(fd, &attr, content))
        return;
    struct buf *out = answer_begin(ANSWER_CONTENT);
    put_string(out, name);
    put_attr(out, &attr);
    buf_add_span(out, buf_span(content));
    answer_end();
}

int serve_fetch(struct request *request)
{
    cleanup_buf struct buf content = { 0 };
    while (request->args.rest.len) {
        const char *name = get_name(&request->args);
        if (check_args(request) < 0)
            return -1;
        send_content(request->target.dir, name, &content);
        answer_busy();
    }
    return 0;
}
