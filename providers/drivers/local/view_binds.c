#include "providers/drivers/local/view_binds.h"

#include "common/protocol.h"
#include "providers/driver.h"

#include <limits.h>

static void add_bind(struct box_view *view, struct bind bind)
{
    view->binds = xrealloc(view->binds, (view->count + 1) * sizeof bind);
    size_t at = view->count++;
    for (; at > 0 && strlen(view->binds[at - 1].inside) > strlen(bind.inside); at--)
        view->binds[at] = view->binds[at - 1];
    view->binds[at] = bind;
}

char *view_reach_own(const struct box_view *view, const char *dir)
{
    return xasprintf("%s%s", view->jail->files, dir + strlen(BOX_FILES));
}

static void add_own(struct box_view *view, const char *dir, const char *inside)
{
    add_bind(view, (struct bind){ .source = xasprintf("%s/%s", view->box->path, dir),
                                  .inside = trim_slashes(inside),
                                  .reached = view_reach_own(view, dir) });
}

/* Gives its source; `known` is what that was at the first start, or NULL. */
static const char *add_volume(struct box_view *view, const char *text, const char *known,
                              struct error *err)
{
    cleanup_volume struct volume volume = { 0 };
    if (volume_parse(text, &volume, err) < 0)
        return NULL;
    char *source = known ? resolve_again(known, volume.is_read_only, err)
                         : resolve_source(volume.source, volume.is_read_only, err);
    if (!source)
        return NULL;
    unmount_ours(source);
    const char *reached = jail_reach(view->jail, source, true, err);
    add_bind(view,
             (struct bind){ source, steal(&volume.inside), reached, true, volume.is_read_only });
    return reached ? source : NULL;
}

static int add_volumes(struct box_view *view, struct error *err)
{
    const struct box *box = view->box;
    cleanup_buf struct buf saved = { 0 };
    cleanup_buf struct buf found = { 0 };
    read_file(box->dir, BOX_SOURCES, 64 * MIB, &saved);
    struct span known = buf_span(&saved);
    for_each_option (option, box->options) {
        if (!streq(option->key, "volume"))
            continue;
        const char *source = add_volume(view, option->text, list_next(&known), err);
        if (!source)
            return error_prefix(err, "volume");
        list_add(&found, source);
    }
    if (found.len != saved.len && replace_file(box->dir, BOX_SOURCES, buf_span(&found), 0600) < 0)
        return error_errno(err, "cannot write %s/" BOX_SOURCES, box->path);
    return 0;
}

/* Bubblewrap may follow a link as it makes a mount point, while the host's files are in reach. */
static int check_for_links(const char *source, const char *at, const char *inside,
                           struct error *err)
{
    if (!is_within(inside, at) || streq(inside, at))
        return 0;
    cleanup_free char *steps = xstrdup(inside + strlen(at));
    cleanup_close int dir = open(source, O_PATH | O_CLOEXEC);
    for (char *rest = steps, *name; (name = strsep(&rest, "/"));) {
        struct stat st;
        int next = openat(dir, *name ? name : ".", O_PATH | O_NOFOLLOW | O_CLOEXEC);
        close_at(&dir);
        if ((dir = next) < 0 && errno == ENOENT)
            return 0;
        if (dir < 0 || fstat(dir, &st) < 0)
            return error_set(err, EINVAL, "cannot mount %.200s in %.200s: %s", inside, source,
                             strerror(errno));
        if (S_ISLNK(st.st_mode))
            return error_set(err, EINVAL,
                             "cannot mount %.200s: a symbolic link in %.200s is in the way", inside,
                             source);
    }
    return 0;
}

int view_check_upper_for_links(const struct box_view *view, const char *inside, struct error *err)
{
    cleanup_free char *upper = xasprintf("%s/" BOX_UPPER, view->box->path);
    return view->has_image ? check_for_links(upper, "/", inside, err) : 0;
}

/* The innermost of the binds that hold `path`, or NULL. */
static const struct bind *bind_around(const struct box_view *view, const char *path)
{
    for (size_t i = view->count; i-- > 0;)
        if (is_within(path, view->binds[i].inside))
            return &view->binds[i];
    return NULL;
}

