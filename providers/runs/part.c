#include "providers/runs/part.h"

#include "providers/runs/index.h"
#include "providers/runs/kill.h"
#include "providers/runs/record.h"
#include "providers/runs/roster.h"
#include "providers/runs/shells.h"
#include "providers/sandbox/part.h"

enum {
    STOP_GRACE_MS = 2000
};

static void load(struct sandbox *sandbox, const json_t *record)
{
    if (sandbox->journal)
        roster_load(sandbox);
}

static uint64_t stored_bytes(const struct sandbox *sandbox)
{
    const struct roster *roster = sandbox->roster;
    return roster ? roster->listed.disk + roster->archived_bytes : 0;
}

/* A stop leaves the log of runs/main with the provider, and a destroy takes it away. */
static void drain(struct sandbox *sandbox, const struct order *order, struct op *op)
{
    bool destroys = order->verb == VERB_DESTROY;
    struct run *main_run = destroys ? roster_main(sandbox) : NULL;
    if (sandbox_has_live_runs(sandbox) && destroys)
        roster_kill(sandbox, 0, op);
    else if (sandbox_has_live_runs(sandbox))
        roster_drain(sandbox, STOP_GRACE_MS, op);
    else if (main_run && main_run->phase != RUN_DONE)
        run_kill(main_run, 0, op);
    else
        op_finish(op, NULL);
}

/* An idle shell is not work, but its variables and directory live in the helper. */
static bool has_live_shell(const struct sandbox *sandbox)
{
    const struct shell *shell = sandbox->roster ? sandbox->roster->shells : NULL;
    while (shell && shell->status == SHELL_DEAD)
        shell = shell->hh.next;
    return shell != NULL;
}

static void release(struct sandbox *sandbox)
{
    free(sandbox->roster);
}

const struct sandbox_part runs_part = {
    .load = load,
    .describe = roster_describe,
    .journal_bytes = stored_bytes,
    .drain = drain,
    .link_up = roster_attach,
    .is_busy = sandbox_has_live_runs,
    .has_state_in_helper = has_live_shell,
    .lose = roster_lose,
    .close = roster_close,
    .release = release,
};
