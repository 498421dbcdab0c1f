/*
 * A run's record is renamed to a marker, not deleted, until the guest has dropped its spool.
 * Otherwise the next index would bring the run back.
 */
#include "providers/runs/remove.h"

#include "common/file.h"
#include "journal/journal.h"
#include "journal/state.h"
#include "providers/link/link.h"
#include "providers/runs/announce.h"
#include "providers/runs/record.h"
#include "providers/runs/roster.h"
#include "providers/sandbox/trash.h"

#include <stdio.h>
#include <utlist.h>

enum {
    TURN_MS = 4,           /* for removals, before the loop serves others */
    UNCONFIRMED_MAX = 256, /* a kill would wait behind these in the guest */
};

struct removal {
    struct sandbox *sandbox;
    char *marker;
    uint64_t token;
    struct op *op;
};

static char *marker_path(const struct sandbox *sandbox, const char *id)
{
    return xasprintf("records/%s/runs/%s.removed", sandbox->path, id);
}

/* 0 if there is no marker. */
static uint64_t marked_token(const char *marker)
{
    struct error absent;
    cleanup_json json_t *record = record_read(marker, &absent);
    return (uint64_t)dig_number(record, "token", 0);
}

static void remove_some(struct timer *timer);

/* The marker goes to the trash, since an unlink can wait for the disk and this is the loop. */
static void on_removed(void *context, const struct error *err, struct span result)
{
    cleanup_free struct removal *removal = context;
    struct roster *roster = roster_of(removal->sandbox);
    if (!err && marked_token(removal->marker) == removal->token) {
        journal_discard(removal->marker, &(struct error){ 0 });
        empty_trash_soon();
    }
    free(removal->marker);
    roster->removals--;
    if (roster->removal_queue && !roster->next_removals.handle)
        timer_start(&roster->next_removals, 1, remove_some);
    op_finish(removal->op, err);
    sandbox_unref(removal->sandbox);
}

static void tell_guest(struct sandbox *sandbox, const char *id, uint64_t token, struct op *op)
{
    struct removal *removal = NEW(struct removal);
    *removal = (struct removal){ sandbox_ref(sandbox), marker_path(sandbox, id), token, op };
    roster_of(sandbox)->removals++;
    cleanup_buf struct buf args = { 0 };
    put_string(&args, id);
    put_u64(&args, token);
    link_call(sandbox->link, SERVICE_REMOVE, buf_span(&args), op_then(on_removed, removal));
}

bool run_resend_removal(struct sandbox *sandbox, const char *id, const uint64_t *token)
{
    cleanup_free char *marker = marker_path(sandbox, id);
    uint64_t marked = marked_token(marker);
    if (!marked || (token && *token != marked))
        return false;
    tell_guest(sandbox, id, marked, op_then(NULL, NULL));
    return true;
}

static int remove_here(struct run *run, struct error *err)
{
    if (run_is_main(run))
        return error_set(err, EPERM, "runs/main goes only with its sandbox");
    if (phase_is_live(run->phase))
        return error_set(err, EBUSY, "run %s has processes: kill it first", run->id);
    cleanup_free char *journal = xasprintf("%s/runs/%s", run->sandbox->journal->dir, run->id);
    cleanup_free char *record = run_record_path(run, "json");
    cleanup_free char *marker = marker_path(run->sandbox, run->id);
    step_forget();
    if (run->phase != RUN_NEW && renameat(state_dir(), record, state_dir(), marker) < 0 &&
        errno != ENOENT)
        return error_errno(err, "cannot remove %s/%s", state_path(), record);
    /* A large marker is cut down to its token, since the guest may never confirm the removal. */
    if (run->phase != RUN_NEW && run->record_size > 4 * KIB) {
        record_write(marker, json_pack("{s:I}", "token", (json_int_t)run->token));
        step_commit(&(struct error){ 0 });
    }
    run_drop_record(run);
    run_unlist(run);
    announce_without_record(run, EVERY_JOURNAL_FILE & ~IN_RUN_FOLDER);
    int result = journal_discard(journal, err);
    empty_trash_soon();
    return result;
}

int run_remove(struct run *run, struct op *op, struct error *err)
{
    run_ref(run);
    int result = remove_here(run, err);
    if (result == 0 && run->phase != RUN_NEW && link_is_up(run->sandbox->link))
        tell_guest(run->sandbox, run->id, run->token, op);
    else
        op_finish(op, result < 0 ? err : NULL);
    run_unref(run);
    return result;
}

struct queued_removal {
    struct run *run;
    struct op *op;
    struct queued_removal *prev, *next;
};

static void finish_first_queued(struct roster *roster, bool is_cancelled)
{
    cleanup_free struct queued_removal *queued = roster->removal_queue;
    struct run *run = queued->run;
    DL_DELETE(roster->removal_queue, queued);
    if (is_cancelled && run->is_listed && run->sandbox->is_recorded)
        op_finish(queued->op, ERROR(ECANCELED, "the daemon ended first"));
    else if (is_cancelled || !run->is_listed) /* it has gone in some other way */
        op_finish(queued->op, NULL);
    else
        run_remove(run, queued->op, &(struct error){ 0 });
    run_unref(run);
}

static void remove_some(struct timer *timer)
{
    struct roster *roster = container_of(timer, struct roster, next_removals);
    uint64_t began = monotonic_ms();
    while (roster->removal_queue && roster->removals < UNCONFIRMED_MAX) {
        if (monotonic_ms() - began >= TURN_MS) {
            timer_start(timer, 1, remove_some);
            return;
        }
        finish_first_queued(roster, false);
    }
}

void run_remove_in_turn(struct run *run, struct op *op)
{
    struct roster *roster = roster_of(run->sandbox);
    struct queued_removal *queued = NEW(struct queued_removal);
    *queued = (struct queued_removal){ run_ref(run), op };
    DL_APPEND(roster->removal_queue, queued);
    timer_start(&roster->next_removals, 1, remove_some);
}

void roster_cancel_removals(struct sandbox *sandbox)
{
    struct roster *roster = roster_of(sandbox);
    timer_stop(&roster->next_removals);
    while (roster->removal_queue)
        finish_first_queued(roster, true);
}
