/* sbxfs mount: prepares the place, and starts the daemon there. */
#include "common/file.h"
#include "common/log.h"
#include "fs/daemon.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/connection.h"
#include "tools/sbxfs/daemon_files.h"
#include "tools/sbxfs/path_variables.h"
#include "tools/sbxfs/watchdog.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

struct daemon_launch {
    char *mountpoint, *state_dir, *config_file, *default_config_file, *notify_socket;
    struct buf options;
    bool is_foreground, names_state;

    int pid_file;
    int report; /* takes one struct error to the command that waits; code 0 says it is ready */
    pid_t watchdog;
};

static void launch_free(struct daemon_launch *launch)
{
    free(launch->mountpoint);
    free(launch->state_dir);
    free(launch->config_file);
    free(launch->default_config_file);
    free(launch->notify_socket);
    buf_free(&launch->options);
    close_at(&launch->pid_file);
}

static void set_absolute(char **slot, const char *path)
{
    if (!*path)
        usage_error("a path is empty");
    cleanup_free char *here = *path == '/' ? NULL : getcwd(NULL, 0);
    if (*path != '/' && !here)
        usage_error("the current directory is gone, so give the whole path of %s", path);
    free(*slot);
    *slot = here ? xasprintf("%s/%s", here, path) : xstrdup(path);
}

static void read_arguments(int argc, char **argv, struct daemon_launch *launch)
{
    static const struct option names[] = {
        { "foreground", no_argument, NULL, 'f' },
        { "state", required_argument, NULL, 's' },
        { "config", required_argument, NULL, 'c' },
        { 0 },
    };
    for (int option; (option = next_option(argc, argv, ":fo:", names)) != -1;) {
        if (option == 'f')
            launch->is_foreground = true;
        else if (option == 'o')
            buf_printf(&launch->options, "%s%s", launch->options.len ? "," : "", optarg);
        else
            set_absolute(option == 's' ? &launch->state_dir : &launch->config_file, optarg);
    }
    expect_operands(argc, 1, 1);
    set_absolute(&launch->mountpoint, argv[optind]);

    if (launch->is_foreground)
        set_string(&launch->notify_socket, getenv("NOTIFY_SOCKET"));
    unsetenv("NOTIFY_SOCKET");
    launch->names_state = launch->state_dir;
    if (!launch->state_dir && !(launch->state_dir = xdg_dir("XDG_STATE_HOME", ".local/state")))
        usage_error("HOME is not set, so name a state directory with --state");
    cleanup_free char *config_dir = xdg_dir("XDG_CONFIG_HOME", ".config");
    if (config_dir)
        launch->default_config_file = xasprintf("%s/config.ini", config_dir);
}

static int resolve(char **slot)
{
    char *resolved = resolved_path(*slot);
    if (!resolved)
        return -1;
    free(*slot);
    *slot = resolved;
    return 0;
}

/* Whether a healthy mount is there already: 1, 0, or -1 for one that does not answer. */
static int is_mounted(struct daemon_launch *launch, struct error *err)
{
    struct mount_line mount;
    if (resolve(&launch->mountpoint) < 0 || !mount_at(launch->mountpoint, &mount))
        return 0;
    enum health health = mount_health(&mount, err);
    if (health != MOUNT_HEALTHY)
        return health == MOUNT_DEAD ? 0 : -1;
    if (mount.owner != getuid())
        return error_set(err, EBUSY, "user %u has sbxfs mounted at %s: choose another place",
                         mount.owner, mount.path);
    resolve(&launch->state_dir);
    if (launch->options.len || (launch->names_state && !streq(launch->state_dir, mount.state_dir)))
        say("%s is mounted already, and keeps its options and its state in %s", mount.path,
            mount.state_dir);
    return 1;
}

static int prepare_place(struct daemon_launch *launch, struct error *err)
{
    struct mount_line mount;
    while (mount_at(launch->mountpoint, &mount) && mount_health(&mount, err) == MOUNT_DEAD)
        if (mount_clear(&mount, err) < 0)
            return error_prefix(err, "cannot clear the dead mount at %s", mount.path);

    struct stat st;
    if (make_dirs(AT_FDCWD, launch->mountpoint, 0777) < 0 || resolve(&launch->mountpoint) < 0 ||
        stat(launch->mountpoint, &st) < 0 || resolve(&launch->state_dir) < 0)
        return error_errno(err, "cannot mount at %s", launch->mountpoint);
    if (!S_ISDIR(st.st_mode))
        return error_set(err, ENOTDIR, "cannot mount at %s: it is not a directory",
                         launch->mountpoint);
    if (path_within(launch->state_dir, launch->mountpoint))
        return error_set(err, EINVAL,
                         "a mount at %s would hide its own state directory: mount it elsewhere",
                         launch->mountpoint);
    return 0;
}

