#include "tools/sbxfs/scratch.h"

#include "common/file.h"
#include "tools/sbxfs/cleaner.h"

static struct {
    char *path;
    unsigned serial;
    pid_t owner;
    struct cleaner cleaner;
} scratch;

static void remove_scratch(void *path)
{
    remove_tree(AT_FDCWD, path);
}

static void clean_up_at_exit(void)
{
    if (getpid() == scratch.owner)
        cleaner_finish(&scratch.cleaner);
}

static int make_scratch(struct error *err)
{
    const char *base = getenv("TMPDIR");
    cleanup_free char *path = xasprintf("%s/sbxfs-XXXXXX", base && *base == '/' ? base : "/tmp");
    if (!mkdtemp(path))
        return error_errno(err, "cannot make a temporary directory like %s", path);
    if (cleaner_start(&scratch.cleaner, remove_scratch, path, err) < 0) {
        rmdir(path);
        return -1;
    }
    scratch.path = steal(&path);
    scratch.owner = getpid();
    atexit(clean_up_at_exit);
    return 0;
}

char *scratch_path(struct error *err)
{
    if (!scratch.path && make_scratch(err) < 0)
        return NULL;
    return xasprintf("%s/%u", scratch.path, ++scratch.serial);
}
