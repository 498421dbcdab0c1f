/* SERVICE_READ_FILES: sends chosen files of a repository, so that the host can read its commits. */
#include "providers/guest/projects/projects.h"
#include "providers/guest/projects/trees.h"

struct file_request {
    struct wire *wire;
    const char *left_out;
    struct span names;
};

static int send_below(const struct file_request *request, const struct folder *parent,
                      const char *prefix, const char *name, struct error *err);

static int send_directory(const struct file_request *request, const struct folder *parent,
                          const char *name, const char *path, struct error *err)
{
    cleanup_folder struct folder folder = folder_at(parent, name);
    cleanup_free char *prefix = xasprintf("%s/", path);
    cleanup_scan struct scan scan = { 0 };
    if (folder_open(&folder, ACCESS_READ, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    if (scan_first(&scan, &folder, err) < 0)
        return -1;
    while (scan.name)
        if (send_below(request, &folder, prefix, scan.name, err) < 0 || scan_next(&scan, err) < 0)
            return -1;
    return 0;
}

static int send_below(const struct file_request *request, const struct folder *parent,
                      const char *prefix, const char *name, struct error *err)
{
    struct stat st;
    if (*request->left_out && after_prefix(name, request->left_out))
        return 0;
    if (fstatat(parent->fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : folder_error(parent, name, "examine", err);
    cleanup_free char *path = xasprintf("%s%s", prefix, name);
    if (S_ISDIR(st.st_mode))
        return send_directory(request, parent, name, path, err);
    if (!S_ISREG(st.st_mode))
        return 0;
    cleanup_close int fd = folder_open_file(parent, name, ACCESS_READ, &st);
    if (fd < 0)
        return errno == ENOENT ? 0 : folder_error(parent, name, "read", err);
    size_t mark = message_begin(&request->wire->out, PROJECT_FILE);
    put_string(&request->wire->out, path);
    message_end(&request->wire->out, mark);
    return send_file_data(request->wire, fd, (uint64_t)st.st_size, path, err);
}

/* Sends `rest` from each directory in the one that the first `len` bytes of `pattern` name. */
static int send_from_each(const struct file_request *request, const struct folder *parent,
                          const char *pattern, size_t len, struct error *err)
{
    cleanup_free char *name = xstrndup(pattern, len);
    cleanup_free char *prefix = xasprintf("%s/", name);
    cleanup_folder struct folder folder = folder_at(parent, name);
    cleanup_scan struct scan scan = { 0 };
    if (folder_open(&folder, ACCESS_READ, err) < 0)
        return err->code == ENOENT || err->code == ENOTDIR ? 0 : -1;
    if (scan_first(&scan, &folder, err) < 0)
        return -1;
    while (scan.name) {
        cleanup_free char *below = xasprintf("%s%s", scan.name, pattern + len + strlen("/*"));
        if ((S_ISDIR(scan.st.st_mode) && send_below(request, &folder, prefix, below, err) < 0) ||
            scan_next(&scan, err) < 0)
            return -1;
    }
    return 0;
}

static int send_names(void *context, const struct folder *directory, const char *unused,
                      struct error *err)
{
    struct file_request *request = context;
    for (const char *name; directory->fd >= 0 && (name = list_next(&request->names));) {
        const char *star = strstr(name, "/*/");
        if ((star ? send_from_each(request, directory, name, (size_t)(star - name), err)
                  : send_below(request, directory, "", name, err)) < 0)
            return -1;
    }
    return 0;
}

int read_files_worker(int fd, struct reader *args, struct buf *result, struct error *err)
{
    const struct folder origin = FOLDER_ORIGIN(NULL);
    cleanup_wire struct wire wire = { .fd = fd };
    cleanup_folder struct folder workspace = folder_at(&origin, guest.workspace);
    if (folder_open(&workspace, ACCESS_READ, err) < 0 && err->code != ENOENT)
        return -1;
    for (struct message message; wire_next(&wire, &message, err) == 0;) {
        cleanup_free char *directory = xasprintf("%s/", get_string(&message.body));
        struct file_request request = { &wire, get_string(&message.body) };
        request.names = message.body.rest;
        if (message.type != PROJECT_READ || message.body.bad)
            return wire_protocol_error(err);
        if (at_path(&workspace, directory, send_names, &request, err) < 0)
            return -1;
        message_end(&wire.out, message_begin(&wire.out, PROJECT_END));
        if (wire_flush(&wire, err) < 0)
            return -1;
    }
    return -1; /* The host closes the channel when it has all that it wants. */
}
