#include "providers/runs/run.h"

#include "journal/capture.h"
#include "providers/runs/follow.h"
#include "providers/runs/quota.h"
#include "providers/runs/roster.h"
#include "providers/runs/transient.h"
#include "providers/sandbox/journal.h"
#include "providers/sandbox/records.h"

#include <utlist.h>

struct run *run_find(struct sandbox *sandbox, const char *id)
{
    struct run *run;
    HASH_FIND_STR(roster_of(sandbox)->runs, id, run);
    return run;
}

struct run *run_add(struct sandbox *sandbox, const char *id, struct error *err)
{
    struct roster *roster = roster_of(sandbox);
    if (!sandbox->is_listed) {
        error_format(err, ENODEV, "%s is gone", sandbox->path);
        return NULL;
    }
    if ((!sandbox->is_recorded && sandbox_save(sandbox, err) < 0) ||
        !sandbox_journal(sandbox, err) || capture_make_files(sandbox->journal, id, err) < 0)
        return NULL;

    struct run *run = NEW(struct run);
    run->sandbox = sandbox_ref(sandbox);
    run->id = xstrdup(id);
    run->references = 1;
    run->token = random_id();
    run->is_listed = true;
    run->made_at = roster->changed_at = realtime_ns();
    run->size_at_end[STDOUT] = run->size_at_end[STDERR] = INT64_MAX;
    run->origin = streq(id, "main") ? ORIGIN_MAIN : ORIGIN_NAMED;
    HASH_ADD_KEYPTR(hh, roster->runs, run->id, strlen(id), run);
    run->output_size = stored_output(sandbox, id);
    run_weigh(run);
    /* A longer number is just a name, or one mkdir could use the numbers up. */
    if (strlen(id) <= 15 && !id[strspn(id, "0123456789")])
        roster->last_number = MAX(roster->last_number, strtoull(id, NULL, 10));
    return run;
}

struct run *run_ref(struct run *run)
{
    run->references++;
    return run;
}

void run_unref(struct run *run)
{
    if (--run->references > 0)
        return;
    for_each_row (draft, run->draft)
        buf_free(draft);
    transient_close(run);
    buf_free(&run->env_names);
    free((char *)run->end.reason);
    free(run->shell);
    free(run->last_error);
    free(run->id);
    sandbox_unref(run->sandbox);
    free(run);
}

static void leave_live_list(struct run *run)
{
    struct roster *roster = roster_of(run->sandbox);
    if (!run->prev_live)
        return;
    DL_DELETE2(roster->live, run, prev_live, next_live);
    run->prev_live = NULL;
    roster->live_count--;
}

static void enter_phase(struct run *run, enum run_phase phase)
{
    struct roster *roster = roster_of(run->sandbox);
    run->phase = phase;
    if (!run->is_listed)
        return;
    if (!phase_is_live(phase)) {
        leave_live_list(run);
    } else if (!run->prev_live && !run_is_main(run)) {
        DL_APPEND2(roster->live, run, prev_live, next_live);
        roster->live_count++;
    }
    if (phase == RUN_NEW) {
        run->order = 0;
        if (roster->last == run)
            roster_find_last(roster);
        return;
    }
    /* runs/main comes before every other run, whenever it is first seen. */
    if (!run->order)
        run->order = run_is_main(run) ? 1 : MAX(roster->last_order, 1) + 1;
    roster->last_order = MAX(roster->last_order, run->order);
    roster_offer_last(run);
}

bool run_advance(struct run *run, enum run_trigger trigger)
{
    enum run_phase next = phase_after(run->phase, trigger);
    if (next == run->phase)
        return false;
    enter_phase(run, next);
    if (next == RUN_DONE) {
        run->end.processes_left = 0;
        sandbox_note_use(run->sandbox);
    }
    return true;
}

void run_resume(struct run *run, enum run_phase phase)
{
    enter_phase(run, phase);
}

void run_changed(struct run *run)
{
    op_finish_all(&run->watchers, NULL);
}

void run_set_error(struct run *run, const struct error *err)
{
    set_string(&run->last_error, err->text);
    run->error_at = realtime_ns();
    sandbox_set_error(run->sandbox, err);
}

void run_event(struct run *run, const char *type, json_t *details)
{
    struct journal *journal = run->sandbox->journal;
    struct error err;
    journal_event(journal, run->id, run->is_listed ? &run->events : NULL, type, details);
    if (journal_commit(journal, &err) < 0)
        run_set_error(run, &err);
}

void run_unlist(struct run *run)
{
    struct roster *roster = roster_of(run->sandbox);
    leave_live_list(run);
    run->is_listed = false;
    roster->changed_at = realtime_ns();
    HASH_DEL(roster->runs, run);
    run_weigh(run);
    if (roster->last == run)
        roster_find_last(roster);
    run_unfollow(run);
    timer_stop(&run->resave);
    timer_stop(&run->end_retry);
    run_changed(run);
    run_unref(run);
}
