#include "tools/sbxfs/tree.h"

#include "common/file.h"
#include "common/text.h"

#include <fnmatch.h>
#include <stdio.h>

enum {
    VALUE_LIMIT = 16 * MIB
};

/* Resolves as much of the path as exists. */
static char *resolved_so_far(const char *path)
{
    char *whole = resolved_path(path);
    if (whole)
        return whole;
    size_t len = strlen(path);
    while (len > 1 && path[len - 1] == '/')
        len--;
    const char *slash = memrchr(path, '/', len), *last = slash ? slash + 1 : path;
    cleanup_free char *parent = slash ? xstrndup(path, (size_t)(last - path)) : xstrdup(".");
    cleanup_free char *start = streq(parent, path) ? NULL : resolved_so_far(parent);
    if (!start)
        return NULL;
    return xasprintf("%s/%.*s", streq(start, "/") ? "" : start, (int)(path + len - last), last);
}

static int settle_in(const char *path, struct mount_place *place, struct error *err)
{
    if (!path || !path_within(path, place->mount.path))
        return error_set(err, ENOENT, "%s is not in an sbxfs mount", path ? path : "that");
    if (snprintf(place->path, PATH_MAX, "%s", path) >= PATH_MAX)
        return error_set(err, ENAMETOOLONG, "%.80s... is too long a path", path);
    place->in_mount = path_within(place->path, place->mount.path);
    return 0;
}

/* Whether `name`, which leads into the mount as `path`, was meant so and not from the mount's top.
 */
static bool is_meant_as_path(const char *name, const char *path, const char *mount)
{
    cleanup_free char *here = getcwd(NULL, 0);
    if (!here || !path_within(here, mount))
        return true;
    /* A project may well have a folder called local or ctl. */
    if (fnmatch("*/*/workspace", path_within(here, mount), FNM_PATHNAME | FNM_LEADING_DIR) == 0)
        return false;
    return !strchr(name, '/') || access(path, F_OK) == 0;
}

int find_place(const char *name, struct mount_place *place, struct error *err)
{
    cleanup_free char *path = resolved_so_far(name);
    bool leads_in = path && mount_around(path, &place->mount);
    bool is_surely_path = *name == '/' || *name == '.';
    if (leads_in && (is_surely_path || is_meant_as_path(name, path, place->mount.path)))
        return settle_in(path, place, err);
    if (is_surely_path)
        return error_set(err, ENOENT, "%s is not in an sbxfs mount", name);
    if (mount_find(NULL, &place->mount, err) < 0)
        return -1;
    cleanup_free char *joined = xasprintf("%s/%s", place->mount.path, name);
    cleanup_free char *resolved = resolved_so_far(joined);
    return settle_in(resolved, place, err);
}

static bool is_provider(const char *mount, const char *name)
{
    cleanup_free char *path = xasprintf("%s/%s/error", mount, name);
    return access(path, F_OK) == 0;
}

/* Not from `providers`, since to read that is to ask every one of them. */
static int check_provider(const char *mount, const char *name, struct error *err)
{
    if (is_provider(mount, name))
        return 0;
    cleanup_dir DIR *top = opendir(mount);
    if (!top)
        return explain_failure(mount, "", err);
    cleanup_buf struct buf known = { 0 };
    for (struct dirent *entry; (entry = next_entry(top));)
        if (is_provider(mount, entry->d_name))
            buf_printf(&known, "%s%s", known.len ? ", " : "", entry->d_name);
    return error_set(err, ENOENT, "there is no provider '%.80s'; this mount has %s", name,
                     buf_string(&known));
}

static int check_sandbox_place(const char *name, const struct mount_place *sandbox,
                               struct error *err)
{
    const char *slash = strchr(sandbox->in_mount, '/');
    if (!slash || strchr(slash + 1, '/'))
        return error_set(err, EINVAL,
                         "'%.200s' is not a sandbox: give PROVIDER/NAME, such as local/demo", name);
    cleanup_free char *provider = xstrndup(sandbox->in_mount, (size_t)(slash - sandbox->in_mount));
    return check_provider(sandbox->mount.path, provider, err);
}

int find_sandbox_place(const char *name, struct mount_place *sandbox, struct error *err)
{
    return find_place(name, sandbox, err) < 0 ? -1 : check_sandbox_place(name, sandbox, err);
}

int find_sandbox(const char *name, struct mount_place *sandbox, struct error *err)
{
    return find_place(name, sandbox, err) < 0 ? -1 : check_sandbox(name, sandbox, err);
}

