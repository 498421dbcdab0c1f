/* The process that outlives every stream: its directory, its socket, its start and its end. */
#include "common/file.h"
#include "common/helper_features.h"
#include "common/text.h"
#include "providers/guest/guest.h"
#include "providers/guest/loop.h"
#include "providers/guest/runs/runs.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
    ACCEPT_PAUSE_MS = 100,
    CHECK_MS = 3000
};

static struct guest_watch listening;
static int lock = -1;
static struct guest_timer busy_check;

static void on_busy_check(struct guest_timer *timer);

int open_guest_dir(const char *path, struct error *err)
{
    struct stat st;
    if (make_dirs(AT_FDCWD, path, 0700) < 0 || !(guest.path = realpath(path, NULL)) ||
        (guest.dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        fstat(guest.dir, &st) < 0)
        return error_errno(err, "cannot use %s for the helper's files", path);
    /* Its owner could put a socket of their own there, and would be sent every command. */
    if (st.st_uid != geteuid() && st.st_uid != 0)
        return error_set(err, EACCES, "%s belongs to another user", path);
    return 0;
}

/* It works from inside the directory, since a socket's whole path may have only 107 bytes. */
int guest_socket(bool listens)
{
    static const struct sockaddr_un address = { AF_UNIX, GUEST_SOCKET };
    const struct sockaddr *name = (const struct sockaddr *)&address;
    cleanup_close int back = open(".", O_PATH | O_CLOEXEC);
    cleanup_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || fchdir(guest.dir) < 0)
        return -1;
    if (listens)
        unlink(GUEST_SOCKET);
    bool ok = listens ? bind(fd, name, sizeof address) == 0 && chmod(GUEST_SOCKET, 0600) == 0 &&
                            listen(fd, SOMAXCONN) == 0
                      : connect(fd, name, sizeof address) == 0;
    int cause = errno;
    if (fchdir(back) < 0 && chdir("/") < 0)
        return -1;
    errno = cause;
    return ok ? steal_fd(&fd) : -1;
}

static void resume_accepting(struct guest_timer *timer)
{
    watch_set(&listening, EPOLLIN);
}

/* The `hold` command waits for this flock, which is independent of the record lock on the file. */
static void show_busy(bool is_busy)
{
    flock(lock, is_busy ? LOCK_EX | LOCK_NB : LOCK_UN);
    timer_start(&busy_check, CHECK_MS, on_busy_check);
}

static void on_connection(struct guest_watch *watch, uint32_t events)
{
    static struct guest_timer pause;
    int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0) {
        show_busy(true);
        connection_start(fd);
    } else if (errno != EAGAIN) { /* It is out of descriptors or memory, and must not spin. */
        watch_set(watch, 0);
        timer_start(&pause, ACCEPT_PAUSE_MS, resume_accepting);
    }
}

static void exit_quietly(void)
{
    _exit(0);
}

static void on_terminate(void)
{
    watch_close(&listening);
    runs_shut_down(exit_quietly);
}

/* It ends once its directory and its last stream have gone, since nobody could reach or stop it. */
static void on_busy_check(struct guest_timer *timer)
{
    struct stat dir;
    if (fstat(guest.dir, &dir) == 0 && dir.st_nlink == 0 && !is_anyone_connected())
        on_terminate();
    else
        show_busy(is_anyone_connected() || runs_first_busy());
}

static void raise_file_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return;
    guest.inherited_open_files = files.rlim_cur;
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
}

static int take_lock(struct error *err)
{
    lock = openat(guest.dir, GUEST_LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0 || supervisor_lock(lock) < 0)
        return error_errno(err, "cannot lock %s/" GUEST_LOCK, guest.path);
    return 0;
}

static int prepare(int listener, struct error *err)
{
    /* This comes before the socket, since a relay that has connected does not read the log. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return error_errno(err, "cannot become a subreaper, so no kill could be confirmed");
    if (take_lock(err) < 0 || loop_init(on_terminate, err) < 0)
        return -1;
    listening =
        (struct guest_watch){ listener < 0 ? guest_socket(true) : listener, on_connection, 0 };
    if (listening.fd < 0 || set_nonblocking(listening.fd) < 0)
        return error_errno(err, "cannot listen on %s/" GUEST_SOCKET, guest.path);
    fcntl(listening.fd, F_SETFD, FD_CLOEXEC);
    watch_set(&listening, EPOLLIN);
    raise_file_limit();
    load_environment();
    return runs_init(err);
}

void supervise(int listener)
{
    struct error err;
    timer_start(&busy_check, CHECK_MS, on_busy_check);
    if (prepare(listener, &err) == 0)
        loop_run();
    fprintf(stderr, "sbxfs-guest: %s\n", err.text);
    _exit(1);
}

int serve_command(char **args, struct error *err)
{
    uint64_t listener = 0;
    if ((args[1] && parse_count(args[1], &listener, err) < 0) || open_guest_dir(args[0], err) < 0)
        return -1;
    supervise(args[1] ? (int)listener : -1);
}

/*
 * Lives for as long as the supervisor has a client or a live run. That is for a provider which
 * keeps a sandbox awake only while a process that the provider started is alive.
 */
int hold_command(char **args, struct error *err)
{
    if (open_guest_dir(args[0], err) < 0)
        return -1;
    /* The supervisor shows itself busy before it greets, so the wait below cannot come too early.
     */
    int supervisor = guest_socket(false);
    bool is_alive =
        send(supervisor, "", 1, MSG_NOSIGNAL) == 1 && read(supervisor, &(char){ 0 }, 1) == 1;
    close_at(&supervisor);
    if (!is_alive)
        return 0;
    cleanup_close int fd = openat(guest.dir, GUEST_LOCK, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_SH) < 0)
        return error_errno(err, "cannot wait for %s/" GUEST_LOCK, guest.path);
    return 0;
}
