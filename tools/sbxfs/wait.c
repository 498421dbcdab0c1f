/* sbxfs wait, and how a run's end becomes an exit status. */
#include "common/file.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/run.h"
#include "tools/sbxfs/tree.h"

#include <fnmatch.h>

static int report_failure(const char *dir, const char *end)
{
    json_auto_t *info = read_json(dir, "info", &(struct error){ 0 });
    const char *reason = dig_text(info, "reason");
    say("the run %s%s%s", streq(end, "lost") ? "was lost" : "failed", *reason ? ": " : "", reason);
    return EXIT_NO_STATUS;
}

int await_status(const char *dir, int wait_fd)
{
    struct error err;
    cleanup_buf struct buf text = { 0 };
    if (read_all(wait_fd, KIB, &text) < 0 && explain_failure(dir, "wait", &err) < 0)
        return fail(&err);
    char *end = buf_string(&text);
    end[strcspn(end, "\n")] = '\0';

    uint64_t exit;
    if (parse_count(end, &exit, &err) < 0 || exit > 255)
        return report_failure(dir, end);
    cleanup_free char *status = read_value(dir, "status", &err);
    return status && streq(status, "timed-out") ? EXIT_TIMED_OUT : (int)exit;
}

/* A sandbox stands for its last run; `last` is followed once, since it may move. */
static int find_run(const char *name, struct mount_place *run, struct error *err)
{
    if (find_place(name, run, err) < 0)
        return -1;
    if (fnmatch("*/*", run->in_mount, FNM_PATHNAME) == 0) {
        cleanup_free char *last = xasprintf("%s/runs/last", run->path);
        if (find_sandbox(name, run, err) < 0 || find_place(last, run, err) < 0)
            return -1;
        if (access(run->path, F_OK) < 0)
            return error_set(err, ENOENT, "nothing has run in %s", name);
    }
    if (fnmatch("*/*/runs/*", run->in_mount, FNM_PATHNAME) != 0)
        return error_set(err, EINVAL,
                         "'%.200s' is not a run: give PROVIDER/NAME/runs/ID, or PROVIDER/NAME for "
                         "its last",
                         name);
    if (access(run->path, F_OK) < 0 && errno == ENOENT)
        return error_set(err, ENOENT, "there is no run %s", run->in_mount);
    return 0;
}

int wait_command(int argc, char **argv)
{
    next_option(argc, argv, ":", NULL);
    expect_operands(argc, 1, 1);
    struct error err;
    struct mount_place run;
    if (find_run(argv[optind], &run, &err) < 0)
        return fail(&err);
    cleanup_close int fd = open_in(run.path, "wait", O_RDONLY, &err);
    return fd < 0 ? fail(&err) : await_status(run.path, fd);
}
