/*
 * Removing a run. Its record is renamed, not deleted, until the guest has dropped its spool:
 * otherwise the next index would bring the run back.
 */
#include "common/file.h"
#include "journal/state.h"
#include "journal/step.h"
#include "providers/runs/run.h"
#include "providers/sandbox/trash.h"

#include <stdio.h>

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

static void on_removed(void *context, const struct error *err, struct span result)
{
    cleanup_free struct removal *removal = context;
    if (!err && marked_token(removal->marker) == removal->token)
        unlinkat(state_dir(), removal->marker, 0);
    free(removal->marker);
    roster_of(removal->sandbox)->removals--;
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

bool run_settle_removal(struct sandbox *sandbox, const char *id, const uint64_t *token)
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
    if (run->is_main)
        return error_set(err, EPERM, "runs/main goes only with its sandbox");
    if (run->phase != RUN_NEW && !run->is_done)
        return error_set(err, EBUSY, "run %s has processes: kill it first", run->id);
    cleanup_free char *journal = xasprintf("%s/runs/%s", run->sandbox->journal->dir, run->id);
    cleanup_free char *record = run_record_path(run, "json");
    cleanup_free char *marker = marker_path(run->sandbox, run->id);
    step_forget();
    if (run->phase != RUN_NEW && renameat(state_dir(), record, state_dir(), marker) < 0 &&
        errno != ENOENT)
        return error_errno(err, "cannot remove %s/%s", state_path(), record);
    if (run->phase != RUN_NEW && run->record_size > 4 * KIB) { /* the guest may never confirm */
        record_write(marker, json_pack("{s:I}", "token", (json_int_t)run->token));
        step_commit(&(struct error){ 0 });
    }
    run_drop_record(run);
    run_unlist(run);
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
