#include "providers/projects/save.h"

#include "common/projects.h"
#include "journal/state.h"
#include "providers/projects/commits.h"
#include "providers/projects/diff.h"
#include "providers/projects/project.h"
#include "providers/projects/worker.h"
#include "providers/sandbox/journal.h"
#include "providers/sandbox/records.h"

/* In the project's directory while a save is owed that the last mount had no time for. */
#define DUE_FILE "due"

/* After a run, a save waits for some times as long as the last one took, so that many short runs
 * share one and saving takes little of the sandbox's time. */
enum {
    DELAY_FACTOR = 10,
    DELAY_LEAST_MS = 250,
    DELAY_MOST_MS = 30000,
};

/* A provider may expire a sandbox in the middle of a long run, so its work is saved meanwhile. */
enum {
    WATCH_MS = 5000,
    WHILE_BUSY_MS = 60000,
};

static void begin_save(struct project *project);

static char *due_path(const struct sandbox *sandbox)
{
    cleanup_free char *dir = project_dir(sandbox);
    return xasprintf("%s/" DUE_FILE, dir);
}

static void note_failure(struct project *project, const struct error *err)
{
    if (!project->save_failure.code || !streq(project->save_failure.text, err->text))
        sandbox_event(project->sandbox, "project.unsaved", json_pack("{s:s}", "reason", err->text));
    project->save_failure = *err;
}

static void on_due(struct timer *timer)
{
    struct project *project = container_of(timer, struct project, delay);
    if (lifecycle_reach(project->sandbox, &(struct error){ 0 }) > 0)
        begin_save(project);
}

static void schedule(struct project *project)
{
    if (project->is_due && !project->is_saving && !project->delay.handle &&
        project->sandbox->is_listed)
        timer_start(&project->delay,
                    MIN(MAX(DELAY_FACTOR * project->took_ms, DELAY_LEAST_MS), DELAY_MOST_MS),
                    on_due);
}

static void watch_runs(struct timer *timer)
{
    struct project *project = container_of(timer, struct project, watch);
    if (!link_is_up(project->sandbox->link))
        return;
    timer_start(timer, WATCH_MS, watch_runs);
    if (sandbox_is_busy(project->sandbox) &&
        (!project->began_at || monotonic_ms() - project->began_at >= WHILE_BUSY_MS)) {
        project->is_due = true;
        schedule(project);
    }
}

static void on_saved(void *context, const struct error *err, struct span result)
{
    struct project *project = context;
    struct sandbox *sandbox = project->sandbox;
    project->took_ms = monotonic_ms() - project->began_at;
    if (!err) {
        project->saved_at = realtime_ns();
        project->save_failure.code = 0;
        sandbox_keep(sandbox);
    } else if (sandbox->is_listed) {
        note_failure(project, err);
    }
    op_finish_all(&project->waiters, err);
    project->is_saving = false;
    if (project->next_waiters)
        begin_save(project);
    else
        schedule(project);
    sandbox_unref(sandbox);
}

struct diff_step {
    struct sandbox *sandbox;
    char *journal;
    struct op *diff, *commits; /* parts of the save */
};

/* The diff's walk finds the new repositories, even if the diff then proves too large. */
static void on_diff_written(void *context, const struct error *err, struct span result)
{
    cleanup_free struct diff_step *step = context;
    cleanup_free char *journal = step->journal;
    op_finish(step->diff, err);
    if (step->sandbox->is_listed)
        commits_save_found(step->sandbox, journal, step->commits);
    else
        op_finish(step->commits, ERROR(ENODEV, "%s is gone", step->sandbox->path));
}

static void on_flushed(void *context, const struct error *err, struct span result)
{
    struct project *project = context;
    struct sandbox *sandbox = project->sandbox;
    struct error failure;
    const struct journal *journal = err ? NULL : sandbox_journal(sandbox, &failure);
    if (!journal || !journal->dir) {
        on_saved(project,
                 err       ? err
                 : journal ? ERROR(ENOENT, "it has no journal")
                           : &failure,
                 NO_BYTES);
        return;
    }
    cleanup_free char *diff = xasprintf("%s/diff", journal->dir);
    struct gather *gather = gather_begin(op_then(on_saved, project));
    struct diff_step *step = NEW(struct diff_step);
    *step = (struct diff_step){ sandbox, xstrdup(journal->dir) };
    step->diff = gather_part(gather);
    step->commits = gather_part(gather);
    diff_write(sandbox, PROJECT_BASE, NULL, diff, op_then(on_diff_written, step));
    commits_save(sandbox, journal->dir, gather_part(gather));
    gather_end(gather);
}

