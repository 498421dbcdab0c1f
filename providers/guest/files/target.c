/* From a request's path to its file, by a route that no symbolic link can bend. */
#include "providers/guest/checkpoints/checkpoints.h"
#include "providers/guest/files/worker.h"

#include <stdio.h>

#define DIR_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

enum {
    PINS = 16,
    PIN_MS = 5000
};

static char *workspace;

/*
 * A file that is replaced again and again would be stale by the time its lookup had made the
 * round trip. A pin lets the open that follows have the file that was looked up.
 */
static struct pin {
    struct open_file handle;
    uint64_t until; /* 0 if it is free */
} pins[PINS];

int find_workspace(void)
{
    workspace = realpath(guest.workspace, NULL);
    if (!workspace && errno == ENOENT) /* the rest of the sandbox's files are still there */
        workspace = xstrdup(guest.workspace);
    return workspace ? 0 : -1;
}

static void unpin(struct pin *pin)
{
    if (pin->until)
        close(pin->handle.fd);
    pin->until = 0;
}

bool pin_file(int dir, const char *name, struct attr *attr)
{
    static size_t turn;
    struct pin *pin = &pins[turn++ % PINS];
    unpin(pin);
    cleanup_close int fd = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || describe(fd, "", attr) < 0 || !S_ISREG(attr->mode))
        return false;
    *pin = (struct pin){ { .fd = steal_fd(&fd), .id = attr->id }, monotonic_ms() + PIN_MS };
    return true;
}

bool expire_pins(void)
{
    bool any = false;
    for_each_row (pin, pins) {
        if (pin->until && pin->until < monotonic_ms())
            unpin(pin);
        any |= pin->until != 0;
    }
    return any;
}

int open_below(int dir, struct span path)
{
    int fd = path.len ? dir : fcntl(dir, F_DUPFD_CLOEXEC, 0);
    while (path.len && fd >= 0) {
        struct span part = path_next(&path);
        char name[NAME_MAX + 1] = "";
        if (is_entry_name(part))
            memcpy(name, part.data, part.len);
        int parent = fd;
        fd = openat(parent, name, DIR_FLAGS);
        if (parent != dir)
            close_at(&parent);
    }
    return fd;
}

/* An absolute path, good until the next call. */
static const char *root_path(enum file_root root, const char *checkpoint)
{
    static char path[PATH_MAX];
    if (root == ROOT_WORKSPACE)
        return workspace;
    if (root == ROOT_SYSTEM)
        return "/";
    if (root != ROOT_CHECKPOINT || !is_entry_name(span_of(checkpoint)))
        return "";
    snprintf(path, sizeof path, "%s/" GUEST_CHECKPOINTS "/%s/tree", guest.path, checkpoint);
    struct error err;
    if (access(path, F_OK) < 0) /* its tree is laid out when it is first needed */
        close_at(&(int){ checkpoint_open_tree(checkpoint, &err) });
    return path;
}

static int follow_path(const char *root, const char *path, bool is_folder, struct target *target)
{
    if (!*path && !is_folder) {
        target->dir = AT_FDCWD;
        target->name = root;
        return 0;
    }
    const char *slash = strrchr(path, '/');
    struct span dirs = span_of(path);
    if (!is_folder) {
        dirs.len = slash ? (size_t)(slash - path) : 0;
        target->name = slash ? slash + 1 : path;
    }
    cleanup_close int top = open(root, DIR_FLAGS);
    target->dir = top < 0 || !dirs.len ? steal_fd(&top) : open_below(top, dirs);
    return target->dir < 0 ? -1 : 0;
}

static int stale(void)
{
    errno = ESTALE;
    return -1;
}

static int find_by_path(struct reader *in, enum target_kind kind, struct target *target)
{
    enum file_root root = get_u8(in);
    const char *top = root_path(root, get_string(in)), *path = get_string(in);
    uint64_t id = get_u64(in);
    uint32_t birth = get_u32(in);
    struct attr attr;
    if (in->bad)
        return stale();
    target->is_watched = root == ROOT_WORKSPACE;
    if (follow_path(top, path, kind == TARGET_FOLDER, target) == 0 &&
        (!id || describe(target->dir, target->name, &attr) == 0)) {
        if (!id || (attr.id == id && attr.birth == birth))
            return 0;
    } else if (!*path || (errno != ENOENT && errno != ENOTDIR && errno != ELOOP)) {
        return -1;
    }
    for_each_row (pin, pins)
        if (pin->until && pin->handle.id == id)
            target->handle = &pin->handle;
    return target->handle && kind == TARGET_ANY ? 0 : stale();
}

int get_target(struct reader *in, enum target_kind kind, struct target *target)
{
    *target = (struct target){ .dir = -1, .name = "" };
    if (kind == TARGET_NONE)
        return 0;
    uint64_t number = get_u64(in);
    if (!number)
        return kind == TARGET_HANDLE ? stale() : find_by_path(in, kind, target);
    target->handle = handle_find(number);
    return target->handle && kind != TARGET_FOLDER ? 0 : stale();
}

int target_of_workspace(struct target *target)
{
    *target = (struct target){ open(workspace, DIR_FLAGS), "", .is_watched = true };
    return target->dir < 0 ? -1 : 0;
}

void target_close(struct target *target)
{
    close_at(&target->dir);
}

int reopen(int fd, int flags)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open(path, flags | O_CLOEXEC);
}

int target_open(const struct target *target, int flags)
{
    if (target->handle)
        return reopen(target->handle->fd, flags);
    int fd =
        openat(target->dir, target->name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd < 0 && (errno == ENOENT || errno == ELOOP) ? stale() : fd;
}