bool view_covers(const struct box_view *view, const char *inside)
{
    for (size_t i = 0; i < view->count; i++)
        if (is_within(view->binds[i].inside, inside))
            return true;
    return bind_around(view, inside);
}

/*
 * A toolchain below /tmp or the sandbox's home gets a file system in memory around it, so that its
 * links and mount points are not made among the sandbox's files. One in the workspace or in a
 * volume is not shown, since that has the place.
 */
static int add_tools(struct box_view *view, struct error *err)
{
    if (toolchains_load(view->box, &view->tools, err) < 0)
        return -1;
    for_each_tool (tool, &view->tools) {
        const struct bind *around = bind_around(view, tool->path);
        if (tool->kind == TOOL_VARIABLE)
            jail_add(view->jail, "--setenv", tool->path, tool->value);
        if (!around || around->is_volume ||
            (!streq(around->inside, "/tmp") && !streq(around->inside, INSIDE_HOME)))
            continue;
        const char *below = tool->path + strlen(around->inside);
        const char *end = *below ? strchr(below + 1, '/') : NULL;
        if (end || (*below && tool->kind != TOOL_LINK && tool->kind != TOOL_WHOLE))
            add_bind(view, (struct bind){ .is_for_tools = true,
                                          .inside = end ? xstrndup(tool->path, end - tool->path)
                                                        : xstrdup(tool->path) });
    }
    return 0;
}

static int show_tools(const struct box_view *view, const struct bind *around, struct error *err)
{
    for_each_tool (tool, &view->tools)
        if (tool->kind != TOOL_VARIABLE && bind_around(view, tool->path) == around &&
            !toolchains_cover(&view->tools, tool->path) && tool_show(view->jail, tool, err) < 0)
            return -1;
    return 0;
}

static int show_bind(struct box_view *view, const struct bind *bind, struct error *err)
{
    if (view_check_upper_for_links(view, bind->inside, err) < 0)
        return -1;
    for (const struct bind *outer = view->binds; outer < bind; outer++)
        if (outer->source && check_for_links(outer->source, outer->inside, bind->inside, err) < 0)
            return -1;
    if (bind->is_for_tools) {
        jail_add(view->jail, "--tmpfs", bind->inside);
        return show_tools(view, bind, err);
    }
    jail_add(view->jail, bind->is_read_only ? "--ro-bind" : "--bind", bind->reached, bind->inside);
    if (bind->is_volume)
        hide_ours(view->jail, bind->source, bind->inside);
    return 0;
}

int view_add_binds(struct box_view *view, struct error *err)
{
    add_own(view, BOX_TMP, "/tmp");
    add_own(view, BOX_HOME, INSIDE_HOME);
    add_own(view, BOX_WORKSPACE, view_workspace(view->box->options));
    return add_volumes(view, err) < 0 ? -1 : add_tools(view, err);
}

int view_show_binds(struct box_view *view, struct error *err)
{
    if (show_tools(view, NULL, err) < 0)
        return -1;
    for (size_t i = 0; i < view->count; i++)
        if (show_bind(view, &view->binds[i], err) < 0)
            return -1;
    for (size_t i = 0; i < view->count; i++)
        if (view->binds[i].is_for_tools)
            jail_add(view->jail, "--remount-ro", view->binds[i].inside);
    if (view->has_image && !bind_around(view, "/sys"))
        jail_add(view->jail, "--remount-ro", "/sys");
    return 0;
}

/* This must run as the sandbox's user, and so after jail_seal. */
int view_check_volumes(const struct box_view *view, struct error *err)
{
    for (size_t i = 0; i < view->count; i++) {
        const struct bind *bind = &view->binds[i];
        if (bind->is_volume && access(bind->reached, bind->is_read_only ? R_OK : R_OK | W_OK) < 0)
            return error_set(err, EINVAL,
                             "volume: the sandbox's user cannot %s %.300s (%s): change its "
                             "permissions%s",
                             bind->is_read_only ? "read" : "write", bind->source, strerror(errno),
                             bind->is_read_only ? "" : ", or add :ro");
    }
    return 0;
}
