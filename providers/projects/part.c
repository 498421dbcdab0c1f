#include "providers/projects/part.h"

#include "common/json.h"
#include "common/projects.h"
#include "journal/state.h"
#include "providers/checkpoints/checkpoint.h"
#include "providers/projects/copy.h"
#include "providers/projects/history.h"
#include "providers/projects/manifest.h"
#include "providers/projects/project.h"
#include "providers/projects/reuse.h"
#include "providers/projects/save.h"
#include "providers/projects/worker.h"
#include "providers/sandbox/helper.h"
#include "providers/sandbox/journal.h"
#include "providers/sandbox/trash.h"

static const struct option_def project_options[] = {
    { "project", OPTION_TEXT, OPTION_HOLDS_PATHS },
    { "include", OPTION_TEXT, OPTION_REPEATS },
    { "exclude", OPTION_TEXT, OPTION_REPEATS },
    { 0 },
};

static int check_pattern(const struct option_value *option, struct error *err)
{
    if (!*option->text || strchr(option->text, '\n') || after_prefix(option->text, "../"))
        return error_set(err, EINVAL,
                         "%s takes one pattern for paths in the project, as in a .gitignore",
                         option->key);
    return 0;
}

/* Only the text is checked here: the path may lead through this very mount, and block the loop. */
static int check(const struct provider *provider, struct options *options, struct error *err)
{
    const char *path = options_text(options, "project", NULL);
    if (path && *path != '/' && !streq(path, "~") && !after_prefix(path, "~/"))
        return error_set(err, EINVAL,
                         "project=%.200s: write a path that starts with / or ~/, since the daemon "
                         "does not know your directory",
                         path);
    for_each_option (option, options) {
        if (!streq(option->key, "include") && !streq(option->key, "exclude"))
            continue;
        if (!path)
            return error_set(err, EINVAL,
                             "%s chooses among the files of a project: add project=PATH",
                             option->key);
        if (check_pattern(option, err) < 0)
            return -1;
    }
    return 0;
}

/* Takes the reference to `about`. */
static struct project *project_new(struct sandbox *sandbox, json_t *about)
{
    sandbox->project = NEW(struct project);
    *sandbox->project = (struct project){ sandbox, about };
    return sandbox->project;
}

static void release(struct sandbox *sandbox)
{
    if (sandbox->project)
        json_decref(sandbox->project->about);
    free(sandbox->project);
}

static json_t *values_of(const struct options *options, const char *key)
{
    json_t *values = json_array();
    for_each_option (option, options)
        if (streq(option->key, key))
            json_array_append_new(values, json_from_text(span_of(option->text)));
    return values;
}

const char *project_option_that_differs(const struct sandbox *one, const struct sandbox *other)
{
    for (const struct option_def *def = project_options; def->key; def++) {
        cleanup_json json_t *ones = values_of(&one->options, def->key);
        cleanup_json json_t *others = values_of(&other->options, def->key);
        if (!json_equal(ones, others))
            return def->key;
    }
    return NULL;
}

/* Creating. */

struct project_setup {
    struct sandbox *sandbox;
    struct op *op;
};

static void finish_setup(void *context, const struct error *err, struct span result)
{
    cleanup_free struct project_setup *setup = context;
    op_finish(setup->op, err);
    sandbox_unref(setup->sandbox);
}

/* Takes the reference to `about`. */
static void become_project(struct project_setup *setup, json_t *about)
{
    project_new(setup->sandbox, about);
    save_link_up(setup->sandbox); /* The link came up before there was a project. */
    checkpoints_refresh(setup->sandbox, op_then(finish_setup, setup));
}

static void on_copied(void *context, const struct error *err, struct span result)
{
    struct project_setup *setup = context;
    if (err) {
        finish_setup(setup, err, NO_BYTES);
        return;
    }
    json_t *about = json_loadb(result.data, result.len, 0, NULL);
    reuse_offer(setup->sandbox, about);
    become_project(setup, about);
}

static void take_over_template(struct project_setup *setup)
{
    struct error err;
    json_t *about = reuse_load_about(setup->sandbox, &err);
    if (about)
        become_project(setup, about);
    else
        finish_setup(setup, &err, NO_BYTES);
}

static void on_helper_ready(void *context, const struct error *err, struct span result)
{
    struct project_setup *setup = context;
    if (err)
        finish_setup(setup, err, NO_BYTES);
    else if (setup->sandbox->is_from_template)
        take_over_template(setup);
    else
        project_copy(setup->sandbox, op_then(on_copied, setup));
}

