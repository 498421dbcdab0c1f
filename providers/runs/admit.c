/* Giving a new run its name or its number. */
#include "providers/link/link.h"
#include "providers/runs/quota.h"
#include "providers/runs/record.h"
#include "providers/runs/roster.h"
#include "providers/runs/start.h"
#include "providers/sandbox/journal.h"
#include "providers/sandbox/lifecycle.h"

#include <inttypes.h>

static int check_has_room(struct sandbox *sandbox, struct error *err)
{
    if (roster_of(sandbox)->live_count >= LIVE_RUNS_MAX)
        return error_set(err, EDQUOT, "%s has %d runs that have not finished: wait, or kill some",
                         sandbox->path, LIVE_RUNS_MAX);
    return journal_room(sandbox, err) ? 0 : -1;
}

int check_takes_runs(struct sandbox *sandbox, struct error *err)
{
    if (sandbox->intent == INTENT_DESTROY)
        return error_set(err, ENODEV, "%s is being destroyed", sandbox->path);
    if (sandbox->roster && sandbox->roster->restores)
        return error_set(err, EBUSY, "%s is restoring a checkpoint", sandbox->path);
    if (lifecycle_is_stopping(sandbox))
        return error_set(err, EHOSTDOWN, "%s is being stopped", sandbox->path);
    return lifecycle_reach(sandbox, err) < 0 ? -1 : check_has_room(sandbox, err);
}

static struct run *add_recorded(struct sandbox *sandbox, const char *id, enum run_origin origin,
                                struct error *err)
{
    struct run *run = roster_check_room(sandbox, err) < 0 ? NULL : run_add(sandbox, id, err);
    if (!run)
        return NULL;
    run->origin = origin;
    if (origin == ORIGIN_NUMBERED)
        run_advance(run, ON_ADMITTED);
    if (run_commit(run, err) == 0)
        return run;
    run_unlist(run);
    return NULL;
}

struct run *run_make(struct sandbox *sandbox, const char *id, struct error *err)
{
    if (check_name("run", id, err) < 0)
        return NULL;
    if (lifecycle_reach(sandbox, err) < 0 && err->code == ENODEV)
        return NULL;
    return add_recorded(sandbox, id, ORIGIN_NAMED, err);
}

struct admission {
    struct sandbox *sandbox;
    admitted_fn *admitted;
    void *context;
    int tries;
};

static void on_reserved(void *context, const struct error *failure, struct span result);

/* The guest gives the numbers, since another mount may be starting runs too. */
static void reserve(struct admission *admission)
{
    cleanup_buf struct buf args = { 0 };
    struct error err;
    put_u64(&args, roster_of(admission->sandbox)->last_number + 1);
    if (check_takes_runs(admission->sandbox, &err) < 0)
        on_reserved(admission, &err, NO_BYTES);
    else
        link_call(admission->sandbox->link, SERVICE_RESERVE, buf_span(&args),
                  op_then(on_reserved, admission));
}

static void on_reserved(void *context, const struct error *failure, struct span result)
{
    struct admission *admission = context;
    struct sandbox *sandbox = admission->sandbox;
    uint64_t number = get_u64(&(struct reader){ .rest = result });
    cleanup_free char *id = xasprintf("%" PRIu64, number);
    struct error err;
    struct run *run = NULL;
    if (failure) {
        /* The outcome is not in doubt, since at most a number has been used up. */
        error_format(&err, failure->code == ETIMEDOUT ? EHOSTUNREACH : failure->code, "%s",
                     failure->text);
    } else if (!number) {
        error_format(&err, EREMOTEIO, "the helper gave no run number");
    } else if (run_find(sandbox, id) && admission->tries++ < 3) {
        reserve(admission); /* mkdir took it meanwhile */
        return;
    } else if (run_find(sandbox, id)) {
        error_format(&err, EREMOTEIO, "the helper keeps giving run numbers that are in use");
    } else if (check_takes_runs(sandbox, &err) == 0) {
        run = add_recorded(sandbox, id, ORIGIN_NUMBERED, &err);
    }
    admission->admitted(admission->context, run ? run_ref(run) : NULL, run ? NULL : &err);
    sandbox_unuse(sandbox);
    sandbox_unref(sandbox);
    free(admission);
}

void run_admit(struct sandbox *sandbox, admitted_fn *admitted, void *context)
{
    struct admission *admission = NEW(struct admission);
    *admission = (struct admission){ sandbox_ref(sandbox), admitted, context };
    sandbox_use(sandbox);
    reserve(admission);
}
