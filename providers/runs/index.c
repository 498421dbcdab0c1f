#include "providers/runs/index.h"

#include "providers/link/link.h"
#include "providers/runs/follow.h"
#include "providers/runs/quota.h"
#include "providers/runs/record.h"
#include "providers/runs/remove.h"
#include "providers/runs/roster.h"
#include "providers/runs/shells.h"

#include <utlist.h>

enum {
    FOLLOWED_MAX = 2 * LIVE_RUNS_MAX,
    REREAD_MS = 250,
};

#define INDEX_ENTRY_MAX (2 * MIB)

static int open_index(struct sandbox *sandbox, struct error *err);

static void forget_index(struct roster *roster)
{
    roster->index.channel = NULL;
    roster->index.is_current = roster->index.is_behind = false;
    roster->index.credit_owed = 0;
    buf_free(&roster->index.partial);
    soon_stop(&roster->index.return_credit);
    timer_stop(&roster->index.reread);
}

/* The index is read again from its start, for the runs that were passed over. */
static void reread(struct timer *timer)
{
    struct roster *roster = container_of(timer, struct roster, index.reread);
    struct sandbox *sandbox = roster->index.channel->owner;
    struct error err;
    if (roster->live_count + roster->removals > LIVE_RUNS_MAX ||
        (!roster->index.is_behind && roster_check_room(sandbox, &err) < 0)) {
        timer_start(timer, REREAD_MS, reread);
        return;
    }
    channel_close(roster->index.channel, ERROR(ECANCELED, "it is asked for again"), NO_BYTES);
    forget_index(roster);
    if (open_index(sandbox, &err) < 0)
        op_finish_all(&roster->index.waiters, &err);
}

/* After one run, all that follow it are passed over too, so that they keep their order. */
static bool passes_over(struct sandbox *sandbox)
{
    struct roster *roster = roster_of(sandbox);
    struct error err;
    if (roster->index.reread.handle)
        return true;
    roster->index.is_behind = roster->live_count + roster->removals >= FOLLOWED_MAX;
    if (roster->index.is_behind)
        error_format(&err, EDQUOT, "%d others have not finished", FOLLOWED_MAX);
    else if (roster_check_room(sandbox, &err) == 0)
        return false;
    sandbox_set_error(sandbox,
                      ERROR(EDQUOT, "the sandbox has runs that are not listed yet: %s", err.text));
    timer_start(&roster->index.reread, REREAD_MS, reread);
    return true;
}

static int on_run(struct sandbox *sandbox, struct reader *in, struct error *err)
{
    const char *id = get_string(in);
    uint64_t token = get_u64(in);
    uint32_t flags = in->rest.len ? get_u32(in) : 0;
    if (in->bad || check_name("run", id, err) < 0)
        return error_set(err, EPROTO, "a run with a malformed name");
    struct run *run = run_find(sandbox, id);
    bool is_known = run && run->phase != RUN_NEW && (run->phase != RUN_DONE || run->token == token);
    /* Another mount has pruned ours and used its name again. Ours must reach its end first. */
    if (is_known && run->token != token && run_has_started(run) && !run_is_main(run))
        timer_start(&roster_of(sandbox)->index.reread, REREAD_MS, reread);
    if (is_known)
        return 0;
    if (flags & RUN_TRANSIENT) { /* it is another mount's, unless it has been removed here */
        run_resend_removal(sandbox, id, &token);
        return 0;
    }
    if (passes_over(sandbox))
        return 0;
    if (run && run->phase == RUN_DONE)
        roster_supersede(steal(&run));
    if (run_resend_removal(sandbox, id, &token))
        return 0;
    if (!run && !(run = run_add(sandbox, id, err))) {
        sandbox_set_error(sandbox, err);
        return 0;
    }
    /* Another mount started it; the first record of its spool says what it is. */
    for_each_row (draft, run->draft)
        buf_free(draft);
    run->token = token;
    run->flags = flags & RUN_ATTENDED;
    run->output_limit = 0;
    run_advance(run, ON_SUBMITTED);
    run_keep(run);
    run_follow(run);
    return 0;
}

static int on_current(struct sandbox *sandbox, struct reader *in, struct error *err)
{
    struct roster *roster = roster_of(sandbox);
    roster->index.is_current |= !roster->index.is_behind;
    return 0;
}

static int take_entries(struct sandbox *sandbox, struct span bytes, struct error *err)
{
    static int (*const handlers[])(struct sandbox *, struct reader *, struct error *) = {
        [INDEX_RUN] = on_run,
        [INDEX_SHELL] = shell_update,
        [INDEX_CURRENT] = on_current,
    };
    struct message entry;
    int found;
    while ((found = message_collect(&sandbox->roster->index.partial, &bytes, INDEX_ENTRY_MAX,
                                    &entry)) > 0)
        if (entry.type < ARRAY_LEN(handlers) && handlers[entry.type] &&
            handlers[entry.type](sandbox, &entry.body, err) < 0)
            return -1;
    return found < 0 ? error_set(err, EPROTO, "an index entry that is too long") : 0;
}

/*
 * Credit is returned later in the turn. Otherwise a guest that does not wait for credit could keep
 * the loop busy for long.
 */
static void return_credit(struct soon *soon)
{
    struct roster *roster = container_of(soon, struct roster, index.return_credit);
    channel_consumed(roster->index.channel, roster->index.credit_owed);
    roster->index.credit_owed = 0;
}

static void on_index(struct channel *channel, struct span bytes)
{
    struct sandbox *sandbox = channel->owner;
    struct error err;
    sandbox->roster->index.credit_owed += bytes.len;
    soon_start(&sandbox->roster->index.return_credit, return_credit);
    if (take_entries(sandbox, bytes, &err) < 0)
        link_distrust(sandbox->link, &err);
    else if (sandbox->roster->index.is_current)
        op_finish_all(&sandbox->roster->index.waiters, NULL);
}

static void on_index_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct roster *roster = roster_of(channel->owner);
    forget_index(roster);
    op_finish_all(&roster->index.waiters,
                  err ? err : ERROR(EREMOTEIO, "the helper ended its index"));
}

/* The window is small, since each run in it makes files here. */
static int open_index(struct sandbox *sandbox, struct error *err)
{
    static const struct channel_ops ops = { 16 * KIB, .data = on_index, .closed = on_index_closed };
    struct roster *roster = roster_of(sandbox);
    if (roster->index.channel || roster->index.is_opening)
        return 0;
    roster->index.is_opening = true;
    roster->index.channel = link_open(sandbox->link, SERVICE_INDEX, NO_BYTES, &ops, sandbox, err);
    roster->index.is_opening = false;
    return roster->index.channel ? 0 : -1;
}

void roster_attach(struct sandbox *sandbox)
{
    struct error err;
    if (open_index(sandbox, &err) < 0 || !sandbox_has_live_runs(sandbox))
        return;
    struct run *run, *next;
    DL_FOREACH_SAFE2 (sandbox->roster->live, run, next, next_live)
        run_follow(run);
}

void roster_sync(struct sandbox *sandbox, struct op *op)
{
    struct roster *roster = roster_of(sandbox);
    struct error err;
    if (roster->index.is_current)
        op_finish(op, NULL);
    else if (open_index(sandbox, &err) < 0)
        op_finish(op, &err);
    else
        op_wait(&roster->index.waiters, op);
}
