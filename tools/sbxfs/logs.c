/* sbxfs logs */
#include "common/file.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/run.h"
#include "tools/sbxfs/target.h"

#include <fnmatch.h>

enum {
    LOOK_AGAIN_US = 50000
};

static int copy_rest(int from, int to, struct error *err)
{
    char chunk[64 * KIB];
    for (ssize_t got; (got = read(from, chunk, sizeof chunk)) != 0;) {
        if (got < 0)
            return error_errno(err, "cannot read the journal");
        if (write_all(to, (struct span){ chunk, (size_t)got }) < 0)
            return error_errno(err, "cannot write the output");
    }
    return 0;
}

static int copy_file(const char *journal, const char *name, int to, struct error *err)
{
    cleanup_close int fd = open_in(journal, name, O_RDONLY, err);
    return fd < 0 ? -1 : copy_rest(fd, to, err);
}

/* An open `status` is that of this very sandbox, even if another has its name by now. */
static int is_gone(int status, const char *sandbox, struct error *err)
{
    char word[16] = { 0 };
    if (pread(status, word, sizeof word - 1, 0) < 0)
        return explain_failure(sandbox, "status", err);
    return streq(word, "gone\n");
}

static int follow_sandbox(const char *sandbox, struct error *err)
{
    cleanup_close int status = open_in(sandbox, "status", O_RDONLY, err);
    cleanup_close int output = status < 0 ? -1 : open_in(sandbox, "journal/output", O_RDONLY, err);
    if (output < 0)
        return -1;
    for (;; usleep(LOOK_AGAIN_US)) {
        struct stat st;
        int gone = is_gone(status, sandbox, err);
        if (fstat(output, &st) == 0 && st.st_size < lseek(output, 0, SEEK_CUR)) /* it was emptied */
            lseek(output, 0, SEEK_SET);
        if (copy_rest(output, STDOUT_FILENO, err) < 0 || gone)
            return gone > 0 ? 0 : -1;
    }
}

static int print_journal(const char *journal, bool is_run, struct error *err)
{
    if (!is_run)
        return copy_file(journal, "output", STDOUT_FILENO, err);
    if (copy_file(journal, "stdout", STDOUT_FILENO, err) < 0)
        return -1;
    return copy_file(journal, "stderr", STDERR_FILENO, err);
}

/* What has been destroyed is found under journal/ at the top. Otherwise `err` stands. */
static int print_past(const char *name, struct error *err)
{
    struct mount_place place;
    if (err->code != ENOENT || find_place(name, &place, &(struct error){ 0 }) < 0)
        return -1;
    bool is_run = fnmatch("*/*/runs/*", place.in_mount, FNM_PATHNAME) == 0;
    cleanup_free char *journal = xasprintf("%s/journal/%s", place.mount.path, place.in_mount);
    if ((!is_run && fnmatch("*/*", place.in_mount, FNM_PATHNAME) != 0) || access(journal, F_OK) < 0)
        return -1;
    return print_journal(journal, is_run, err);
}

int logs_command(int argc, char **argv)
{
    static const struct option names[] = { { "follow", no_argument, NULL, 'f' }, { 0 } };
    bool follows = false;
    while (next_option(argc, argv, ":f", names) != -1)
        follows = true;
    expect_operands(argc, 1, 1);
    struct error err;
    struct mount_place place;
    int is_run = find_run_or_sandbox(argv[optind], &place, &err);
    if (is_run < 0)
        return print_past(argv[optind], &err) < 0 ? fail(&err) : 0;
    cleanup_free char *journal = xasprintf("%s/journal", place.path);
    int result = !follows ? print_journal(journal, is_run, &err)
                 : is_run ? follow_run(place.path, &err)
                          : follow_sandbox(place.path, &err);
    return result < 0 ? fail(&err) : 0;
}
