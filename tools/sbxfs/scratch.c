#include "tools/sbxfs/scratch.h"

#include "common/file.h"

#include <sys/wait.h>

static struct {
    char *path;
    unsigned serial;
    int lifeline; /* a pipe that closes when this process ends */
    pid_t owner, cleaner;
} scratch;

static _Noreturn void be_cleaner(int lifeline)
{
    setsid();
    close_others(&lifeline, 1);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
    bool has_left = chdir("/") == 0; /* it must not keep a mount busy */
    while (read(lifeline, &(char){ 0 }, 1) < 0 && errno == EINTR)
        continue;
    _exit(remove_tree(AT_FDCWD, scratch.path) < 0 || !has_left);
}

static void await_cleaner(void)
{
    if (getpid() != scratch.owner)
        return;
    close_at(&scratch.lifeline);
    waitpid(scratch.cleaner, NULL, 0);
}

static int make_scratch(struct error *err)
{
    const char *base = getenv("TMPDIR");
    cleanup_free char *path = xasprintf("%s/sbxfs-XXXXXX", base && *base == '/' ? base : "/tmp");
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0 || !mkdtemp(path))
        return error_errno(err, "cannot make a temporary directory like %s", path);
    scratch.path = steal(&path);
    scratch.owner = getpid();
    scratch.lifeline = ends[1];
    scratch.cleaner = fork();
    if (scratch.cleaner == 0)
        be_cleaner(ends[0]);
    close_at(&ends[0]);
    if (scratch.cleaner < 0) {
        error_format_errno(err, "cannot start a process");
        rmdir(scratch.path);
        set_string(&scratch.path, NULL);
        return -1;
    }
    atexit(await_cleaner);
    return 0;
}

char *scratch_path(struct error *err)
{
    if (!scratch.path && make_scratch(err) < 0)
        return NULL;
    return xasprintf("%s/%u", scratch.path, ++scratch.serial);
}
