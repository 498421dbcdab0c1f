/* A sandbox's runs and shells, kept in step with the guest's index of them. */
#include "providers/runs/run.h"

enum {
    SHELLS_MAX = 1024,
    FOLLOWED_MAX = 2 * LIVE_RUNS_MAX,
    SECOND_LOOK_MS = 250,
};

#define INDEX_ENTRY_MAX (2 * MIB)

struct roster *roster_of(struct sandbox *sandbox)
{
    if (!sandbox->roster)
        sandbox->roster = NEW(struct roster);
    return sandbox->roster;
}

bool sandbox_has_live_runs(const struct sandbox *sandbox)
{
    return sandbox->roster && sandbox->roster->unfinished;
}

struct shell *shell_find(struct sandbox *sandbox, const char *name)
{
    struct shell *shell;
    HASH_FIND_STR(roster_of(sandbox)->shells, name, shell);
    return shell;
}

static void forget_shells(struct roster *roster)
{
    struct shell *shell = roster->shells;
    HASH_CLEAR(hh, roster->shells);
    for (struct shell *next; shell; shell = next) {
        next = shell->hh.next;
        buf_free(&shell->env_names);
        free(shell->cwd);
        free(shell->name);
        free(shell);
    }
}

/* Another run has its name now. Its journal stays, as ID~N. */
static void supersede(struct run *run)
{
    run_ref(run);
    run_abandon(run, OUTCOME_LOST, "it was started again before its end was seen");
    if (run->is_listed) {
        run_drop_record(run);
        roster_weigh_archive(run->sandbox, run->id);
        journal_archive_run(run->sandbox->journal, run->id);
        run_unlist(run);
    }
    run_unref(run);
}

static int open_index(struct sandbox *sandbox, struct error *err);

static void forget_index(struct roster *roster)
{
    roster->index = NULL;
    roster->is_current = roster->is_behind = false;
    roster->owed = 0;
    buf_free(&roster->partial);
    soon_stop(&roster->repay);
    timer_stop(&roster->second_look);
}

/* The index is read again from its start, for the runs that were passed over. */
static void look_again(struct timer *timer)
{
    struct roster *roster = container_of(timer, struct roster, second_look);
    struct sandbox *sandbox = roster->index->owner;
    struct error err;
    if (roster->unfinished + roster->removals > LIVE_RUNS_MAX ||
        (!roster->is_behind && roster_check_room(sandbox, &err) < 0)) {
        timer_start(timer, SECOND_LOOK_MS, look_again);
        return;
    }
    channel_close(roster->index, ERROR(ECANCELED, "it is asked for again"), NO_BYTES);
    forget_index(roster);
    if (open_index(sandbox, &err) < 0)
        op_finish_all(&roster->awaiting_index, &err);
}

/* After one run, all that follow it are passed over too, so that they keep their order. */
static bool passes_over(struct sandbox *sandbox)
{
    struct roster *roster = roster_of(sandbox);
    struct error err;
    if (roster->second_look.handle)
        return true;
    roster->is_behind = roster->unfinished + roster->removals >= FOLLOWED_MAX;
    if (roster->is_behind)
        error_format(&err, EDQUOT, "%d others have not finished", FOLLOWED_MAX);
    else if (roster_check_room(sandbox, &err) == 0)
        return false;
    sandbox_set_error(sandbox,
                      ERROR(EDQUOT, "the sandbox has runs that are not listed yet: %s", err.text));
    timer_start(&roster->second_look, SECOND_LOOK_MS, look_again);
    return true;
}

static int on_run(struct sandbox *sandbox, struct reader *in, struct error *err)
{
    const char *id = get_string(in);
    uint64_t token = get_u64(in);
    if (in->bad || check_name("run", id, err) < 0)
        return error_set(err, EPROTO, "a run with a malformed name");
    struct run *run = run_find(sandbox, id);
    bool is_known = run && run->phase != RUN_NEW && (!run->is_done || run->token == token);
    if (is_known || passes_over(sandbox))
        return 0;
    if (run && run->is_done)
        supersede(steal(&run));
    if (run_settle_removal(sandbox, id, &token))
        return 0;
    if (!run && !(run = run_add(sandbox, id, err))) {
        sandbox_set_error(sandbox, err);
        return 0;
    }
    /* Another mount started it; the first record of its spool says what it is. */
    for_each_row (draft, run->draft)
        buf_free(draft);
    run->token = token;
    run->output_limit = 0;
    run_enter(run, RUN_SUBMITTED);
    run_keep(run);
    run_follow(run);
    return 0;
}

static int on_shell(struct sandbox *sandbox, struct reader *in, struct error *err)
{
    struct roster *roster = roster_of(sandbox);
    const char *name = get_string(in);
    uint8_t status = get_u8(in);
    const char *cwd = get_string(in);
    struct span names = get_bytes(in);
    struct shell *shell = shell_find(sandbox, name);
    if (in->bad || status > SHELL_DEAD || check_name("shell", name, err) < 0)
        return error_set(err, EPROTO, "a malformed shell");
    if (!shell && HASH_COUNT(roster->shells) >= SHELLS_MAX)
        return 0;
    if (!shell) {
        shell = NEW(struct shell);
        shell->name = xstrdup(name);
        HASH_ADD_KEYPTR(hh, roster->shells, shell->name, strlen(name), shell);
    }
    shell->status = status;
    free(shell->cwd);
    shell->cwd = xstrndup(cwd, PATH_MAX);
    buf_clear(&shell->env_names);
    for (const char *each; shell->env_names.len < 64 * KIB && (each = list_next(&names));)
        buf_printf(&shell->env_names, "%.255s\n", each);
    return 0;
}

