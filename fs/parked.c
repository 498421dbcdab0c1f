/* Requests that wait, and their interrupts. */
#include "common/file.h"
#include "fs/tree.h"

#include <signal.h>

enum {
    SECOND_LOOK_MS = 50
};

static uint64_t signal_mask(const char *status, const char *label)
{
    const char *line = strstr(status, label);
    return line ? strtoull(line + strlen(label), NULL, 16) : UINT64_MAX;
}

bool has_only_news_pending(fuse_req_t req)
{
    static const int news[] = { SIGCHLD, SIGWINCH, SIGURG, SIGCONT, SIGPROF, SIGVTALRM };
    cleanup_free char *path = xasprintf("/proc/%d/status", fuse_req_ctx(req)->pid);
    cleanup_buf struct buf text = { 0 };
    if (read_file(AT_FDCWD, path, MIB, &text) < 0)
        return false;
    const char *status = buf_string(&text);
    uint64_t pending = signal_mask(status, "\nSigPnd:") | signal_mask(status, "\nShdPnd:");
    pending &= ~signal_mask(status, "\nSigBlk:");
    for_each_row (number, news)
        pending &= ~(UINT64_C(1) << (*number - 1));
    return pending == 0;
}

static void parked_free(struct parked *parked)
{
    timer_stop(&parked->second_look);
    buf_free(&parked->op.result);
    free(parked->name);
    free(parked);
}

static void look_at_signals(struct timer *timer)
{
    struct parked *parked = container_of(timer, struct parked, second_look);
    if (parked->is_brief && has_only_news_pending(parked->io.req)) {
        timer_start(timer, SECOND_LOOK_MS, look_at_signals);
        return;
    }
    if (parked->interrupted)
        parked->interrupted(parked);
    else
        fuse_reply_err(parked->io.req, EINTR);
    parked->io.req = NULL;
    if (parked->list) {
        op_leave(parked->list, &parked->op);
        parked_free(parked);
    }
}

/* libfuse holds the request's lock here, so the answer waits for the loop. */
static void on_interrupt(fuse_req_t req, void *context)
{
    struct parked *parked = context;
    timer_start(&parked->second_look, 0, look_at_signals);
}

static void on_done(struct op *op, const struct error *err)
{
    struct parked *parked = container_of(op, struct parked, op);
    if (parked->io.req) {
        fuse_req_interrupt_func(parked->io.req, NULL, NULL);
        parked->resume(parked, err);
    }
    parked_free(parked);
}

struct parked *park(const struct io *io, void (*resume)(struct parked *, const struct error *))
{
    struct parked *parked = NEW(struct parked);
    parked->op.done = on_done;
    parked->io = *io;
    parked->node = io->handle ? io->handle->node : NULL;
    parked->resume = resume;
    fuse_req_interrupt_func(io->req, on_interrupt, parked);
    return parked;
}

struct parked *park_on(struct op **list, const struct io *io,
                       void (*resume)(struct parked *, const struct error *))
{
    struct parked *parked = park(io, resume);
    parked->list = list;
    op_wait(list, &parked->op);
    return parked;
}

void park_to_prepare(fuse_req_t req, const struct tree_node *node, int flags,
                     void (*resume)(struct parked *, const struct error *))
{
    struct parked *parked = park(&(struct io){ req }, resume);
    parked->node = node;
    parked->flags = flags;
    parked->is_brief = true;
    if (node->key.entry->prepare)
        node->key.entry->prepare(&node->place, &parked->op);
    else
        op_finish(&parked->op, NULL);
}
