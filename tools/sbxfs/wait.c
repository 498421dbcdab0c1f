/* sbxfs wait, and how a run's end becomes an exit status. */
#include "common/file.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/run.h"
#include "tools/sbxfs/tree.h"

#include <fnmatch.h>

int run_ending_open(struct run_ending *ending, const char *dir, struct error *err)
{
    *ending = (struct run_ending){ dir, open_in(dir, "wait", O_RDONLY, err), -1 };
    if (ending->wait < 0)
        return -1;
    ending->info = open_in(dir, "info", O_RDONLY, &(struct error){ 0 });
    return 0;
}

void run_ending_close(struct run_ending *ending)
{
    close_at(&ending->wait);
    close_at(&ending->info);
}

/* Another user of the mount may not read `info`, and gets only the status. */
static json_t *read_info(const struct run_ending *ending)
{
    cleanup_buf struct buf text = { 0 };
    if (ending->info >= 0 && read_all(ending->info, 16 * MIB, &text) == 0)
        return json_loads(buf_string(&text), 0, NULL);
    cleanup_free char *status = read_value(ending->dir, "status", &(struct error){ 0 });
    return json_pack("{s:s*}", "status", status);
}

int await_status(const struct run_ending *ending)
{
    struct error err;
    cleanup_buf struct buf text = { 0 };
    if (read_all(ending->wait, KIB, &text) < 0 && explain_failure(ending->dir, "wait", &err) < 0)
        return fail(&err);
    char *end = buf_string(&text);
    end[strcspn(end, "\n")] = '\0';

    json_auto_t *info = read_info(ending);
    const char *reason = dig_text(info, "reason");
    uint64_t exit;
    if (parse_count(end, &exit, &err) < 0 || exit > 255) {
        say("the run %s%s%s", streq(end, "lost") ? "was lost" : "failed", *reason ? ": " : "",
            reason);
        return EXIT_NO_STATUS;
    }
    if (*reason)
        say("the run ended with %s: %s", end, reason);
    return streq(dig_text(info, "status"), "timed-out") ? EXIT_TIMED_OUT : (int)exit;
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
    cleanup_run_ending struct run_ending ending;
    return run_ending_open(&ending, run.path, &err) < 0 ? fail(&err) : await_status(&ending);
}
