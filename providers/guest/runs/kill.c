/* Kills, and the wait for their confirmation. */
#include "providers/guest/runs/run.h"
#include "providers/guest/runs/runs.h"
#include "providers/guest/runs/shell.h"

#include <utlist.h>

enum {
    CONFIRM_MS = 10000
};

#define GRACE_MAX_MS ((uint64_t)INT64_MAX / 2)

struct kill {
    struct channel *channel;
    char *run, *shell;   /* with neither, it is for every run */
    uint64_t last_order; /* what starts later is not waited for */
    struct guest_timer deadline;
    struct kill *prev, *next;
};

static struct kill *kills;
static void (*on_shut_down)(void);

static void kill_free(struct kill *kill)
{
    DL_DELETE(kills, kill);
    timer_stop(&kill->deadline);
    free(kill->run);
    free(kill->shell);
    free(kill);
}

static bool is_target(const struct kill *kill, const struct guest_run *run)
{
    return run->entry->order <= kill->last_order && (!kill->run || streq(kill->run, run->spec.id));
}

/* The name of a run or shell that is still there, or NULL. */
static const char *find_survivor(const struct kill *kill)
{
    if (kill->shell)
        return shell_has_processes(kill->shell, kill->last_order) ? kill->shell : NULL;
    const struct guest_run *run;
    DL_FOREACH (live_runs, run)
        if (is_target(kill, run))
            return run->spec.id;
    return NULL;
}

void kills_review(void)
{
    struct kill *kill, *next;
    DL_FOREACH_SAFE (kills, kill, next) {
        if (find_survivor(kill))
            continue;
        channel_close(kill->channel, NULL, NO_BYTES);
        kill_free(kill);
    }
    if (on_shut_down && !live_runs && !shell_has_processes(NULL, UINT64_MAX))
        steal (&on_shut_down)();
}

static void on_deadline(struct guest_timer *timer)
{
    struct kill *kill = container_of(timer, struct kill, deadline);
    const char *survivor = find_survivor(kill);
    struct error err;
    error_format(&err, ETIMEDOUT,
                 "%s %s still has processes %d s after SIGKILL: they are another user's, or stuck "
                 "in the kernel; the helper keeps trying",
                 kill->shell ? "shell" : "run", survivor ? survivor : "", CONFIRM_MS / 1000);
    channel_close(kill->channel, survivor ? &err : NULL, NO_BYTES);
    kill_free(kill);
}

static void on_closed(struct channel *channel, const struct error *err, struct span result)
{
    kill_free(channel->owner);
}

static struct kill *kill_new(struct channel *channel, uint64_t grace_ms)
{
    static const struct channel_ops ops = { .closed = on_closed };
    struct kill *kill = NEW(struct kill);
    kill->channel = channel;
    kill->last_order = roster_last();
    timer_start(&kill->deadline, grace_ms + CONFIRM_MS, on_deadline);
    DL_APPEND(kills, kill);
    channel_accept(channel, &ops, kill);
    return kill;
}

static uint64_t get_grace(struct reader *args)
{
    uint64_t ms = get_u64(args);
    return MIN(ms, GRACE_MAX_MS);
}

void kill_service(struct channel *channel, struct reader *args)
{
    const char *id = get_string(args);
    uint64_t grace_ms = get_grace(args);
    const char *failure = get_string(args);
    const struct index_item *entry = roster_find(id);
    bool is_another_run = entry && args->rest.len && get_u64(args) != entry->token;
    if (refuse_bad_args(channel, args))
        return;
    if (is_another_run) {
        channel_close(channel, NULL, NO_BYTES);
        return;
    }
    struct kill *kill = kill_new(channel, grace_ms);
    set_string(&kill->run, *id ? id : NULL);
    struct guest_run *run;
    DL_FOREACH (live_runs, run) {
        if (is_target(kill, run) && *failure)
            run_fail(run, "%s", failure);
        else if (is_target(kill, run))
            run_kill(run, OUTCOME_KILLED, NULL, grace_ms);
    }
    kills_review();
}

void kill_shell_service(struct channel *channel, struct reader *args)
{
    const char *name = get_string(args);
    uint64_t grace_ms = get_grace(args);
    if (refuse_bad_args(channel, args))
        return;
    kill_new(channel, grace_ms)->shell = xstrdup(name);
    shell_kill(name, grace_ms);
    kills_review();
}

bool is_shutting_down(void)
{
    return on_shut_down;
}

void runs_shut_down(void (*done)(void))
{
    struct guest_run *run;
    DL_FOREACH (live_runs, run)
        run_kill(run, OUTCOME_KILLED, "the sandbox was stopped", 0);
    shell_kill(NULL, 0);
    on_shut_down = done;
    kills_review();
}
