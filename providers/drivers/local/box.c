/* A sandbox's directory, and the start and end of its processes. */
#include "providers/drivers/local/box.h"

#include "common/protocol.h"
#include "providers/drivers/local/bases.h"
#include "providers/drivers/local/cgroup.h"
#include "providers/drivers/local/large.h"
#include "providers/drivers/local/limits.h"
#include "providers/drivers/local/overlay.h"
#include "providers/drivers/local/process.h"
#include "providers/drivers/local/renew.h"
#include "providers/drivers/local/view.h"

#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

enum {
    LOG_TAIL_BYTES = 300
};

char *provider_directory(const char *provider)
{
    return xasprintf("%s/local/%s", mount_state_path(), provider);
}

struct box box_named(const char *provider, const char *name, const struct options *options)
{
    char *provider_dir = provider_directory(provider);
    return (struct box){ name, options, provider_dir, xasprintf("%s/%s", provider_dir, name), -1 };
}

void box_free(struct box *box)
{
    free(box->provider_dir);
    free(box->path);
    close_at(&box->dir);
}

int box_open(struct box *box, struct error *err)
{
    box->dir = open(box->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (box->dir < 0 && errno == ENOENT)
        return error_set(err, ENODEV, "%s is gone", box->path);
    return box->dir < 0 ? error_errno(err, "cannot open %s", box->path) : 0;
}

bool box_has(const struct box *box, const char *file)
{
    struct stat st;
    return fstatat(box->dir, file, &st, AT_SYMLINK_NOFOLLOW) == 0;
}

bool box_is_alive(const struct box *box)
{
    struct host_process supervisor;
    return process_load(box, BOX_SUPERVISOR, &supervisor) == 0 && process_is_alive(supervisor);
}

const char *box_log_tail(const struct box *box, struct buf *out)
{
    cleanup_close int log = openat(box->dir, BOX_LOG, O_RDONLY | O_CLOEXEC);
    if (log >= 0) {
        lseek(log, -LOG_TAIL_BYTES, SEEK_END); /* in a shorter log this fails, and all is read */
        read_all(log, LOG_TAIL_BYTES, out);
    }
    return buf_string(out);
}

/* A copy of a live sandbox's directory is a stopped sandbox, which must not touch the original. */
static void disown_originals_processes(const struct box *box)
{
    static const char *const files[] = {
        BOX_SLIRP, BOX_CGROUPS, BOX_PAUSED, BOX_FREEZING, BOX_SUSPENDED, BOX_SOCKET, BOX_SUPERVISOR,
    };
    if (process_load(box, BOX_SUPERVISOR, &(struct host_process){ 0 }) == 0 || errno != EXDEV)
        return;
    for_each_row (file, files)
        unlinkat(box->dir, *file, 0);
}

int box_lock(struct box *box, struct error *err)
{
    if (box_open(box, err) < 0)
        return -1;
    if (flock(box->dir, LOCK_EX) < 0)
        return error_errno(err, "cannot lock %s", box->path);
    disown_originals_processes(box);
    return 0;
}

int box_claim(struct box *box, struct error *err)
{
    if (make_dirs(AT_FDCWD, box->provider_dir, 0700) < 0 || mkdir(box->path, 0700) < 0)
        return error_errno(err, "cannot make %s", box->path);
    return box_lock(box, err);
}

int box_mark(const struct box *box, const char *mark, struct error *err)
{
    if (mknodat(box->dir, mark, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
        return error_errno(err, "cannot make %s/%s", box->path, mark);
    return 0;
}

int box_make_directories(const struct box *box, struct error *err)
{
    static const struct {
        const char *path;
        mode_t mode;
        bool is_for_image;
    } dirs[] = {
        { BOX_FILES, 0700 }, { BOX_WORKSPACE, 0755 },   { BOX_HOME, 0700 },       { BOX_TMP, 0755 },
        { BOX_GUEST, 0700 }, { BOX_UPPER, 0755, true }, { BOX_WORK, 0700, true },
    };
    struct stat st;
    uid_t uid = fstatat(box->dir, BOX_FILES, &st, 0) == 0 ? st.st_uid : choose_user();
    for_each_row (dir, dirs) {
        if (dir->is_for_image && !box_has(box, BOX_IMAGE))
            continue;
        if (fstatat(box->dir, dir->path, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(st.st_mode))
            fchmodat(box->dir, dir->path, st.st_mode | S_IRWXU, 0);
        else if (mkdirat(box->dir, dir->path, dir->mode) < 0 ||
                 give_to(uid, box->dir, dir->path) < 0)
            return error_errno(err, "cannot make %s/%s for user %u", box->path, dir->path, uid);
    }
    return 0;
}

/* The address goes through the directory's descriptor, since it may have only 107 bytes. */
static int open_socket(const struct box *box, int flags, bool listens)
{
    struct sockaddr_un address = { AF_UNIX };
    const struct sockaddr *name = (const struct sockaddr *)&address;
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" BOX_SOCKET, box->dir);
    cleanup_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    if (fd < 0)
        return -1;
    bool ok = listens ? bind(fd, name, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0
                      : connect(fd, name, sizeof address) == 0;
    return ok ? steal_fd(&fd) : -1;
}

int box_connect(const struct box *box, int flags, struct error *err)
{
    cleanup_close int fd = open_socket(box, flags, false);
    if (fd < 0 || send(fd, "", 1, MSG_NOSIGNAL) != 1)
        return error_set(err, EHOSTUNREACH, "cannot reach its supervisor: %s", strerror(errno));
    return steal_fd(&fd);
}

struct box_launch {
    int listener, info;
};

static int become_sandbox(const struct box *box, void *context, struct error *err)
{
    const struct box_launch *launch = context;
    struct jail jail;
    if (overlays_mount(box, err) < 0 || jail_begin(&jail, box, err) < 0 ||
        view_build(&jail, box, err) < 0)
        return -1;
    jail_add(&jail, "--as-pid-1", "--info-fd", pass_fd(launch->info));
    jail_add(&jail, INSIDE_HELPER, "serve", INSIDE_GUEST, pass_fd(launch->listener));
    return jail_exec(&jail, err);
}

/* Only the sandbox holds the listener, so if it fails to start the connection ends. */
static pid_t await_supervisor(const struct box *box, int info)
{
    static const char key[] = "\"child-pid\":";
    char greeting[sizeof GUEST_GREETING - 1];
    struct error ignored;
    cleanup_buf struct buf text = { 0 };
    cleanup_close int fd = box_connect(box, 0, &ignored);
    if (fd < 0 || recv(fd, greeting, sizeof greeting, MSG_WAITALL) != sizeof greeting ||
        read_all(info, MIB, &text) < 0)
        return -1;
    const char *found = strstr(buf_string(&text), key);
    return found ? (pid_t)strtol(found + strlen(key), NULL, 10) : -1;
}

static int explain_failure(const struct box *box, pid_t bwrap, struct error *err)
{
    int status = 0;
    cleanup_buf struct buf said = { 0 };
    waitpid(bwrap, &status, 0);
    if (*box_log_tail(box, &said))
        error_format(err, EREMOTEIO, "%s", buf_string(&said));
    else
        error_format(err, EREMOTEIO, "bwrap ended with status %d", exit_status(status));
    return jail_explain(err);
}

static int start_supervisor(const struct box *box, struct error *err)
{
    int ends[2];
    cleanup_close int listener = open_socket(box, 0, true);
    if (listener < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot listen on %s/" BOX_SOCKET, box->path);
    cleanup_close int info = ends[0];
    pid_t bwrap = spawn(box, become_sandbox, &(struct box_launch){ listener, ends[1] }, err);
    close_at(&ends[1]);
    close_at(&listener);
    if (bwrap < 0)
        return -1;
    pid_t supervisor = await_supervisor(box, info);
    if (supervisor <= 0)
        return explain_failure(box, bwrap, err);
    /* From here bwrap would only wait, costing a process and keeping a copy of the host's mounts.
     */
    kill(bwrap, SIGKILL);
    int saved = process_save(box, BOX_SUPERVISOR, supervisor, err);
    waitpid(bwrap, NULL, 0);
    return saved < 0 ? -1 : limits_complete(box, supervisor, err);
}

int box_launch(struct box *box, struct error *err)
{
    static const char *const stale[] = { BOX_SUPERVISOR, BOX_SOCKET, BOX_LOG };
    for_each_row (file, stale)
        unlinkat(box->dir, *file, 0);
    if (start_supervisor(box, err) < 0 || network_begin(box, err) < 0) {
        box_halt(box, 0, &(struct error){ 0 });
        return -1;
    }
    unlinkat(box->dir, BOX_STOPPED, 0);
    return box_restore_shared_memory(box, err);
}

int box_halt(struct box *box, int grace_ms, struct error *err)
{
    struct host_process supervisor;
    if (process_load(box, BOX_SUPERVISOR, &supervisor) < 0) {
        if (end_unsaved_processes(box, err) < 0)
            return -1;
    } else if ((grace_ms && box_thaw(box, err) < 0) || process_end(supervisor, grace_ms, err) < 0) {
        return -1;
    }
    if (box->dir < 0)
        return 0;
    unlinkat(box->dir, BOX_PAUSED, 0);
    unlinkat(box->dir, BOX_FREEZING, 0);
    unlinkat(box->dir, BOX_SUSPENDED, 0);
    return network_down(box, err) < 0 ? -1 : cgroups_remove(box, err);
}

int box_erase(struct box *box, struct error *err)
{
    bool holds_image = box_has(box, BOX_IMAGE_NAME);
    cleanup_close int mounts = overlays_hold(box);
    if (box_halt(box, 0, err) < 0)
        return -1;
    overlays_release(&mounts);
    /* A sandbox that is half removed must not pass for one that could be started. */
    renameat(box->dir, BOX_FILES, box->dir, BOX_FILES "~");
    if ((box->dir >= 0 && discard_tree(box->dir, BOX_FILES "~") < 0) ||
        remove_tree(AT_FDCWD, box->path) < 0)
        return error_errno(err, "cannot remove %s", box->path);
    if (bases_remove_unused(box->provider_dir, err) < 0)
        return -1;
    return holds_image ? images_remove_unused(box->provider_dir, err) : 0;
}
