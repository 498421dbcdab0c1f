/* Calls to the guest that name one run. */
#include "providers/link/link.h"
#include "providers/runs/follow.h"
#include "providers/runs/kill.h"
#include "providers/runs/start.h"

struct run_call {
    struct run *run;
    const char *service;
    struct buf args;
    struct op *op;
};

static void send_call(void *context, const struct error *err, struct span result)
{
    cleanup_free struct run_call *call = context;
    struct run *run = call->run;
    if (run_is_unsent(run))
        op_finish(call->op, ERROR(ESRCH, "run %s has not started", run->id));
    else if (run_is_main(run))
        op_finish(call->op, ERROR(EOPNOTSUPP, "runs/main takes only signals"));
    else
        link_call(run->sandbox->link, call->service, buf_span(&call->args), call->op);
    buf_free(&call->args);
    run_unref(run);
}

void run_call(struct run *run, const char *service, struct span more, struct op *op)
{
    struct run_call *call = NEW(struct run_call);
    *call = (struct run_call){ run_ref(run), service, .op = op };
    put_string(&call->args, run->id);
    buf_add_span(&call->args, more);
    run_await_facts(run, op_then(send_call, call));
}
