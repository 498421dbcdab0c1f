#include "tools/sbxfs/cleaner.h"

#include "common/file.h"

#include <signal.h>
#include <sys/wait.h>

/*
 * Gives whether the parent died or finished without a word. It takes a session of its own and none
 * of the parent's streams, so that it survives a kill of the whole pipeline and nobody waits for
 * it.
 */
static bool outlives_parent(int parent)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    close_others(&parent, 1);
    return chdir("/") == 0 && read(parent, &(char){ 0 }, 1) == 0;
}

int cleaner_start(struct cleaner *cleaner, void (*clean_up)(void *context), void *context,
                  struct error *err)
{
    int ends[2] = { -1, -1 };
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid == 0) {
        if (outlives_parent(ends[0]))
            clean_up(context);
        _exit(0);
    }
    close_at(&ends[0]);
    if (pid < 0) {
        close_at(&ends[1]);
        return error_errno(err, "cannot start a process");
    }
    *cleaner = (struct cleaner){ pid, ends[1] };
    return 0;
}

void cleaner_finish(struct cleaner *cleaner)
{
    if (!cleaner->pid)
        return;
    close_at(&cleaner->pipe);
    while (waitpid(cleaner->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    cleaner->pid = 0;
}

void cleaner_dismiss(struct cleaner *cleaner)
{
    if (cleaner->pid)
        write_all(cleaner->pipe, span_of("."));
    cleaner_finish(cleaner);
}
