/* sbxfs work: from a project's directory to reviewed changes. In any doubt the sandbox is kept. */
#include "tools/apply/commands.h"
#include "tools/apply/pick.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/new_sandbox.h"
#include "tools/sbxfs/subprocess.h"
#include "tools/sbxfs/work_ignored.h"
#include "tools/sbxfs/work_report.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#define CHOICES "apply|pick|view|keep|discard"
#define CHOICES_HELP                                                                               \
    "apply    merge all of the changes into your directory, and destroy the sandbox\n"             \
    "pick     choose among the hunks\n"                                                            \
    "view     read the changes\n"                                                                  \
    "keep     leave the sandbox as it is, for later\n"                                             \
    "discard  destroy the sandbox, and apply nothing more"

struct work_session {
    const char *provider;
    bool applies, keeps, records;
    bool has_project, chooses_programs; /* among the user's options */
    struct buf options;
    char **command; /* ends in NULL, and is empty for a shell */

    struct mount_place sandbox;
    struct buf refs, history; /* before the command, and what is new after it */
    struct ignored_files ignored;
};

static void session_free(struct work_session *work)
{
    buf_free(&work->options);
    buf_free(&work->refs);
    buf_free(&work->history);
    words_free(&work->ignored.tops);
    words_free(&work->ignored.git_dirs);
}

static void read_arguments(int argc, char **argv, struct work_session *work)
{
    static const struct option names[] = {
        { "option", required_argument, NULL, 'o' }, { "provider", required_argument, NULL, 'p' },
        { "apply", no_argument, NULL, 'a' },        { "keep", no_argument, NULL, 'k' },
        { "record", no_argument, NULL, 'R' },       { 0 },
    };
    for (int option; (option = next_option(argc, argv, "+:o:", names)) != -1;) {
        work->applies |= option == 'a';
        work->keeps |= option == 'k';
        work->records |= option == 'R';
        if (option == 'p')
            work->provider = optarg;
        if (option != 'o')
            continue;
        work->has_project |= is_option(optarg, "project");
        work->chooses_programs |=
            is_option(optarg, "tools") || is_option(optarg, "image") || is_option(optarg, "from");
        sandbox_option_add(&work->options, optarg);
    }
    if (work->applies && work->keeps)
        usage_error("give --apply or --keep, not both");
    work->command = argv + optind;
}

/* `sbxfs mount` also takes over from a daemon that has died. */
static int find_or_mount(struct mount_line *mount, struct error *err)
{
    const char *named = getenv("SBXFS_MOUNT");
    bool is_found = mount_find(NULL, mount, err) == 0;
    cleanup_free char *stats = is_found ? read_value(mount->path, "stats", err) : NULL;
    if (stats)
        return 0;
    if (!is_found && (err->code == ENOTUNIQ || (!named && !getenv("HOME"))))
        return -1;
    cleanup_free char *path = is_found          ? xstrdup(mount->path)
                              : named && *named ? xstrdup(named)
                                                : xasprintf("%s/sbx", getenv("HOME"));
    say("mounting %s", path);
    if (is_found ? SUBCOMMAND("mount", "--state", mount->state_dir, path)
                 : SUBCOMMAND("mount", path))
        return error_set(err, EIO, "cannot mount %s; 'sbxfs doctor' checks this machine", path);
    return mount_find(path, mount, err);
}

/* An empty `allow` admits nothing, like no network, but has each attempt written down. */
static void watch_network(const struct work_session *work)
{
    struct error unimportant;
    json_auto_t *info = read_json(work->sandbox.path, "info", &unimportant);
    if (streq(dig_text(info, "limits.network"), "none") && !dig(info, "options.network") &&
        !dig(info, "options.allow") && !dig(info, "options.deny"))
        control(work->sandbox.path, "ctl/set", "allow=", NULL, &unimportant);
}