int check_sandbox(const char *name, const struct mount_place *sandbox, struct error *err)
{
    if (check_sandbox_place(name, sandbox, err) < 0)
        return -1;
    if (access(sandbox->path, F_OK) == 0)
        return 0;
    /* One that was made elsewhere is known once its provider has been listed. */
    cleanup_free char *parent = xstrdup(sandbox->path);
    *strrchr(parent, '/') = '\0';
    cleanup_dir DIR *listing = opendir(parent);
    if (listing && readdir(listing) && access(sandbox->path, F_OK) == 0)
        return 0;
    return error_set(err, ENOENT,
                     "there is no sandbox %s: 'sbxfs ls' lists them, and 'sbxfs create %s' "
                     "makes it",
                     sandbox->in_mount, sandbox->in_mount);
}

/* The kernel gives some codes by itself, and then `error` is about an earlier failure. */
static bool is_daemons_verdict(int code)
{
    return code != ENOENT && code != ENOTDIR && code != EISDIR && code != EINTR && code != EMFILE;
}

int explain_failure(const char *dir, const char *file, struct error *err)
{
    int code = errno;
    if (code == ENOTCONN || code == ECONNABORTED)
        return error_set(err, code,
                         "the daemon behind %s has gone; runs go on, and 'sbxfs mount' takes them "
                         "up again",
                         dir);
    cleanup_free char *path = xasprintf("%s/error", dir);
    cleanup_buf struct buf sentence = { 0 };
    if (is_daemons_verdict(code) && read_file(AT_FDCWD, path, VALUE_LIMIT, &sentence) == 0 &&
        sentence.len > 1)
        return error_set(err, code, "%s", buf_string(&sentence));
    return error_set(err, code, "%s%s%s: %s", dir, *file ? "/" : "", file, strerror(code));
}

int open_at(int held, const char *dir, const char *file, int flags, struct error *err)
{
    cleanup_free char *path = held < 0 ? xasprintf("%s/%s", dir, file) : xstrdup(file);
    int fd = openat(held < 0 ? AT_FDCWD : held, path, flags | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? explain_failure(dir, file, err) : fd;
}

int open_in(const char *dir, const char *file, int flags, struct error *err)
{
    return open_at(-1, dir, file, flags, err);
}

char *read_value(const char *dir, const char *file, struct error *err)
{
    cleanup_close int fd = open_in(dir, file, O_RDONLY, err);
    cleanup_buf struct buf value = { 0 };
    if (fd < 0 || (read_all(fd, VALUE_LIMIT, &value) < 0 && explain_failure(dir, file, err) < 0))
        return NULL;
    if (value.len && value.data[value.len - 1] == '\n')
        value.len--;
    return xstrdup(buf_string(&value));
}

json_t *read_json(const char *dir, const char *file, struct error *err)
{
    cleanup_free char *text = read_value(dir, file, err);
    json_error_t why;
    json_t *json = text ? json_loads(text, 0, &why) : NULL;
    if (text && !json)
        error_format(err, EPROTO, "%s/%s is not JSON: %s", dir, file, why.text);
    return json;
}

int64_t time_at(const json_t *object, const char *key)
{
    int64_t ns;
    return parse_timestamp(dig_text(object, key), &ns, &(struct error){ 0 }) < 0 ? 0 : ns / 1000000;
}

int write_value(const char *dir, const char *file, struct span value, struct error *err)
{
    cleanup_close int fd = open_in(dir, file, O_WRONLY | O_TRUNC, err);
    if (fd < 0)
        return -1;
    return write_all(fd, value) < 0 || close(steal_fd(&fd)) < 0 ? explain_failure(dir, file, err)
                                                                : 0;
}

int control_at(int held, const char *dir, const char *file, const char *command, struct buf *result,
               struct error *err)
{
    cleanup_close int fd = open_at(held, dir, file, O_RDWR, err);
    if (fd < 0)
        return -1;
    cleanup_free char *line = xasprintf("%s\n", command);
    struct span rest = span_of(line);
    for (ssize_t wrote; rest.len && (wrote = write(fd, rest.data, rest.len)) >= 0;)
        rest = span_after(rest, (size_t)wrote);
    if (rest.len == 0)
        return result && read_all(fd, VALUE_LIMIT, result) < 0 ? explain_failure(dir, file, err)
                                                               : 0;

    /* This descriptor has our own sentence, whoever else fails meanwhile. */
    int code = errno;
    cleanup_buf struct buf sentence = { 0 };
    if (code != EINTR && read_all(fd, VALUE_LIMIT, &sentence) == 0 && sentence.len > 1)
        return error_set(err, code, "%s", buf_string(&sentence));
    errno = code;
    return explain_failure(dir, file, err);
}

int control(const char *dir, const char *file, const char *command, struct buf *result,
            struct error *err)
{
    return control_at(-1, dir, file, command, result, err);
}
