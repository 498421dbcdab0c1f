/* The surest check of a machine: a real sandbox, made and used as a user would. */
#include "tools/sbxfs/doctor_trial.h"
#include "common/file.h"
#include "tools/sbxfs/program.h"

#include <inttypes.h>
#include <signal.h>

static int try_in(const char *sbxfs, const char *mount, struct error *err)
{
    cleanup_free char *sandbox =
        xasprintf("%s/local/doctor-%08" PRIx32, mount, (uint32_t)random_id());
    if (program_run((const char *[]){ sbxfs, "run", "--rm", sandbox, "true", NULL }, err) == 0)
        return 0;
    return error_set(err, err->code, "%s", after_prefix(err->text, "sbxfs: ") ?: err->text);
}

static int try_in_new_mount(const char *sbxfs, struct error *err)
{
    cleanup_free char *dir = xasprintf("%s/sbxfs-doctor.XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(dir))
        return error_errno(err, "cannot make %s", dir);
    cleanup_free char *mount = xasprintf("%s/mount", dir);
    cleanup_free char *state = xasprintf("%s/state", dir);
    const char *const mounting[] = { sbxfs,     "mount", "--config", "/dev/null",
                                     "--state", state,   mount,      NULL };
    int result = mkdir(mount, 0700) < 0 ? error_errno(err, "cannot make %s", mount)
                                        : program_run(mounting, err);
    if (result == 0) {
        result = try_in(sbxfs, mount, err);
        if (program_run((const char *[]){ sbxfs, "unmount", mount, NULL }, err) < 0)
            return -1;
    }
    remove_tree(AT_FDCWD, dir);
    return result;
}

int try_sandbox(const char *mount, struct error *err)
{
    cleanup_free char *sbxfs = realpath("/proc/self/exe", NULL);
    if (!sbxfs)
        return error_errno(err, "cannot find this program");
    if (mount)
        return try_in(sbxfs, mount, err);
    /* An interrupt waits until the mount has been removed again. */
    sigset_t interrupt, before;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_BLOCK, &interrupt, &before);
    int result = try_in_new_mount(sbxfs, err);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return result;
}
