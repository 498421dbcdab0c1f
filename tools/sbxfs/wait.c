/* sbxfs wait, and how a run's end becomes an exit status. */
#include "common/file.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/run.h"
#include "tools/sbxfs/target.h"

#include <stdio.h>
#include <sys/resource.h>

int run_ending_open(struct run_ending *ending, int held, const char *dir, struct error *err)
{
    *ending = (struct run_ending){ dir, open_at(held, dir, "wait", O_RDONLY, err), -1 };
    if (ending->wait < 0)
        return -1;
    ending->info = open_at(held, dir, "info", O_RDONLY, &(struct error){ 0 });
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
    const char *run = ending->name ? ending->name : "the run";
    uint64_t exit;
    if (ending->infos)
        json_array_append(ending->infos, info);
    if (parse_count(end, &exit, &err) < 0 || exit > 255) {
        say("%s %s%s%s", run, streq(end, "lost") ? "was lost" : "failed", *reason ? ": " : "",
            reason);
        return EXIT_NO_STATUS;
    }
    if (*reason)
        say("%s ended with %s: %s", run, end, reason);
    return streq(dig_text(info, "status"), "timed-out") ? EXIT_TIMED_OUT : (int)exit;
}

struct awaited_run {
    char *dir, *name;
    struct run_ending ending;
};

static int open_awaited(struct awaited_run *awaited, const char *name, struct error *err)
{
    struct mount_place run;
    if (find_run(name, &run, err) < 0)
        return -1;
    awaited->dir = xstrdup(run.path);
    awaited->name = xstrdup(run.in_mount);
    return run_ending_open(&awaited->ending, -1, awaited->dir, err);
}

/* All are opened before any is waited for, so that none can be pruned or displaced meanwhile. */
static int await_all(const struct words *names, bool is_list, json_t *infos)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    cleanup_free struct awaited_run *runs = xcalloc(names->count, sizeof *runs);
    int first_failure = 0;
    struct error err;
    for (size_t i = 0; i < names->count; i++) {
        runs[i].ending = (struct run_ending){ .wait = -1, .info = -1 };
        if (open_awaited(&runs[i], names->word[i], &err) < 0)
            first_failure = fail(&err);
    }
    for (struct awaited_run *run = runs; run < runs + names->count; run++) {
        if (run->ending.wait >= 0) {
            run->ending.name = is_list ? run->name : NULL;
            run->ending.infos = infos;
            int status = await_status(&run->ending);
            first_failure = first_failure ? first_failure : status;
            if (is_list && !infos)
                printf("%s %d\n", run->name, status);
            fflush(stdout);
        }
        run_ending_close(&run->ending);
        free(run->dir);
        free(run->name);
    }
    return first_failure;
}

int wait_command(int argc, char **argv)
{
    static const struct option options[] = {
        { "label", required_argument, NULL, 'l' },
        { "json", no_argument, NULL, 'j' },
        { 0 },
    };
    cleanup_words struct words labels = { 0 }, names = { 0 };
    json_auto_t *infos = NULL;
    for (int option; (option = next_option(argc, argv, ":l:", options)) != -1;) {
        if (option == 'l')
            labels_add(&labels, optarg);
        else if (!infos)
            infos = json_array();
    }
    expect_operands(argc, labels.count ? 0 : 1, INT_MAX);
    while (optind < argc)
        words_add(&names, argv[optind++]);
    size_t named = names.count;
    struct error err;
    if (labels.count && find_labelled(&labels, &names, &err) < 0)
        return fail(&err);
    if (labels.count && names.count == named)
        return fail(ERROR(ENOENT, "no sandbox has those labels"));
    int status = await_all(&names, labels.count || names.count > 1, infos);
    if (infos)
        print_json(infos);
    return status;
}
