/* sbxfs apply: its options, its questions and its report. */
#include "tools/apply/commands.h"
#include "tools/apply/commit.h"
#include "tools/apply/delivered.h"
#include "tools/apply/forbidden.h"
#include "tools/apply/pick.h"
#include "tools/apply/show.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/visible.h"

#include <stdio.h>

struct apply_options {
    bool picks, asks, is_dry_run, writes_markers, forgets;
};

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

/* `apply SANDBOX docs` would put the whole of the work below docs/. */
static int check_is_no_choice_of_paths(const struct change_source *source, const char *named,
                                       struct error *err)
{
    cleanup_free char *real = realpath(named, NULL);
    const char *project = dig_text(source->info, "project.path");
    const char *below = real && *project ? path_within(real, project) : NULL;
    const char *path = !real ? named : below && *below ? below : NULL;
    if (!path || source->paths.count || !source_has_path(source, path))
        return 0;
    return error_set(err, EINVAL,
                     "%s is a path in the project: to apply only that, write '-- %s'; to apply "
                     "everything into it, add '-- .'",
                     named, path);
}

/* A path that is simply unchanged is no mistake, and nor is a pattern that matches nothing. */
static int check_paths_exist(const struct change_source *source, const struct work_tree *tree,
                             struct error *err)
{
    for (size_t i = 0; i < source->paths.count; i++) {
        const char *path = source->paths.word[i];
        bool is_known = !*path || strpbrk(path, "*?[") || source_has_path(source, path) ||
                        faccessat(tree->fd, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
        for_each_change(change, &source->changes) is_known |= path_within(change->path, path) != 0;
        if (!is_known)
            return error_set(err, ENOENT, "nothing was applied, since neither %s nor %s has %s",
                             source->sandbox.in_mount, tree->path, path);
    }
    return 0;
}

static int open_destination(struct work_tree *tree, const struct change_source *source,
                            const char *named, bool is_dry_run, struct error *err)
{
    if (named && check_is_no_choice_of_paths(source, named, err) < 0)
        return -1;
    if (!named && !*dig_text(source->info, "project.path"))
        return error_set(err, EINVAL, "%s has no project, so name the directory to apply to",
                         source->sandbox.in_mount);
    if (work_tree_open(tree, named ? named : dig_text(source->info, "project.path"), err) < 0)
        return -1;
    if (is_dry_run && faccessat(tree->fd, STAGING_NAME "/" UNDO_LIST, F_OK, 0) == 0)
        return error_set(err, EBUSY,
                         "%s has an unfinished apply, which a real one takes back first",
                         tree->path);
    int undone = is_dry_run ? 0 : undo_unfinished(tree, err);
    if (undone > 0)
        say("took back an apply in %s that had been cut short", tree->path);
    return MIN(undone, 0);
}

/* Someone who has just read the diff expects to get that, and a run may have gone on meanwhile. */
static int check_as_shown(const struct change_source *source, const struct change_list *pending,
                          struct error *err)
{
    cleanup_changes struct change_list shown = { 0 };
    if (source_read_record(source, source->shown_subject, &shown, err) < 0)
        return -1;
    size_t count = 0;
    for_each_change(change, pending)
    {
        const struct file_change *then = changes_find(&shown, change->path);
        const struct file_change *now = changes_find(&source->changes, change->path);
        bool is_same = then && now ? version_equal(then->before, now->before) &&
                                         version_equal(then->after, now->after)
                                   : then == now;
        if (shown.count && !is_same) {
            say_of_path(change->path, "it has changed since 'sbxfs diff' showed it");
            count++;
        }
    }
    return count
               ? error_set(err, EAGAIN, "nothing was applied: run 'sbxfs diff' again, or add --ask")
               : 0;
}

/* Leaves in `pending` what the user accepts. Gives 1 if that is everything, 0 if not, or -1. */
static int choose(const struct apply_options *options, const struct work_tree *tree,
                  struct change_list *pending, struct error *err)
{
    char answer = 'p';
    if (!options->picks) {
        cleanup_buf struct buf question = { 0 };
        buf_puts(&question, "Apply this to ");
        add_visible_path(&question, tree->path);
        buf_putc(&question, '?');
        if (show_changes(pending, err) < 0)
            return -1;
        answer = ask(buf_string(&question), "yes|pick|no",
                     "yes   apply all of it\npick  choose among the hunks\nno    apply nothing");
    }
    int is_whole = answer == 'p' ? pick_hunks(pending, err) : answer == 'y';
    size_t count = 0;
    for_each_change(change, pending) if ((answer == 'y' || answer == 'p') &&
                                         !version_equal(change->before, change->after))
        pending->change[count++] = *change;
    pending->count = count;
    return is_whole;
}

static size_t say_conflicts(const struct merge_plan *plan)
{
    size_t count = 0;
    for_each_step(step, plan)
    {
        if (step->conflict) {
            cleanup_free char *text = xasprintf("conflict: %s", step->conflict);
            say_of_path(step->change.path, text);
            count++;
        }
    }
    return count;
}

static void print_writes(const struct merge_plan *plan)
{
    for_each_step(step, plan)
    {
        if (!step_writes(step))
            continue;
        cleanup_buf struct buf path = { 0 };
        add_visible_path(&path, step->change.path);
        printf("%c %s\n",
               step->has_markers            ? 'U'
               : !step->result.mode         ? 'D'
               : step->present.version.mode ? 'M'
                                            : 'A',
               buf_string(&path));
    }
}

static int refuse_forbidden(const struct work_tree *tree, const struct change_list *changes,
                            struct error *err)
{
    size_t count = say_forbidden(tree, changes);
    return count ? error_set(err, EPERM,
                             "nothing was applied, because of %zu path%s; -p or -- PATH chooses "
                             "the others",
                             count, plural(count))
                 : 0;
}

/* A rename on the host may have led to a path that was not among the changes. */
static int refuse_forbidden_writes(const struct merge_plan *plan, size_t checked, struct error *err)
{
    cleanup_changes struct change_list writes = { 0 };
    if (plan->count == checked)
        return 0;
    for_each_step(step, plan) changes_add(
        &writes, (struct file_change){ step->change.path, step->present.version, step->result });
    return refuse_forbidden(plan->tree, &writes, err);
}

static bool changes_ignore_rules(const struct merge_plan *plan)
{
    for_each_step(step, plan) if (step_writes(step) &&
                                  strcasestr(step->change.path, ".gitignore")) return true;
    return false;
}

struct finished_apply {
    const struct delivery *delivery;
    const struct merge_plan *plan;
};

static int record(void *context, struct error *err)
{
    const struct finished_apply *finished = context;
    return source_write_record(finished->plan->source, finished->plan->source->shown_subject,
                               NO_BYTES, err) < 0
               ? -1
               : delivery_record(finished->delivery, finished->plan, err);
}

static int merge_and_write(const struct apply_options *options, const struct delivery *delivery,
                           const struct work_tree *tree, const struct change_list *changes,
                           struct error *err)
{
    cleanup_plan struct merge_plan plan = { delivery->source, tree, &delivery->earlier };
    if (refuse_forbidden(tree, changes, err) < 0 || merge_plan_make(&plan, changes, err) < 0 ||
        refuse_forbidden_writes(&plan, changes->count, err) < 0)
        return -1;
    size_t conflicts = say_conflicts(&plan);
    if (conflicts && !options->writes_markers)
        return error_set(err, EEXIST,
                         "nothing was applied, because of %zu conflict%s; --markers applies the "
                         "rest, and marks those in text files",
                         conflicts, plural(conflicts));
    if (!options->is_dry_run && changes_ignore_rules(&plan) &&
        left_behind_record(&plan.left_behind, err) < 0)
        return -1;
    if (!options->is_dry_run &&
        commit_plan(&plan, record, &(struct finished_apply){ delivery, &plan }, err) < 0)
        return -1;
    print_writes(&plan);
    fflush(stdout);
    return conflicts ? error_set(err, EEXIST,
                                 "%zu conflict%s to settle; a file listed with U has markers, and "
                                 "any other is as it was",
                                 conflicts, plural(conflicts))
                     : 0;
}

/* Gives the exit status, or -1. */
static int apply(const struct apply_options *options, struct change_source *source,
                 const char *destination, struct error *err)
{
    cleanup_work_tree struct work_tree tree = { .fd = -1 };
    cleanup_delivery struct delivery delivery = { 0 };
    cleanup_changes struct change_list pending = { 0 };
    if (open_destination(&tree, source, destination, options->is_dry_run, err) < 0 ||
        source_read_changes(source, err) < 0 || check_paths_exist(source, &tree, err) < 0 ||
        delivery_open(&delivery, source, &tree, options->forgets, err) < 0)
        return -1;
    delivery_list_pending(&delivery, &pending);
    if (pending.count == 0) {
        say("%s has nothing new for %s%s%s", source->sandbox.in_mount, tree.path,
            source->paths.count ? " in those paths" : "",
            delivery.earlier.count ? "; --again repeats what was applied before" : "");
        return 0;
    }
    int is_whole = options->picks || options->asks ? choose(options, &tree, &pending, err)
                                                   : check_as_shown(source, &pending, err) ?: 1;
    if (is_whole < 0 ||
        (pending.count && merge_and_write(options, &delivery, &tree, &pending, err) < 0))
        return -1;
    return options->asks && !is_whole ? EXIT_DECLINED : 0;
}

int apply_command(int argc, char **argv)
{
    static const struct option names[] = {
        { "from", required_argument, NULL, 'f' },
        { "patch", no_argument, NULL, 'p' },
        { "ask", no_argument, NULL, 'a' },
        { "dry-run", no_argument, NULL, 'n' },
        { "markers", no_argument, NULL, 'm' },
        { "again", no_argument, NULL, 'g' },
        { 0 },
    };
    cleanup_source struct change_source source = { 0 };
    struct apply_options options = { 0 };
    argc = source_take_paths(&source, argc, argv);
    for (int option; (option = next_option(argc, argv, ":pn", names)) != -1;) {
        if (option == 'f')
            source.from = optarg;
        options.picks |= option == 'p';
        options.asks |= option == 'a';
        options.is_dry_run |= option == 'n';
        options.writes_markers |= option == 'm';
        options.forgets |= option == 'g';
    }
    expect_operands(argc, 1, 2);
    const char *destination = optind + 1 < argc ? argv[optind + 1] : NULL;
    struct error err;
    int status = source_find(&source, argv[optind], &err) < 0
                     ? -1
                     : apply(&options, &source, destination, &err);
    return status < 0 ? fail(&err) : status;
}