/* The user's own tools are only a default, which gives way to an image in the configuration. */
static int create_with_tools(const struct work_session *work, struct error *err)
{
    if (streq(work->provider, "local") && !work->chooses_programs) {
        cleanup_buf struct buf options = { 0 };
        buf_add_span(&options, buf_span(&work->options));
        sandbox_option_add(&options, (char[]){ "tools=host" });
        if (create_sandbox(&work->sandbox, buf_span(&options), err) == 0)
            return 0;
        if (err->code != EINVAL || !strstr(err->text, "tools"))
            return -1;
        say("going on without your tools: %s", err->text);
    }
    return create_sandbox(&work->sandbox, buf_span(&work->options), err);
}

static int create(struct work_session *work, struct error *err)
{
    struct mount_line mount;
    cleanup_free char *here = getcwd(NULL, 0);
    if (!here)
        return error_errno(err, "cannot find the current directory");
    if (find_or_mount(&mount, err) < 0)
        return -1;
    cleanup_free char *name = invent_sandbox_name(work->provider, here);
    cleanup_free char *path = xasprintf("%s/%s", mount.path, name);
    if (find_sandbox_place(path, &work->sandbox, err) < 0)
        return -1;
    if (!work->has_project)
        sandbox_option_add(&work->options, (char[]){ "project=." });

    subprocess_catch_signals();
    say("creating %s", name);
    if (create_with_tools(work, err) == 0) {
        watch_network(work);
        say_unused_loopback_rules(&work->sandbox);
        history_note(&work->sandbox, &work->refs);
    } else if (err->code != EINTR) {
        return -1;
    }
    if (!subprocess_take_signal())
        return 0;
    /* Nothing has run yet, so there is no work to lose. */
    if (control(path, "ctl/destroy", "force", NULL, err) < 0 && err->code != ENOENT)
        return error_prefix(err, "%s may still exist", name);
    return error_set(err, EINTR, "interrupted before anything had run");
}

