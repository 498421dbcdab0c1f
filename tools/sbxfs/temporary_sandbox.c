#include "tools/sbxfs/temporary_sandbox.h"

#include "common/file.h"
#include "common/text.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/new_sandbox.h"

#include <signal.h>
#include <sys/wait.h>

/* What our own run left behind goes with the sandbox, but the run of anyone else keeps it. */
static int destroy_if_unused(const struct temporary_sandbox *sandbox, struct error *err)
{
    const struct mount_place *place = sandbox->place;
    cleanup_free char *run = xasprintf("%s/runs/%s", place->path, sandbox->run);
    cleanup_free char *status = read_value(run, "status", err);
    control(run, "ctl/kill", "kill", NULL, err); /* if that fails, the destroy names the run */
    if (status && streq(status, "new"))
        rmdir(run);
    if (control(place->path, "ctl/destroy", "if-unused", NULL, err) == 0 || err->code == ENOENT)
        return 0;
    if (err->code != EBUSY || strstr(err->text, sandbox->run))
        return error_prefix(err, "%s may still exist", place->in_mount);
    say("%s, so --rm has left it: 'sbxfs rm %s' destroys it", err->text, place->in_mount);
    return 0;
}

/* It has its own session and none of our streams, so it survives a kill of the whole pipeline. */
static _Noreturn void clean_up_after_parent(const struct temporary_sandbox *sandbox, int parent)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    close_others(&parent, 1);
    if (chdir("/") == 0 && read(parent, &(char){ 0 }, 1) == 0)
        destroy_if_unused(sandbox, &(struct error){ 0 });
    _exit(0);
}

static int start_cleaner(struct temporary_sandbox *sandbox, struct error *err)
{
    int ends[2] = { -1, -1 };
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid == 0)
        clean_up_after_parent(sandbox, ends[0]);
    close_at(&ends[0]);
    if (pid < 0) {
        close_at(&ends[1]);
        return error_errno(err, "cannot start a process");
    }
    sandbox->cleaner = pid;
    sandbox->to_cleaner = ends[1];
    return 0;
}

static void dismiss_cleaner(struct temporary_sandbox *sandbox)
{
    if (!sandbox->cleaner)
        return;
    write_all(sandbox->to_cleaner, span_of("."));
    close_at(&sandbox->to_cleaner);
    while (waitpid(sandbox->cleaner, NULL, 0) < 0 && errno == EINTR)
        continue;
    sandbox->cleaner = 0;
}

static int create(struct temporary_sandbox *sandbox, struct span options, struct error *err)
{
    const struct mount_place *place = sandbox->place;
    if (access(place->path, F_OK) == 0)
        return error_set(err, EEXIST, "%s exists already", place->in_mount);
    if (start_cleaner(sandbox, err) < 0)
        return -1;
    int result = create_sandbox(place, options, err);
    /* A create that was interrupted or timed out may go on. */
    sandbox->is_ours = result == 0 || (err->code != EEXIST && err->code != EINVAL &&
                                       access(place->path, F_OK) == 0);
    if (!sandbox->is_ours)
        dismiss_cleaner(sandbox);
    return result;
}

int temporary_sandbox_begin(struct temporary_sandbox *sandbox, struct span options,
                            struct error *err)
{
    if (create(sandbox, options, err) == 0)
        return 0;
    if (err->code != EEXIST)
        return -1;
    if (options.len)
        return error_set(err, EEXIST, "%s exists already, so -o cannot apply: choose another name",
                         sandbox->place->in_mount);
    return 0;
}

int temporary_sandbox_end(struct temporary_sandbox *sandbox, struct error *err)
{
    int result = sandbox->is_ours ? destroy_if_unused(sandbox, err) : 0;
    dismiss_cleaner(sandbox);
    return result;
}
