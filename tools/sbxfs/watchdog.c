#include "tools/sbxfs/watchdog.h"

#include "common/file.h"
#include "tools/sbxfs/connection.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/*
 * A pipe, a pidfd and wait(2) all tell only of a process whose every thread has gone. The
 * parent-death signal comes when the one thread that forked us does.
 */
static _Noreturn void watch(pid_t daemon, int abort_fd)
{
    sigset_t death;
    sigemptyset(&death);
    sigaddset(&death, SIGRTMIN);
    prctl(PR_SET_PDEATHSIG, SIGRTMIN);
    prctl(PR_SET_NAME, "sbxfs-watchdog");
    setsid();
    close_others(&abort_fd, 1);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);

    siginfo_t from;
    while (getppid() == daemon && (sigwaitinfo(&death, &from) < 0 || from.si_pid != daemon))
        continue;
    pull_abort(abort_fd);
    _exit(0);
}

pid_t watchdog_start(const char *mountpoint, struct error *err)
{
    struct mount_line mount;
    cleanup_close int abort_fd = mount_at(mountpoint, &mount) ? open_abort(&mount) : -1;
    if (abort_fd < 0)
        return error_set(err, ENOENT, "/sys/fs/fuse/connections is not mounted");

    /* None of the daemon's signal handlers may run in the child. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t daemon = getpid(), watchdog = fork();
    if (watchdog == 0)
        watch(daemon, abort_fd);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return watchdog < 0 ? error_errno(err, "cannot fork") : watchdog;
}

void watchdog_stop(pid_t watchdog)
{
    if (watchdog > 0 && waitpid(watchdog, NULL, WNOHANG) == 0 && kill(watchdog, SIGKILL) == 0)
        waitpid(watchdog, NULL, 0);
}
