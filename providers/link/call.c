/* A call to the helper: a channel whose bytes and result are gathered for one waiter. */
#include "providers/link/internal.h"

#define TEXT_MAX (64 * MIB)

enum {
    MS_PER_CALL_AHEAD = 10,
    BYTES_PER_MS = 8, /* on the slowest link that is of use */
};

/* Any other is answered at once, and with its result alone. */
static const struct service_traits {
    const char *name;
    bool may_take_long, sends_text;
} services[] = {
    { SERVICE_KILL, true }, /* a kill has a deadline of its own */
    { SERVICE_KILL_SHELL, true },
    { SERVICE_INPUT, true },
    { SERVICE_EOF, true },
    { SERVICE_CHECKPOINT, true },
    { SERVICE_RESTORE_PATHS, true },
    { SERVICE_AWAIT_CHECKPOINTS, true },
    { SERVICE_DROP_CHECKPOINT, true },
    { SERVICE_CHANGES, true, true },
};

struct link_call {
    struct link *link;
    const char *service;
    struct op *op;
    struct channel *channel;
    uint64_t mark;
    struct timer deadline;
    uint64_t patience_ms;
};

static void end_call(struct link_call *call, const struct error *err)
{
    timer_stop(&call->deadline);
    link_count_call(call->link, -1);
    op_finish(call->op, err);
    call->link->events->unref(call->link->sandbox);
    free(call);
}

static void give_up(struct link_call *call, const struct error *why)
{
    channel_close(call->channel, why, NO_BYTES);
    buf_free(&call->op->result);
    end_call(call, why);
}

static void on_call_data(struct channel *channel, struct span bytes)
{
    struct link_call *call = channel->owner;
    if (call->op->result.len + bytes.len > TEXT_MAX) {
        give_up(call,
                ERROR(EFBIG, "the list of %s is over %zu MiB", call->service, TEXT_MAX / MIB));
        return;
    }
    buf_add_span(&call->op->result, bytes);
    channel_consumed(channel, bytes.len);
}

static void on_stray_data(struct channel *channel, struct span bytes)
{
    const struct link_call *call = channel->owner;
    link_distrust(call->link, ERROR(EPROTO, "it sent data in answer to '%s'", call->service));
}

static void on_call_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct link_call *call = channel->owner;
    /* An earlier message of the same read broke the protocol, so this answer is not believed. */
    if (!err && !link_is_up(call->link))
        err = link_trouble(call->link);
    bool is_unsent = err && err->code == ETIMEDOUT && !link_was_up_since(call->link, call->mark);
    buf_add_span(&call->op->result, result);
    end_call(call, is_unsent ? ERROR(EHOSTUNREACH, "%s", err->text) : err);
}

/* For a helper that keeps the link alive and does not answer. A broken link has its own deadline.
 */
static void on_deadline(struct timer *timer)
{
    struct link_call *call = container_of(timer, struct link_call, deadline);
    const struct link *link = call->link;
    bool has_had_time =
        link_was_up_since(link, call->mark) && !link->waiting &&
        monotonic_ms() - link->events->changed_at(link->sandbox) >= call->patience_ms;
    if (!has_had_time)
        timer_start(timer, call->patience_ms, on_deadline);
    else
        give_up(call, ERROR(ETIMEDOUT, "the helper in %s has not answered '%s' in %.0f s",
                            link->name, call->service, (double)call->patience_ms / 1000));
}

static struct service_traits service_named(const char *name)
{
    for_each_row (service, services)
        if (streq(service->name, name))
            return *service;
    return (struct service_traits){ name };
}

void link_call(struct link *link, const char *service, struct span args, struct op *op)
{
    /* Even one that sends nothing needs a window: a worker's end is seen only where there is room.
     */
    static const struct channel_ops plain = { KIB, on_stray_data, .closed = on_call_closed };
    static const struct channel_ops with_text = { MIB, on_call_data, .closed = on_call_closed };
    const struct service_traits kind = service_named(service);
    struct link_call *call = NEW(struct link_call);
    struct error err;
    struct channel *channel =
        link_open(link, service, args, kind.sends_text ? &with_text : &plain, call, &err);
    if (!channel) {
        free(call);
        op_finish(op, &err);
        return;
    }
    uint64_t ahead = (uint64_t)link_count_call(link, +1);
    link->events->ref(link->sandbox);
    *call = (struct link_call){ link, kind.name, op, channel, link_mark(link) };
    call->patience_ms =
        link_timeout_ms + ANSWER_GRACE_MS + ahead * MS_PER_CALL_AHEAD + args.len / BYTES_PER_MS;
    if (!kind.may_take_long)
        timer_start(&call->deadline, call->patience_ms, on_deadline);
}
