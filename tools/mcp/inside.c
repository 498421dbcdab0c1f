/*
 * The kernel is given one name at a time, never "..", and follows no link. So no path, and no link
 * that the sandbox makes at any moment, leads to the rest of the mount or to the host, even with
 * symlinks=raw. RESOLVE_IN_ROOT would not do, since the mount rewrites the targets of links.
 */
#include "tools/mcp/inside.h"

#include "common/file.h"

#include <limits.h>

enum {
    DEPTH_MAX = 256,
    LINKS_MAX = 40,
};

struct path_walk {
    int dirs[DEPTH_MAX]; /* from the root, which is not ours to close, to where the walk is */
    size_t depth;
    struct buf rest; /* what is left of the path */
};

static void climb_to(struct path_walk *walk, size_t depth)
{
    for (; walk->depth > depth; walk->depth--)
        close_at(&walk->dirs[walk->depth]);
}

static void path_walk_free(struct path_walk *walk)
{
    climb_to(walk, 0);
    buf_free(&walk->rest);
}

/* The mount shows an absolute target as a climb out of rootfs/ and back into it. */
static const char *as_seen_inside(const char *target, size_t depth)
{
    const char *rest = target;
    for (size_t climbs = 0; rest && climbs <= depth; climbs++)
        rest = after_prefix(rest, "../");
    return rest && after_prefix(rest, "rootfs/") ? strchr(rest, '/') : target;
}

static void follow(struct path_walk *walk, const char *shown)
{
    const char *target = as_seen_inside(shown, walk->depth);
    if (*target == '/')
        climb_to(walk, 0);
    cleanup_free char *path = xasprintf("%s%s", target, buf_string(&walk->rest));
    buf_clear(&walk->rest);
    buf_puts(&walk->rest, path);
}

static int descend(struct path_walk *walk, const char *name, bool makes)
{
    const int here = walk->dirs[walk->depth], flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    if (walk->depth + 1 == DEPTH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    int dir = openat(here, name, flags);
    if (dir < 0 && errno == ENOENT && makes && (mkdirat(here, name, 0777) == 0 || errno == EEXIST))
        dir = openat(here, name, flags);
    if (dir >= 0)
        walk->dirs[++walk->depth] = dir;
    return dir;
}

int open_inside(int root, const char *path, int flags)
{
    __attribute__((cleanup(path_walk_free))) struct path_walk walk = { .dirs = { root } };
    buf_puts(&walk.rest, path);
    for (int links = 0; links <= LINKS_MAX;) {
        buf_drop(&walk.rest, strspn(buf_string(&walk.rest), "/"));
        const char *rest = buf_string(&walk.rest);
        cleanup_free char *name = xstrndup(rest, strcspn(rest, "/"));
        buf_drop(&walk.rest, strlen(name));
        int here = walk.dirs[walk.depth];
        char target[PATH_MAX] = "";
        if (!*name) {
            errno = EISDIR;
            return -1;
        }
        if (streq(name, ".") || streq(name, "..")) {
            climb_to(&walk, walk.depth - (walk.depth && streq(name, "..")));
        } else if (readlinkat(here, name, target, sizeof target - 1) > 0) {
            follow(&walk, target);
            links++;
        } else if (!walk.rest.len) {
            return openat(here, name, flags | O_NOFOLLOW | O_CLOEXEC, 0666);
        } else if (descend(&walk, name, flags & O_CREAT) < 0) {
            return -1;
        }
    }
    errno = ELOOP;
    return -1;
}
