#include "tools/sbxfs/program.h"

#include "common/file.h"

#include <spawn.h>
#include <sys/wait.h>

bool program_exists(const char *name)
{
    cleanup_free char *dirs = xstrdup(getenv("PATH") ?: "/usr/bin:/bin");
    for (char *rest = dirs; rest;) {
        cleanup_free char *path = xasprintf("%s/%s", strsep(&rest, ":"), name);
        if (access(path, X_OK) == 0)
            return true;
    }
    return false;
}

int program_run(const char *const *argv, struct error *err)
{
    int ends[2], status = 0;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot run %s", argv[0]);
    cleanup_close int complaints = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    pid_t pid;
    int code = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (code)
        return error_set(err, code, "cannot run %s: %s", argv[0], strerror(code));

    cleanup_buf struct buf said = { 0 };
    read_all(complaints, 4 * KIB, &said);
    close_at(&complaints);
    if (waitpid(pid, &status, 0) == pid && status == 0)
        return 0;
    return said.len ? error_set(err, EIO, "%s", buf_string(&said))
                    : error_set(err, EIO, "%s failed", argv[0]);
}
