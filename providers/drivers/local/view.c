#include "providers/drivers/local/view.h"

#include "common/protocol.h"
#include "providers/driver.h"
#include "providers/drivers/local/limits.h"
#include "providers/drivers/local/process.h"
#include "providers/drivers/local/settings.h"
#include "providers/drivers/local/toolchains.h"
#include "providers/kit/guest_image.h"

#include <limits.h>
#include <linux/keyctl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#define INSIDE_ID "1000"

static const struct {
    const char *name, *value;
} environment[] = {
    { "HOME", INSIDE_HOME },
    { "USER", "sandbox" },
    { "LOGNAME", "sandbox" },
    { "LANG", "C.UTF-8" },
    /* No other user exists here, so chown gives EINVAL where fakeroot expects EPERM. */
    { "FAKEROOTDONTTRYCHOWN", "1" },
};

/* A directory that the sandbox may have written in, or a volume. */
struct bind {
    char *source, *inside;
    const char *reached;
    bool is_volume, is_read_only;
    bool is_for_tools; /* it has no source: see add_tools */
};

struct box_view {
    struct jail *jail;
    const struct box *box;
    bool has_image;
    struct toolchains tools;
    struct bind *binds; /* parents first; never freed, since an exec follows */
    size_t count;
};

const char *view_workspace(const struct options *options)
{
    const char *path = options_text(options, "workspace", "");
    return *path == '/' ? path : INSIDE_WORKSPACE; /* the helper makes a relative one in it */
}

static void add_bind(struct box_view *view, struct bind bind)
{
    view->binds = xrealloc(view->binds, (view->count + 1) * sizeof bind);
    size_t at = view->count++;
    for (; at > 0 && strlen(view->binds[at - 1].inside) > strlen(bind.inside); at--)
        view->binds[at] = view->binds[at - 1];
    view->binds[at] = bind;
}

static char *reach_own(const struct box_view *view, const char *dir)
{
    return xasprintf("%s%s", view->jail->files, dir + strlen(BOX_FILES));
}