static void begin_save(struct project *project)
{
    timer_stop(&project->delay);
    project->waiters = steal(&project->next_waiters);
    project->is_saving = true;
    project->is_due = false;
    project->began_at = monotonic_ms();
    sandbox_flush(sandbox_ref(project->sandbox), op_then(on_flushed, project));
}

/* A save that is under way may have missed the last changes, so `op` waits for a new one. */
static void save_now(struct project *project, struct op *op)
{
    op_wait(&project->next_waiters, op);
    if (!project->is_saving)
        begin_save(project);
}

struct last_save {
    struct project *project;
    bool deletes, can_be_refused;
    struct op *op;
};

/* A stop leaves the files where they are, so it goes on. A later destroy tries again. */
static void on_last_save(void *context, const struct error *err, struct span result)
{
    cleanup_free struct last_save *last = context;
    last->project->sandbox->has_unsaved_work = err != NULL;
    if (!last->deletes) {
        last->project->is_at_rest = !err;
        op_finish(last->op, NULL);
    } else if (err && last->can_be_refused) {
        op_finish(last->op,
                  ERROR(err->code,
                        "nothing was deleted, since its work could not be saved ('force' goes on "
                        "without it): %s",
                        err->text));
    } else {
        op_finish(last->op, err ? ERROR(err->code, "its work was not saved: %s", err->text) : NULL);
    }
}

bool save_is_needed(const struct sandbox *sandbox)
{
    if (!sandbox->project || sandbox_was_never_made(sandbox))
        return false;
    return !sandbox->project->is_at_rest || sandbox->state != SB_STOPPED;
}

void save_before_going_down(struct sandbox *sandbox, const struct order *order, struct op *op)
{
    sandbox->has_unsaved_work = save_is_needed(sandbox);
    if (!sandbox->has_unsaved_work) {
        op_finish(op, NULL);
        return;
    }
    struct last_save *last = NEW(struct last_save);
    *last = (struct last_save){ sandbox->project, order->verb == VERB_DESTROY,
                                !order->force && !order->persists, op };
    if (sandbox->state != SB_FAILED) {
        save_now(sandbox->project, op_then(on_last_save, last));
        return;
    }
    const struct error *why =
        ERROR(EHOSTDOWN, "it has failed, and its journal has only the last save");
    note_failure(sandbox->project, why);
    on_last_save(last, why, NO_BYTES);
}

void save_after_run(struct sandbox *sandbox, const char *run)
{
    if (sandbox->project) {
        sandbox->project->is_due = true;
        schedule(sandbox->project);
    }
}

void save_link_up(struct sandbox *sandbox)
{
    struct project *project = sandbox->project;
    if (!project)
        return;
    if (project->is_at_rest) {
        project->is_at_rest = false;
        sandbox_keep(sandbox);
    }
    if (!project->watch.handle && sandbox->is_listed)
        timer_start(&project->watch, WATCH_MS, watch_runs);
    schedule(project);
}

void save_load(struct sandbox *sandbox)
{
    cleanup_free char *due = due_path(sandbox);
    sandbox->project->is_due = unlinkat(state_dir(), due, 0) == 0;
}

void save_close(struct sandbox *sandbox)
{
    struct project *project = sandbox->project;
    if (!project)
        return;
    timer_stop(&project->delay);
    timer_stop(&project->watch);
    if (!project->is_due && !project->is_saving)
        return;
    cleanup_free char *due = due_path(sandbox);
    if (sandbox->is_recorded)
        mknodat(state_dir(), due, S_IFREG | 0600, 0);
    else if (project->is_saving) /* A forced destroy has stopped waiting for it. */
        note_failure(project, ERROR(ETIMEDOUT, "it was destroyed before the save had finished"));
}