/* The files and checkpoints have come with the fork. What the host keeps of them never changes. */
static int inherit(struct sandbox *fork, const struct sandbox *source, struct error *err)
{
    static const char *const files[] = { MANIFEST_FILE, REPOSITORIES_FILE };
    const char *differing = project_option_that_differs(fork, source);
    if (differing)
        return error_set(err, EINVAL, "a fork has the files of its source, so leave %s out",
                         differing);
    if (!source->project)
        return 0;
    cleanup_free char *from = project_dir(source);
    cleanup_free char *to = project_dir(fork);
    for_each_row (name, files) {
        cleanup_free char *old = xasprintf("%s/%s", from, *name);
        cleanup_free char *new = xasprintf("%s/%s", to, *name);
        if (make_dirs(state_dir(), to, 0700) < 0 ||
            linkat(state_dir(), old, state_dir(), new, 0) < 0)
            return error_set(err, EIO, "cannot make %s/%s: %s", state_path(), new, strerror(errno));
    }
    project_new(fork, json_incref(source->project->about));
    save_link_up(fork);
    return 0;
}

/* A journal that has no run and no work in it passes to the next sandbox of that name. */
static void clear_inherited_journal(const struct sandbox *sandbox)
{
    static const char *const files[] = { "info", "diff" };
    for_each_row (name, files) {
        cleanup_free char *path = xasprintf("journal/%s/%s", sandbox->path, *name);
        unlinkat(state_dir(), path, 0);
    }
}

static void set_up(struct sandbox *sandbox, const struct order *order, struct op *op)
{
    struct error err;
    clear_inherited_journal(sandbox);
    if (order->source) {
        op_finish(op, inherit(sandbox, order->source, &err) < 0 ? &err : NULL);
    } else if (options_find(&sandbox->options, "project")) {
        struct project_setup *setup = NEW(struct project_setup);
        *setup = (struct project_setup){ sandbox_ref(sandbox), op };
        helper_require(sandbox, FEATURE_PROJECTS, op_then(on_helper_ready, setup));
    } else {
        op_finish(op, NULL);
    }
}

int project_check_drop(const struct sandbox *sandbox, const char *checkpoint, struct error *err)
{
    if (sandbox->project && streq(checkpoint, PROJECT_BASE))
        return error_set(err, EBUSY,
                         "checkpoint " PROJECT_BASE " stays, since the project's work is found by "
                         "comparing with it");
    return 0;
}

/* The record and `info`. */

static void load(struct sandbox *sandbox, const json_t *record)
{
    cleanup_free char *dir = project_dir(sandbox);
    cleanup_free char *scratch = xasprintf("%s/scratch", dir);
    /* A crash may have left workers' files there. */
    if (unlinkat(state_dir(), scratch, AT_REMOVEDIR) < 0 && errno == ENOTEMPTY &&
        journal_discard(scratch, &(struct error){ 0 }) == 0)
        empty_trash_soon();
    if (!json_is_object(dig(record, "project.about")))
        return;
    struct project *project = project_new(sandbox, json_incref(dig(record, "project.about")));
    project->saved_at = dig_number(record, "project.saved_at", 0);
    project->is_at_rest = dig_flag(record, "project.at_rest");
    save_load(sandbox);
}

static void save(const struct sandbox *sandbox, json_t *record)
{
    const struct project *project = sandbox->project;
    if (project)
        json_object_set_new(record, "project",
                            json_pack("{s:O, s:I, s:b}", "about", project->about, "saved_at",
                                      (json_int_t)project->saved_at, "at_rest",
                                      project->is_at_rest));
}

static void describe(const struct sandbox *sandbox, json_t *info)
{
    const struct project *project = sandbox->project;
    if (!project)
        return;
    json_t *about = json_copy(project->about);
    json_object_update_new(
        about,
        json_pack("{s:o, s:o, s:o, s:s?}", "include", values_of(&sandbox->options, "include"),
                  "exclude", values_of(&sandbox->options, "exclude"), "saved_at",
                  json_time(project->saved_at), "unsaved",
                  project->save_failure.code ? project->save_failure.text : NULL));
    json_object_set_new(info, "project", about);
}

/* Going. */

/* journal/info is for every sandbox, project or not. */
static void keep_last_info(struct sandbox *sandbox)
{
    if (sandbox->state != SB_GONE || !sandbox->journal || !sandbox->journal->dir)
        return;
    cleanup_free char *path = xasprintf("%s/info", sandbox->journal->dir);
    cleanup_json json_t *info = sandbox_info(sandbox);
    cleanup_buf struct buf text = { 0 };
    buf_add_json(&text, info, true);
    if (swap_file(state_dir(), path, buf_span(&text), 0600) < 0)
        sandbox_set_error(sandbox, ERROR(errno, "cannot write %s: %s", path, strerror(errno)));
}

static void close_project(struct sandbox *sandbox)
{
    save_close(sandbox);
    workers_cancel(sandbox, ERROR(ENODEV, "%s is no longer listed", sandbox->path));
}

const struct sandbox_part projects_part = {
    .options = project_options,
    .check = check,
    .load = load,
    .save = save,
    .describe = describe,
    .prepare = reuse_prepare,
    .set_up = set_up,
    .verb_ended = reuse_verb_ended,
    .preserve = save_before_going_down,
    .has_work_to_preserve = save_is_needed,
    .link_up = save_link_up,
    .run_ended = save_after_run,
    .lose = keep_last_info,
    .close = close_project,
    .release = release,
};