static void add_own(struct box_view *view, const char *dir, const char *inside)
{
    add_bind(view, (struct bind){ .source = xasprintf("%s/%s", view->box->path, dir),
                                  .inside = trim_slashes(inside),
                                  .reached = reach_own(view, dir) });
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

static int check_upper_for_links(const struct box_view *view, const char *inside, struct error *err)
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
    if (check_upper_for_links(view, bind->inside, err) < 0)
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

static int add_binds(struct box_view *view, struct error *err)
{
    add_own(view, BOX_TMP, "/tmp");
    add_own(view, BOX_HOME, INSIDE_HOME);
    add_own(view, BOX_WORKSPACE, view_workspace(view->box->options));
    return add_volumes(view, err) < 0 ? -1 : add_tools(view, err);
}

static int show_binds(struct box_view *view, struct error *err)
{
    if (show_tools(view, NULL, err) < 0)
        return -1;
    for (size_t i = 0; i < view->count; i++)
        if (show_bind(view, &view->binds[i], err) < 0)
            return -1;
    for (size_t i = 0; i < view->count; i++)
        if (view->binds[i].is_for_tools)
            jail_add(view->jail, "--remount-ro", view->binds[i].inside);
    if (!bind_around(view, "/sys"))
        jail_add(view->jail, "--remount-ro", "/sys");
    return 0;
}

/* This must run as the sandbox's user, and so after jail_seal. */
static int check_volumes(const struct box_view *view, struct error *err)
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

/* The upper directory is the sandbox's: follow no link in it, and reuse no file. */
static int write_in_upper(const struct box_view *view, const char *name, struct span text)
{
    const struct box *box = view->box;
    if (mkdirat(box->dir, BOX_UPPER "/etc", 0755) == 0)
        give_to(view->jail->uid, box->dir, BOX_UPPER "/etc");
    cleanup_dir DIR *etc = open_dir(box->dir, BOX_UPPER "/etc");
    if (!etc || (unlinkat(dirfd(etc), name, 0) < 0 && errno != ENOENT))
        return -1;
    cleanup_close int fd = openat(dirfd(etc), name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return fd < 0 || write_all(fd, text) < 0 ? -1 : give_to(view->jail->uid, dirfd(etc), name);
}

static int write_etc(const struct box_view *view, const char *name, const char *text,
                     struct error *err)
{
    cleanup_free char *path = xasprintf("/etc/%s", name);
    if (view->has_image)
        return write_in_upper(view, name, span_of(text)) < 0
                   ? error_errno(err, "cannot write the sandbox's %s", path)
                   : 0;
    const char *fd = jail_data(span_of(text), err);
    if (fd)
        jail_add(view->jail, "--perms", "0644", "--file", fd, path);
    return fd ? 0 : -1;
}

static int show_names(const struct box_view *view, struct error *err)
{
    const char *name = view->box->name;
    cleanup_free char *hosts =
        xasprintf("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n", name);
    cleanup_buf struct buf resolver = { 0 };
    network_resolver(view->box, &resolver);
    jail_add(view->jail, "--hostname", name);
    if (write_etc(view, "hosts", hosts, err) < 0)
        return -1;
    return write_etc(view, "resolv.conf", buf_string(&resolver), err);
}

static int show_host(const struct box_view *view, struct error *err)
{
    struct jail *jail = view->jail;
    jail_show_programs(jail);
    /* Some systems keep homes, or state, among the programs. */
    cleanup_free char *home = getenv("HOME") ? realpath(getenv("HOME"), NULL) : NULL;
    unmount_ours("/usr");
    hide_ours(jail, "/usr", "/usr");
    if (home && !streq(home, "/usr/bin") && !streq(home, "/usr/sbin")) /* system accounts */
        hide(jail, home, "/usr", "/usr");

    static const char *const own_files[] = { "/etc/group", "/etc/passwd", "/etc/hosts",
                                             "/etc/resolv.conf" };
    cleanup_words struct words taken = { 0 };
    for_each_row (file, own_files)
        words_add(&taken, *file);
    for (size_t i = 0; i < view->count; i++)
        words_add(&taken, view->binds[i].inside);
    if (settings_show(jail, &taken, err) < 0 ||
        write_etc(view, "group", "root:x:0:\nsandbox:x:" INSIDE_ID ":\nnogroup:x:65534:\n", err) <
            0)
        return -1;
    return write_etc(view, "passwd",
                     "root:x:0:0:root:/root:/bin/sh\n"
                     "sandbox:x:" INSIDE_ID ":" INSIDE_ID ":sandbox:" INSIDE_HOME ":/bin/sh\n"
                     "nobody:x:65534:65534:nobody:/:/bin/false\n",
                     err);
}

static int show_image(const struct box_view *view, struct error *err)
{
    char root[PATH_MAX] = "";
    if (readlinkat(view->box->dir, BOX_IMAGE, root, sizeof root - 1) < 0)
        return error_errno(err, "cannot read %s/" BOX_IMAGE, view->box->path);
    cleanup_free char *real =
        box_has(view->box, BOX_IMAGE_HOLD) ? xstrdup(root) : resolve_again(root, false, err);
    const char *lower = real ? jail_reach(view->jail, real, true, err) : NULL;
    if (!lower)
        return error_prefix(err, "image");
    cleanup_free char *upper = reach_own(view, BOX_UPPER);
    cleanup_free char *work = reach_own(view, BOX_WORK);
    jail_add(view->jail, "--overlay-src", lower, "--overlay", upper, work, "/");
    return 0;
}

/*
 * The kernel cannot reclaim the memory of a tmpfs, so only /dev/shm is writable, with a size. Where
 * bubblewrap can give it none, its files still count towards `memory`.
 */
static int show_devices(const struct box_view *view, struct error *err)
{
    uint64_t bytes = shared_memory_size(view->box->options);
    cleanup_free char *size = xasprintf("%ju", (uintmax_t)bytes);
    jail_add(view->jail, "--dev", "/dev");
    if (bytes && bwrap_is_at_least("0.7"))
        jail_add(view->jail, "--size", size);
    else if (options_find(view->box->options, "shm"))
        return error_set(err, EOPNOTSUPP, "shm= needs bubblewrap 0.7 or later: install it");
    jail_add(view->jail, "--tmpfs", "/dev/shm", "--remount-ro", "/dev");
    return 0;
}

/* Of /sys it sees what describes the processors and memory, and later its own cgroups. */
static int show_kernel(const struct box_view *view, struct error *err)
{
    static const char *const shown[] = { "/sys/devices/system/cpu", "/sys/devices/system/node",
                                         "/sys/kernel/mm/transparent_hugepage" };
    if (check_upper_for_links(view, "/sys", err) < 0)
        return -1;
    jail_add(view->jail, "--proc", "/proc", "--tmpfs", "/sys");
    for_each_row (dir, shown)
        jail_add(view->jail, "--ro-bind-try", *dir, *dir);
    return show_devices(view, err);
}

/* Only this version is kept. A sandbox that runs an older one keeps it through its mount. */
static int install_helper(const char *dir, const struct guest_image *image)
{
    struct stat st;
    cleanup_dir DIR *copies = make_dirs(AT_FDCWD, dir, 0700) < 0 ? NULL : open_dir(AT_FDCWD, dir);
    if (!copies || flock(dirfd(copies), LOCK_EX) < 0)
        return -1;
    if (fstatat(dirfd(copies), image->file_name, &st, 0) == 0 &&
        (size_t)st.st_size == image->bytes.len)
        return 0;
    for (struct dirent *entry; (entry = next_entry(copies));)
        unlinkat(dirfd(copies), entry->d_name, 0);
    return replace_file(dirfd(copies), image->file_name, image->bytes, 0755);
}

static int show_helper(const struct box_view *view, struct error *err)
{
    struct utsname system;
    uname(&system);
    const struct guest_image *image = guest_image(system.machine, err);
    if (!image)
        return -1;
    cleanup_free char *dir = xasprintf("%s/local/.helper", mount_state_path());
    cleanup_free char *file = xasprintf("%s/%s", dir, image->file_name);
    cleanup_free char *guest = reach_own(view, BOX_GUEST);
    if (install_helper(dir, image) < 0)
        return error_errno(err, "cannot write %s", file);
    jail_add(view->jail, "--tmpfs", INSIDE_OURS);
    jail_add(view->jail, "--bind", guest, INSIDE_GUEST);
    if (jail_bind(view->jail, "--ro-bind", file, INSIDE_HELPER, err) < 0 ||
        limits_enter(view->jail, view->box, err) < 0)
        return -1;
    jail_add(view->jail, "--remount-ro", INSIDE_OURS);
    return 0;
}

/* A sandbox with no filter could use the kernel keyring of the daemon's session, so it gets a new
 * one. */
static int filter_system_calls(struct jail *jail, unsigned parts, struct error *err)
{
    if (!(parts & FILTER_STANDARD) && syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 &&
        errno != ENOSYS && errno != EPERM)
        return error_errno(err, "cannot leave the session's keyring");
    if (!parts)
        return 0;
    struct span program;
    const char *fd = filter_program(parts, &program, err) < 0 ? NULL : jail_data(program, err);
    if (fd)
        jail_add(jail, "--seccomp", fd);
    return fd ? 0 : -1;
}

int view_build(struct jail *jail, const struct box *box, struct error *err)
{
    static struct box_view view;
    view = (struct box_view){ .jail = jail, .box = box, .has_image = box_has(box, BOX_IMAGE) };
    if (add_binds(&view, err) < 0 ||
        (view.has_image ? show_image(&view, err) : show_host(&view, err)) < 0)
        return -1;
    if (show_kernel(&view, err) < 0 || show_names(&view, err) < 0 || show_helper(&view, err) < 0 ||
        show_binds(&view, err) < 0)
        return -1;
    if (!view.has_image)
        jail_add(jail, "--remount-ro", "/");
    if (!box_option_is(box, "network", "host"))
        jail_add(jail, "--unshare-net");
    jail_add(jail, "--uid", INSIDE_ID, "--gid", INSIDE_ID, "--chdir", view_workspace(box->options));
    for_each_row (variable, environment)
        jail_add(jail, "--setenv", variable->name, variable->value);
    unsigned parts = filter_parts(box->options);
    if (jail_seal(jail, err) < 0 || check_volumes(&view, err) < 0)
        return -1;
    return filter_system_calls(jail, parts, err);
}
