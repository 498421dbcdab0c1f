/* sbxfs unmount: delivers what is pending, unmounts, and sees the daemon out. */
#include "common/file.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/connection.h"
#include "tools/sbxfs/daemon_files.h"
#include "tools/sbxfs/tree.h"

#include <glob.h>
#include <stdio.h>

enum {
    BUSY_WAIT_MS = 1000,
    EXIT_WAIT_MS = 300000, /* it may have auto-remove sandboxes to destroy */
    USERS_NAMED = 5,
};

static int deliver_writes(const struct mount_line *mount, struct error *err)
{
    cleanup_close int root = open_in(mount->path, "", O_RDONLY | O_DIRECTORY, err);
    if (root >= 0 && fsync(root) == 0)
        return 0;
    if (root >= 0)
        explain_failure(mount->path, "", err);
    return error_prefix(err, "%s stays mounted, since writes were not delivered", mount->path);
}

/* Adds "NAME (PID)" for processes that have a file or their current directory in the mount. */
static void name_users(const struct mount_line *mount, struct buf *names)
{
    glob_t links = { 0 };
    glob("/proc/[0-9]*/{cwd,fd/*}", GLOB_BRACE | GLOB_NOSORT, NULL, &links);
    for (size_t i = 0, named = 0; i < links.gl_pathc && named < USERS_NAMED; i++) {
        char target[PATH_MAX] = "", tag[32];
        long pid = strtol(links.gl_pathv[i] + strlen("/proc/"), NULL, 10);
        snprintf(tag, sizeof tag, " (%ld)", pid);
        if (readlink(links.gl_pathv[i], target, sizeof target - 1) < 0 || pid == getpid() ||
            !path_within(target, mount->path) || strstr(buf_string(names), tag))
            continue;
        cleanup_free char *process = xasprintf("/proc/%ld", pid);
        cleanup_free char *name = read_value(process, "comm", &(struct error){ 0 });
        buf_printf(names, "%s%s%s", named++ ? ", " : " by ", name ? name : "?", tag);
    }
    globfree(&links);
}

static int remove_when_idle(const struct mount_line *mount, struct error *err)
{
    for (uint64_t end = monotonic_ms() + BUSY_WAIT_MS; monotonic_ms() < end; usleep(20000)) {
        if (mount_remove(mount, err) == 0)
            return 0;
        if (err->code != EBUSY)
            return -1;
    }
    cleanup_buf struct buf names = { 0 };
    name_users(mount, &names);
    return error_set(err, EBUSY,
                     "%s is busy, in use%s: leave it and close its files, or use --force",
                     mount->path, buf_string(&names));
}

static int unmount_gently(const struct mount_line *mount, struct error *err)
{
    cleanup_close int abort_fd = open_abort(mount);
    if (deliver_writes(mount, err) < 0 || remove_when_idle(mount, err) < 0)
        return -1;
    /* A copy in another mount namespace would keep the daemon for ever. */
    pull_abort(abort_fd);
    return 0;
}

static pid_t daemon_pid(const struct mount_line *mount, struct error *err)
{
    json_t *stats = read_json(mount->path, "stats", err);
    pid_t pid = stats ? (pid_t)json_integer_value(json_object_get(stats, "pid")) : -1;
    json_decref(stats);
    return pid;
}

static int unmount(const struct mount_line *mount, bool is_forced, struct error *err)
{
    enum health health = mount_health(mount, err);
    if (health != MOUNT_HEALTHY)
        return health == MOUNT_DEAD || is_forced ? mount_clear(mount, err) : -1;

    pid_t daemon = daemon_pid(mount, err);
    off_t log_start = log_size(mount->state_dir);
    if (daemon < 0 || (is_forced ? mount_clear : unmount_gently)(mount, err) < 0)
        return -1;
    if (!await_exit(daemon, EXIT_WAIT_MS))
        return error_set(err, ETIMEDOUT, "%s is unmounted, but its daemon (%d) has not exited",
                         mount->path, daemon);
    if (pid_file_read(mount->state_dir) != daemon)
        return 0;
    log_show_from(mount->state_dir, log_start);
    return error_set(err, EIO, "%s is unmounted, but its daemon failed as it ended: see its log",
                     mount->path);
}

int unmount_command(int argc, char **argv)
{
    static const struct option names[] = { { "force", no_argument, NULL, 'f' }, { 0 } };
    bool is_forced = false;
    while (next_option(argc, argv, ":", names) != -1)
        is_forced = true;
    expect_operands(argc, 0, 1);

    struct error err;
    struct mount_line mount;
    if (mount_find(argv[optind], &mount, &err) < 0)
        return fail(&err);
    if (chdir("/") < 0) /* or we would keep it busy ourselves */
        return fail(ERROR(errno, "cannot leave the current directory: %s", strerror(errno)));
    return unmount(&mount, is_forced, &err) < 0 ? fail(&err) : 0;
}