static int on_current(struct sandbox *sandbox, struct reader *in, struct error *err)
{
    struct roster *roster = roster_of(sandbox);
    roster->is_current |= !roster->is_behind;
    return 0;
}

static int take_entries(struct sandbox *sandbox, struct span bytes, struct error *err)
{
    static int (*const handlers[])(struct sandbox *, struct reader *, struct error *) = {
        [INDEX_RUN] = on_run,
        [INDEX_SHELL] = on_shell,
        [INDEX_CURRENT] = on_current,
    };
    struct message entry;
    int found;
    while ((found = message_collect(&sandbox->roster->partial, &bytes, INDEX_ENTRY_MAX, &entry)) >
           0)
        if (entry.type < ARRAY_LEN(handlers) && handlers[entry.type] &&
            handlers[entry.type](sandbox, &entry.body, err) < 0)
            return -1;
    return found < 0 ? error_set(err, EPROTO, "an index entry that is too long") : 0;
}

/* Not at once, or a guest that does not wait for credit could hold the loop for long. */
static void repay(struct soon *soon)
{
    struct roster *roster = container_of(soon, struct roster, repay);
    channel_consumed(roster->index, roster->owed);
    roster->owed = 0;
}

static void on_index(struct channel *channel, struct span bytes)
{
    struct sandbox *sandbox = channel->owner;
    struct error err;
    sandbox->roster->owed += bytes.len;
    soon_start(&sandbox->roster->repay, repay);
    if (take_entries(sandbox, bytes, &err) < 0)
        link_distrust(sandbox->link, &err);
    else if (sandbox->roster->is_current)
        op_finish_all(&sandbox->roster->awaiting_index, NULL);
}

static void on_index_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct roster *roster = roster_of(channel->owner);
    forget_index(roster);
    op_finish_all(&roster->awaiting_index,
                  err ? err : ERROR(EREMOTEIO, "the helper ended its index"));
}

/* A small window, since each run in it makes files here. */
static int open_index(struct sandbox *sandbox, struct error *err)
{
    static const struct channel_ops ops = { 16 * KIB, .data = on_index, .closed = on_index_closed };
    struct roster *roster = roster_of(sandbox);
    if (roster->index || roster->is_attaching)
        return 0;
    roster->is_attaching = true;
    roster->index = link_open(sandbox->link, SERVICE_INDEX, NO_BYTES, &ops, sandbox, err);
    roster->is_attaching = false;
    return roster->index ? 0 : -1;
}

void roster_attach(struct sandbox *sandbox)
{
    struct error err;
    if (open_index(sandbox, &err) < 0 || !sandbox_has_live_runs(sandbox))
        return;
    struct run *run, *next;
    HASH_ITER (hh, sandbox->roster->runs, run, next)
        if (!run->is_main)
            run_follow(run);
}

void roster_sync(struct sandbox *sandbox, struct op *op)
{
    struct roster *roster = roster_of(sandbox);
    struct error err;
    if (roster->is_current)
        op_finish(op, NULL);
    else if (open_index(sandbox, &err) < 0)
        op_finish(op, &err);
    else
        op_wait(&roster->awaiting_index, op);
}

void roster_lose(struct sandbox *sandbox)
{
    if (!sandbox->roster)
        return;
    for (struct shell *shell = sandbox->roster->shells; shell; shell = shell->hh.next)
        shell->status = SHELL_DEAD;
    /* By name, since whoever waits for one run may remove any other. */
    cleanup_words struct words ids = { 0 };
    for (struct run *run = sandbox->roster->runs; run; run = run->hh.next)
        if (run->phase != RUN_NEW && !run->is_done && (!run->is_main || sandbox->state == SB_GONE))
            words_add(&ids, run->id);
    cleanup_free char *reason = xasprintf("its sandbox %s before its end was seen%s%s",
                                          sandbox->state == SB_GONE ? "was gone" : "stopped",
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
    roster->last = NULL;
    while (roster->runs)
        run_unlist(roster->runs);
    forget_shells(roster);
}

struct run *roster_main(struct sandbox *sandbox)
{
    struct run *run = run_find(sandbox, "main");
    uint64_t token = sandbox->main_token;
    struct error err;
    if (!token || (run && run->token == token) || !sandbox->provider->driver->follow_main)
        return run;
    if (run)
        supersede(run);
    if (!(run = run_add(sandbox, "main", &err))) {
        sandbox_set_error(sandbox, &err);
        return NULL;
    }
    run->token = token;
    run_enter(run, RUN_SUBMITTED);
    run_keep(run);
    return run;
}