static bool has_terminal(void)
{
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

static int run_there(const struct work_session *work)
{
    cleanup_words struct words args = { 0 };
    words_add(&args, *work->command ? "run" : "shell");
    if (*work->command)
        words_add(&args, has_terminal() ? "-it" : "-i");
    if (work->records)
        words_add(&args, "--record");
    words_add(&args, work->sandbox.path);
    words_add(&args, "--");
    for (char **word = work->command; *word; word++)
        words_add(&args, *word);
    return subprocess_run((const char *const *)args.word, NULL);
}

/* Gives 1, 0 or -1. */
static int has_changes(const struct work_session *work, struct error *err)
{
    cleanup_close int fd = open_in(work->sandbox.path, "diffs/base", O_RDONLY, err);
    ssize_t got = fd < 0 ? -1 : read(fd, &(char){ 0 }, 1);
    return fd >= 0 && got < 0 ? explain_failure(work->sandbox.path, "diffs/base", err) : (int)got;
}

/* What the command left behind must not change the files between the review and the destroy. */
static void end_leftovers(const struct work_session *work)
{
    struct error err;
    json_auto_t *info = read_json(work->sandbox.path, "info", &err);
    size_t i;
    json_t *id;
    json_array_foreach (dig(info, "runs.lingering"), i, id) {
        cleanup_free char *run =
            xasprintf("%s/runs/%s", work->sandbox.path, json_string_value(id) ?: "");
        control(run, "ctl/kill", "term 2s", NULL, &err);
    }
}

static void print_history(const struct work_session *work, const char *heading)
{
    if (work->history.len)
        printf("%s\n%.*s", heading, (int)work->history.len, work->history.data);
    fflush(stdout);
}

/* Gives whether all of the changes have been applied. */
static bool apply_changes(const struct work_session *work, bool picks)
{
    const char *path = work->sandbox.path;
    int status = picks ? SUBCOMMAND("apply", path, "--ask", "--patch") : SUBCOMMAND("apply", path);
    if (status == EXIT_DECLINED) {
        say("these changes are still only in the sandbox:");
        SUBCOMMAND("apply", path, "--dry-run");
    } else if (status != 0) {
        say("to give it options or paths, answer keep and then run 'sbxfs apply %s'",
            work->sandbox.in_mount);
    }
    return status == 0;
}

/* Each of these four gives whether the sandbox is gone. */

static bool destroy(const struct work_session *work, bool was_applied)
{
    struct error err;
    if (control(work->sandbox.path, "ctl/destroy", "if-unused", NULL, &err) < 0) {
        say("%s", err.text);
        return false;
    }
    say_what_is_saved(&work->sandbox, was_applied);
    return true;
}

/* If the command changed the ignore rules, what they now hide may be its work. */
static bool destroy_after_apply(const struct work_session *work)
{
    if (!work->ignored.tops.count || !work->ignored.have_rules_changed)
        return destroy(work, true);
    say("the ignore rules were changed in the sandbox, so those files may be work: 'sbxfs pull' "
        "fetches them");
    return false;
}

static bool discard(const struct work_session *work)
{
    print_history(work, "This would also discard:");
    if (work->history.len &&
        ask("Discard these?", "yes|no", "yes  destroy the sandbox\nno   go back") != 'y')
        return false;
    return destroy(work, false);
}

static bool ask_what_to_do(const struct work_session *work)
{
    const char *path = work->sandbox.path;
    while (!subprocess_take_signal()) {
        char answer = ask("What now?", CHOICES, CHOICES_HELP);
        switch (answer) {
        case 'a':
        case 'p':
            if (apply_changes(work, answer == 'p'))
                return destroy_after_apply(work);
            break;
        case 'v':
            SUBCOMMAND("diff", path);
            subprocess_take_signal(); /* Ctrl-C in the pager is no answer */
            break;
        case 'd':
            if (discard(work))
                return true;
            break;
        default:
            return false;
        }
    }
    return false;
}

/* Gives whether the sandbox is gone. *status is the command's, and changes if --apply fails. */
static bool conclude(struct work_session *work, int *status)
{
    const char *path = work->sandbox.path;
    bool asks = !work->applies && !work->keeps && has_terminal();
    bool applies = work->applies && *status == 0;
    if (asks || applies)
        end_leftovers(work);
    struct error err;
    int changed = has_changes(work, &err);
    if (changed < 0 || ignored_files_find(&work->sandbox, &work->ignored, &err) < 0) {
        say("%s", err.text);
        *status = applies ? EXIT_NO_STATUS : *status;
        return false;
    }
    history_describe(&work->sandbox, buf_string(&work->refs), &work->history);
    history_add_objects(&work->ignored.git_dirs, &work->history);
    if (!changed)
        say("there are no changes to apply");
    else if (!applies)
        SUBCOMMAND("diff", path, "--stat");
    print_history(work, "New in its git history:");
    ignored_files_say(&work->ignored);

    if (applies && changed && SUBCOMMAND("apply", path) != 0) {
        *status = EXIT_NO_STATUS;
        return false;
    }
    bool has_news = changed || work->history.len || work->ignored.tops.count;
    if (applies || (asks && !has_news && *status == 0))
        return destroy_after_apply(work);
    if (work->applies)
        say("nothing was applied, since the command exited with %d", *status);
    return asks && ask_what_to_do(work);
}

int work_command(int argc, char **argv)
{
    __attribute__((cleanup(session_free))) struct work_session work = { "local" };
    read_arguments(argc, argv, &work);
    struct error err;
    if (create(&work, &err) < 0)
        return fail(&err);
    int status = run_there(&work), signal = subprocess_take_signal();
    say_refused_connections(&work.sandbox);
    /* After Ctrl-C the command may have exited with 0, but its work is not finished. */
    work.keeps |= signal && work.applies;
    work.applies &= !signal;
    if (signal == SIGHUP || signal == SIGTERM || !conclude(&work, &status))
        say_how_to_go_on(&work.sandbox);
    return status;
}
