#include "providers/projects/git_files.h"

#include "common/projects.h"
#include "common/protocol.h"

#include <fnmatch.h>

#define REF_BYTES_MAX (256 * MIB)
#define OBJECT_BYTES_MAX (8 * GIB)

/* Where the files of one answer go. */
struct file_sink {
    const char *what;
    uint64_t limit;
    /* A NULL path comes after the last file. */
    int (*begin)(struct file_sink *sink, const char *path, struct error *err);
    int (*add)(struct file_sink *sink, struct span data, struct error *err);
};

static int fetch_files(struct wire *wire, const char *directory, const char *left_out,
                       const char *const *names, struct file_sink *sink, struct error *err)
{
    size_t mark = message_begin(&wire->out, PROJECT_READ);
    put_string(&wire->out, directory);
    put_string(&wire->out, left_out);
    while (*names)
        list_add(&wire->out, *names++);
    message_end(&wire->out, mark);
    if (wire_flush(wire, err) < 0)
        return -1;

    uint64_t total = 0;
    for (struct message message; wire_next(wire, &message, err) == 0;) {
        const struct span data = message.body.rest;
        if (message.type == PROJECT_END)
            return sink->begin(sink, NULL, err);
        /* A file takes a block however short it is. */
        total += message.type == PROJECT_FILE ? 4 * KIB : data.len;
        if (total > sink->limit)
            return error_set(err, EFBIG, "its %s are over %zu MiB", sink->what,
                             (size_t)(sink->limit / MIB));
        if ((message.type == PROJECT_FILE ? sink->begin(sink, get_string(&message.body), err)
             : message.type == PROJECT_DATA && data.len ? sink->add(sink, data, err)
                                                        : wire_protocol_error(err)) < 0)
            return -1;
    }
    return -1;
}

struct ref_sink {
    struct file_sink sink;
    struct sandbox_refs *refs;
    char *path;
    struct buf text;
};

static int begin_ref_file(struct file_sink *sink, const char *path, struct error *err)
{
    struct ref_sink *own = container_of(sink, struct ref_sink, sink);
    if (own->path)
        refs_take_file(own->refs, own->path, buf_span(&own->text));
    set_string(&own->path, path);
    buf_clear(&own->text);
    return 0;
}

static int add_ref_data(struct file_sink *sink, struct span data, struct error *err)
{
    buf_add_span(&container_of(sink, struct ref_sink, sink)->text, data);
    return 0;
}

int fetch_refs(struct wire *wire, const char *directory, struct sandbox_refs *refs,
               struct error *err)
{
    struct ref_sink own = { { "refs", REF_BYTES_MAX, begin_ref_file, add_ref_data }, refs };
    int result =
        fetch_files(wire, directory, "", (const char *[]){ REF_FILES, NULL }, &own.sink, err);
    free(own.path);
    buf_free(&own.text);
    return result;
}

struct object_sink {
    struct file_sink sink;
    const char *git_dir;
    int fd; /* -1 for a file that is not wanted */
};

/* Any other file there, such as info/alternates, would tell git on the host what to do. */
static bool holds_objects(const char *path)
{
    static const char *const patterns[] = {
        "objects/[0-9a-f][0-9a-f]/+([0-9a-f])",
        "objects/pack/+([a-z])-+([0-9a-f]).@(pack|idx)",
    };
    for_each_row (pattern, patterns)
        if (strlen(path) < 128 && fnmatch(*pattern, path, FNM_EXTMATCH | FNM_PATHNAME) == 0)
            return true;
    return false;
}

static int begin_object_file(struct file_sink *sink, const char *path, struct error *err)
{
    struct object_sink *own = container_of(sink, struct object_sink, sink);
    close_at(&own->fd);
    if (!path || !holds_objects(path))
        return 0;
    cleanup_free char *file = xasprintf("%s/%s", own->git_dir, path);
    cleanup_free char *parent = xstrndup(file, (size_t)(strrchr(file, '/') - file));
    if (make_dirs(AT_FDCWD, parent, 0700) < 0 ||
        (own->fd = open(file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) < 0)
        return error_errno(err, "cannot keep its objects in the state directory");
    return 0;
}

static int add_object_data(struct file_sink *sink, struct span data, struct error *err)
{
    const int fd = container_of(sink, struct object_sink, sink)->fd;
    if (fd >= 0 && write_all(fd, data) < 0)
        return error_errno(err, "cannot keep its objects in the state directory");
    return 0;
}

int fetch_objects(struct wire *wire, const char *directory, const char *known_pack,
                  const char *git_dir, struct error *err)
{
    struct object_sink own = { { "objects", OBJECT_BYTES_MAX, begin_object_file, add_object_data },
                               git_dir,
                               -1 };
    cleanup_free char *left_out = *known_pack ? xasprintf("pack-%s.", known_pack) : xstrdup("");
    int result =
        fetch_files(wire, directory, left_out, (const char *[]){ "objects", NULL }, &own.sink, err);
    close_at(&own.fd);
    return result;
}
