#include "providers/runs/roster.h"

#include "journal/journal.h"
#include "providers/runs/announce.h"
#include "providers/runs/ending.h"
#include "providers/runs/info.h"
#include "providers/runs/quota.h"
#include "providers/runs/record.h"
#include "providers/runs/remove.h"
#include "providers/runs/shells.h"
#include "providers/runs/start.h"
#include "providers/sandbox/expiry.h"

struct roster *roster_of(struct sandbox *sandbox)
{
    if (!sandbox->roster)
        sandbox->roster = NEW(struct roster);
    return sandbox->roster;
}

bool sandbox_has_live_runs(const struct sandbox *sandbox)
{
    return sandbox->roster && sandbox->roster->live_count;
}

int roster_check_unused(struct sandbox *sandbox, struct error *err)
{
    for (const struct run *run = roster_of(sandbox)->runs; run; run = run->hh.next)
        if (run->phase != RUN_DONE && !run_is_main(run))
            return error_set(err, EBUSY, "%s is in use by run %s", sandbox->path, run->id);
    return 0;
}

/* It takes time only for live runs, so that `sbxfs top` need not look at those that have ended. */
void roster_describe(const struct sandbox *sandbox, json_t *info)
{
    const struct roster *roster = sandbox->roster;
    const struct run *main_run = NULL;
    const struct run *last = roster ? roster->last : NULL;
    json_t *running = json_array(), *lingering = json_array();
    size_t total = 0;
    if (roster) {
        HASH_FIND_STR(roster->runs, "main", main_run);
        total = HASH_COUNT(roster->runs) - (main_run != NULL);
    }
    for (const struct run *run = roster ? roster->live : NULL; run; run = run->next_live)
        if (run_has_started(run))
            json_array_append_new(run_has_ended(run) ? lingering : running, json_string(run->id));
    json_t *about_last =
        last ? json_pack("{s:s, s:s, s:o?}", "id", last->id, "status", run_status(last), "exit",
                         run_has_ended(last) ? end_exit_json(&last->end) : NULL)
             : NULL;
    json_object_set_new(info, "runs",
                        json_pack("{s:I, s:o, s:o, s:o?}", "total", (json_int_t)total, "running",
                                  running, "lingering", lingering, "last", about_last));
}

bool sandbox_is_past_ttl(const struct sandbox *sandbox)
{
    int64_t expires_at = sandbox_expires_at(sandbox);
    return expires_at && expires_at <= realtime_ns();
}

/* A look with `sbxfs run` must not take the place of the job that someone else is waiting for. */
static bool displaces(const struct run *run, const struct run *last)
{
    bool is_job = !(run->flags & RUN_ATTENDED), last_is_job = !(last->flags & RUN_ATTENDED);
    return is_job == last_is_job ? run->order >= last->order : is_job;
}

void roster_offer_last(struct run *run)
{
    struct roster *roster = roster_of(run->sandbox);
    if (run->order && (!roster->last || displaces(run, roster->last)))
        roster->last = run;
}

void roster_find_last(struct roster *roster)
{
    roster->last = NULL;
    for (struct run *run = roster->runs; run; run = run->hh.next)
        roster_offer_last(run);
}

void roster_supersede(struct run *run)
{
    run_ref(run);
    run_abandon(run, OUTCOME_LOST, "it was started again before its end was seen");
    if (run->is_listed) {
        run_drop_record(run);
        roster_weigh_archive(run->sandbox, run->id);
        journal_archive_run(run->sandbox->journal, run->id);
        run_unlist(run);
        announce_without_record(run, EVERY_JOURNAL_FILE & ~IN_RUN_FOLDER);
    }
    run_unref(run);
}

struct run *roster_main(struct sandbox *sandbox)
{
    struct run *run = run_find(sandbox, "main");
    uint64_t token = sandbox->main_token;
    struct error err;
    if (!token || (run && run->token == token) || !sandbox->provider->driver->follow_main)
        return run;
    if (run)
        roster_supersede(run);
    if (!(run = run_add(sandbox, "main", &err))) {
        sandbox_set_error(sandbox, &err);
        return NULL;
    }
    run->token = token;
    run_advance(run, ON_SUBMITTED);
    run_keep(run);
    return run;
}

void roster_lose(struct sandbox *sandbox)
{
    if (!sandbox->roster)
        return;
    for (struct shell *shell = sandbox->roster->shells; shell; shell = shell->hh.next)
        shell->status = SHELL_DEAD;
    /* The runs are looked up by name, since whoever waits for one run may remove any other. */
    cleanup_words struct words ids = { 0 };
    for (struct run *run = sandbox->roster->runs; run; run = run->hh.next)
        if (phase_is_live(run->phase) && (!run_is_main(run) || sandbox->state == SB_GONE))
            words_add(&ids, run->id);
    cleanup_free char *reason = xasprintf("its sandbox %s before its end was seen%s%s",
                                          sandbox_is_past_ttl(sandbox) ? "reached its ttl"
                                          : sandbox->state == SB_GONE  ? "was gone"
                                                                       : "stopped",
                                          sandbox->reason.code ? ": " : "",
                                          sandbox->reason.code ? sandbox->reason.text : "");
    for (size_t i = 0; i < ids.count; i++) {
        struct run *run = run_find(sandbox, ids.word[i]);
        if (run)
            run_abandon(run, run_is_unsent(run) ? OUTCOME_FAILED : OUTCOME_LOST, reason);
    }
}

void roster_close(struct sandbox *sandbox)
{
    struct roster *roster = sandbox->roster;
    if (!roster)
        return;
    roster_cancel_removals(sandbox);
    roster->last = NULL;
    while (roster->runs) {
        struct run *run = run_ref(roster->runs);
        run_unlist(run);
        if (!sandbox->is_recorded) /* otherwise the next mount goes on from the records */
            announce_without_record(run, EVERY_JOURNAL_FILE);
        run_unref(run);
    }
    shells_forget(sandbox);
}