static void send_report(struct daemon_launch *launch, const struct error *err)
{
    if (launch->report >= 0)
        write_all(launch->report, (struct span){ (const char *)err, sizeof *err });
    close_at(&launch->report);
}

/* For a service of Type=notify. */
static void tell_systemd(const char *path)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    size_t len = strnlen(path, sizeof address.sun_path);
    memcpy(address.sun_path, path, len);
    if (*path == '@')
        address.sun_path[0] = '\0';
    cleanup_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sendto(fd, "READY=1", 7, MSG_DONTWAIT, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + len));
}

static void on_ready(void *context)
{
    struct daemon_launch *launch = context;
    struct error err;
    launch->watchdog = watchdog_start(launch->mountpoint, &err);
    if (launch->watchdog < 0)
        say("no watchdog will free clients if the daemon is killed: %s", err.text);
    pid_file_claim(launch->pid_file);
    close_at(&launch->pid_file);
    send_report(launch, &(struct error){ 0 });
    if (launch->notify_socket)
        tell_systemd(launch->notify_socket);
}

static int serve(struct daemon_launch *launch)
{
    const struct daemon_args args = {
        .mountpoint = launch->mountpoint,
        .state_dir = launch->state_dir,
        .config_file = launch->config_file,
        .default_config_file = launch->default_config_file,
        .options = launch->options.len ? buf_string(&launch->options) : NULL,
        .ready = on_ready,
        .context = launch,
    };
    struct error err;
    int result = chdir("/") < 0 ? error_errno(&err, "/") : daemon_run(&args, &err);
    watchdog_stop(launch->watchdog);
    if (result == 0) {
        pid_file_clear(launch->state_dir);
        return 0;
    }
    if (launch->report < 0)
        return fail(&err);
    send_report(launch, &err);
    return EXIT_FAILURE;
}

/* Keeps nothing of the caller's, so that a pipe from `sbxfs mount` ends when the command does. */
static void detach(const struct daemon_launch *launch, int log)
{
    setsid();
    int nothing = open("/dev/null", O_RDONLY);
    if (nothing >= 0)
        dup2(nothing, STDIN_FILENO);
    log_take_over(launch->state_dir, log);
    close_others((int[]){ launch->report, launch->pid_file }, 2);
}

static int serve_detached(struct daemon_launch *launch)
{
    struct error err;
    int log = log_open(launch->state_dir, &err), ends[2];
    if (log < 0)
        return fail(&err);
    off_t log_start = log_size(launch->state_dir);
    pid_t daemon = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (daemon < 0)
        return fail(ERROR(errno, "cannot start the daemon: %s", strerror(errno)));
    if (daemon == 0) {
        launch->report = ends[1];
        detach(launch, log);
        return serve(launch);
    }

    close(ends[1]);
    if (read(ends[0], &err, sizeof err) != sizeof err)
        error_format(&err, EIO, "the daemon died as it started");
    if (err.code == 0)
        return 0;
    waitpid(daemon, NULL, 0);
    log_show_from(launch->state_dir, log_start);
    return fail(&err);
}

int mount_command(int argc, char **argv)
{
    __attribute__((cleanup(launch_free))) struct daemon_launch launch = { .pid_file = -1,
                                                                          .report = -1 };
    read_arguments(argc, argv, &launch);

    struct error err;
    int mounted = is_mounted(&launch, &err);
    if (mounted == 0) {
        if (check_fuse(&err) < 0 || (launch.pid_file = pid_file_lock(launch.state_dir, &err)) < 0)
            return fail(&err);
        mounted = is_mounted(&launch, &err); /* by whoever had the turn before us */
    }
    if (mounted > 0)
        return 0;
    if (mounted < 0 || anchor_path_variables(&err) < 0 || prepare_place(&launch, &err) < 0)
        return fail(&err);
    return launch.is_foreground ? serve(&launch) : serve_detached(&launch);
}
