/* A call to the guest: a channel whose bytes and result are gathered for one waiter. */
#include "providers/core/core.h"

struct call {
    struct sandbox *sandbox;
    struct op *op;
    uint64_t mark;
};

static void on_call_data(struct channel *channel, struct span bytes)
{
    struct call *call = channel->owner;
    buf_add_span(&call->op->result, bytes);
    if (call->op->result.len < 64 * MIB)
        channel_consumed(channel, bytes.len);
    else
        link_distrust(call->sandbox, ERROR(EPROTO, "an answer of over 64 MiB"));
}

static void on_call_closed(struct channel *channel, const struct error *err, struct span result)
{
    cleanup_free struct call *call = channel->owner;
    bool is_unsent = err && err->code == ETIMEDOUT && !link_was_up_since(call->sandbox, call->mark);
    link_count_call(call->sandbox, -1);
    buf_add_span(&call->op->result, result);
    op_finish(call->op, is_unsent ? ERROR(EHOSTUNREACH, "%s", err->text) : err);
    sandbox_unref(call->sandbox);
}

void link_call(struct sandbox *sandbox, const char *service, struct span args, struct op *op)
{
    static const struct channel_ops ops = { MIB, .data = on_call_data, .closed = on_call_closed };
    cleanup_free struct call *call = NEW(struct call);
    struct error err;
    if (!link_open(sandbox, service, args, &ops, call, &err)) {
        op_finish(op, &err);
        return;
    }
    link_count_call(sandbox, +1);
    *steal(&call) = (struct call){ sandbox_ref(sandbox), op, link_mark(sandbox) };
}
