#include "providers/drivers/local/view.h"

#include "common/protocol.h"
#include "providers/driver.h"
#include "providers/drivers/local/limits.h"
#include "providers/drivers/local/process.h"
#include "providers/drivers/local/settings.h"
#include "providers/drivers/local/view_binds.h"
#include "providers/kit/guest_image.h"

#include <limits.h>
#include <linux/keyctl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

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

const char *view_workspace(const struct options *options)
{
    const char *path = options_text(options, "workspace", "");
    return *path == '/' ? path : INSIDE_WORKSPACE; /* the helper makes a relative one in it */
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

/*
 * Without a filter a sandbox can nest another, which may get /etc and nothing that links there lead
 * to. Real files cost two mounts, so other sandboxes have links.
 */
static bool has_real_names(const struct box_view *view)
{
    return !(filter_parts(view->box->options) & FILTER_STANDARD);
}

static int write_etc(const struct box_view *view, const char *name, const char *text,
                     struct error *err)
{
    if (view->has_image)
        return write_in_upper(view, name, span_of(text)) < 0
                   ? error_errno(err, "cannot write the sandbox's /etc/%s", name)
                   : 0;
    cleanup_free char *path =
        xasprintf("%s/%s", has_real_names(view) ? "/etc" : INSIDE_OWN_SETTINGS, name);
    const bool is_mounted = has_real_names(view) && !view_covers(view, "/etc");
    const char *fd = jail_data(span_of(text), err);
    if (fd)
        jail_add(view->jail, "--perms", "0644", is_mounted ? "--ro-bind-data" : "--file", fd, path);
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

    cleanup_words struct words taken = { 0 };
    for (size_t i = 0; i < view->count; i++)
        words_add(&taken, view->binds[i].inside);
    return settings_show(jail, &taken, has_real_names(view), err);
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
    cleanup_free char *upper = view_reach_own(view, BOX_UPPER);
    cleanup_free char *work = view_reach_own(view, BOX_WORK);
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

/*
 * Without an image the root is in memory already, and is made read-only at the end. One more file
 * system is worth avoiding, since the kernel visits them all to remove any memory cgroup.
 */
static void add_own_directory(const struct box_view *view, const char *inside)
{
    jail_add(view->jail, view->has_image ? "--tmpfs" : "--dir", inside);
}

/* Of /sys it sees what describes the processors and memory, and later its own cgroups. */
static int show_kernel(const struct box_view *view, struct error *err)
{
    static const char *const shown[] = { "/sys/devices/system/cpu", "/sys/devices/system/node",
                                         "/sys/kernel/mm/transparent_hugepage" };
    if (view_check_upper_for_links(view, "/sys", err) < 0)
        return -1;
    jail_add(view->jail, "--proc", "/proc");
    add_own_directory(view, "/sys");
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
    cleanup_free char *guest = view_reach_own(view, BOX_GUEST);
    if (install_helper(dir, image) < 0)
        return error_errno(err, "cannot write %s", file);
    add_own_directory(view, INSIDE_OURS);
    jail_add(view->jail, "--bind", guest, INSIDE_GUEST);
    if (jail_bind(view->jail, "--ro-bind", file, INSIDE_HELPER, err) < 0 ||
        limits_enter(view->jail, view->box, view_covers(view, INSIDE_GROUPS), err) < 0)
        return -1;
    if (view->has_image)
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
    if (view_add_binds(&view, err) < 0 ||
        (view.has_image ? show_image(&view, err) : show_host(&view, err)) < 0)
        return -1;
    if (show_kernel(&view, err) < 0 || show_names(&view, err) < 0 || show_helper(&view, err) < 0 ||
        view_show_binds(&view, err) < 0)
        return -1;
    if (!view.has_image)
        jail_add(jail, "--remount-ro", "/");
    if (!box_option_is(box, "network", "host"))
        jail_add(jail, "--unshare-net");
    jail_add(jail, "--uid", INSIDE_ID, "--gid", INSIDE_ID, "--chdir", view_workspace(box->options));
    for_each_row (variable, environment)
        jail_add(jail, "--setenv", variable->name, variable->value);
    unsigned parts = filter_parts(box->options);
    if (jail_seal(jail, err) < 0 || view_check_volumes(&view, err) < 0)
        return -1;
    return filter_system_calls(jail, parts, err);
}
