#include "providers/projects/walk.h"

#include "common/transfer/wire.h"

/* The paths that are still to be visited. Being sorted, those of one directory are together. */
struct path_cursor {
    struct path_visitor *visitor;
    char *const *next, *const *end;
};

int unless_vanished(const struct folder *folder, const char *name, struct error *err)
{
    return errno == ENOENT ? 0 : folder_error(folder, name, "read", err);
}

/* A tracked file may be a directory by now. Its files, if they are wanted, are listed separately.
 */
static int visit_file(struct path_visitor *visitor, const struct folder *folder, const char *name,
                      const char *path, struct error *err)
{
    struct stat st;
    if (fstatat(folder->fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return unless_vanished(folder, name, err);
    if (S_ISDIR(st.st_mode) || !type_travels(st.st_mode))
        return 0;
    return visitor->file(visitor, folder, name, path, &st, err);
}

static bool is_next_below(const struct path_cursor *cursor, struct span prefix)
{
    return cursor->next < cursor->end && strncmp(*cursor->next, prefix.data, prefix.len) == 0;
}

static int visit_children(struct path_cursor *cursor, const struct folder *folder,
                          struct span prefix, struct error *err);

static int visit_directory(struct path_cursor *cursor, const struct folder *parent,
                           struct span prefix, size_t name_at, struct error *err)
{
    struct path_visitor *visitor = cursor->visitor;
    cleanup_free char *name = xstrndup(prefix.data + name_at, prefix.len - name_at - 1);
    cleanup_folder struct folder folder = folder_at(parent, name);
    if (folder_open(&folder, ACCESS_AS_IS, err) < 0) {
        while (is_next_below(cursor, prefix))
            cursor->next++;
        return err->code == ENOENT || err->code == ENOTDIR || err->code == ELOOP ? 0 : -1;
    }
    visitor->enter(visitor, &folder, prefix);
    if (visit_children(cursor, &folder, prefix, err) < 0)
        return -1;
    return visitor->leave ? visitor->leave(visitor, err) : 0;
}

static int visit_children(struct path_cursor *cursor, const struct folder *folder,
                          struct span prefix, struct error *err)
{
    while (is_next_below(cursor, prefix)) {
        const char *path = *cursor->next, *name = path + prefix.len, *slash = strchr(name, '/');
        cursor->next += !slash;
        if (slash
                ? visit_directory(cursor, folder, (struct span){ path, (size_t)(slash + 1 - path) },
                                  prefix.len, err) < 0
                : *name && visit_file(cursor->visitor, folder, name, path, err) < 0)
            return -1;
    }
    return 0;
}

int walk_paths(struct path_visitor *visitor, const char *dir, const struct words *paths,
               struct error *err)
{
    const struct folder origin = FOLDER_ORIGIN(NULL);
    cleanup_folder struct folder top = folder_at(&origin, dir);
    if (folder_open(&top, ACCESS_AS_IS, err) < 0)
        return -1;
    if (!paths->count)
        return 0;
    struct path_cursor cursor = { visitor, paths->word, paths->word + paths->count };
    return visit_children(&cursor, &top, NO_BYTES, err);
}
