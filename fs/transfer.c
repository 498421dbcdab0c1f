/* `.transfer`: each open is a pipe to the guest's half of `sbxfs push` and `pull`. */
#include "fs/tree.h"
#include "providers/sandbox/part.h"

#define WRITE_AHEAD (2 * MIB)

struct transfer {
    struct sandbox *sandbox;
    struct channel *channel; /* NULL once it has closed */
    struct buf inbound;      /* the channel's window bounds this */
    struct error outcome;
    bool is_settled;  /* the channel has closed, and the mount shows what the transfer changed */
    bool is_released; /* the command has closed the file */
    struct op *waiters;
};

static void transfer_free(struct transfer *transfer)
{
    sandbox_unuse(transfer->sandbox);
    sandbox_unref(transfer->sandbox);
    buf_free(&transfer->inbound);
    free(transfer);
}

static void on_data(struct channel *channel, struct span bytes)
{
    struct transfer *transfer = channel->owner;
    buf_add_span(&transfer->inbound, bytes);
    op_finish_all(&transfer->waiters, NULL);
}

static void on_room(struct channel *channel)
{
    op_finish_all(&((struct transfer *)channel->owner)->waiters, NULL);
}

static void on_settled(void *context, const struct error *err, struct span result)
{
    struct transfer *transfer = context;
    transfer->is_settled = true;
    op_finish_all(&transfer->waiters, NULL);
    if (transfer->is_released)
        transfer_free(transfer);
}

static void on_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct transfer *transfer = channel->owner;
    transfer->channel = NULL;
    if (err) {
        transfer->outcome = *err;
        sandbox_set_error(transfer->sandbox, err);
    }
    sandbox_settle(transfer->sandbox, 0, op_then(on_settled, transfer));
}

static int transfer_open(struct handle *handle, struct span prepared, struct error *err)
{
    static const struct channel_ops ops = { MUX_FLIGHT_MAX, on_data, NULL, on_room, on_closed };
    struct sandbox *sandbox = handle->node->place.sandbox;
    cleanup_free struct transfer *transfer = NEW(struct transfer);
    if (!(transfer->channel =
              link_open(sandbox->link, SERVICE_TRANSFER, NO_BYTES, &ops, transfer, err)))
        return -1;
    channel_advance_credit(transfer->channel, WORKER_WINDOW);
    transfer->sandbox = sandbox_ref(sandbox);
    sandbox_use(sandbox);
    handle->state = steal(&transfer);
    return 0;
}

static void transfer_read(const struct io *io);

static void read_again(struct parked *parked, const struct error *err)
{
    transfer_read(&parked->io);
}

static void transfer_read(const struct io *io)
{
    struct transfer *transfer = io->handle->state;
    size_t len = MIN(io->size, transfer->inbound.len);
    if (!len && !transfer->is_settled) {
        park_on(&transfer->waiters, io, read_again);
    } else if (!len && transfer->outcome.code) {
        fuse_reply_err(io->req, transfer->outcome.code);
    } else {
        fuse_reply_buf(io->req, transfer->inbound.data, len);
        buf_drop(&transfer->inbound, len);
        if (transfer->channel)
            channel_consumed(transfer->channel, len);
    }
}

/* A write's bytes are queued at once. Only its answer is delayed, to slow the writer down. */
static void answer_write(struct parked *parked)
{
    fuse_reply_write(parked->io.req, parked->io.size);
}

static void pace_writer(struct parked *parked, const struct error *err)
{
    struct transfer *transfer = parked->io.handle->state;
    if (transfer->channel && channel_queued(transfer->channel) > WRITE_AHEAD) {
        channel_want_room(transfer->channel);
        park_on(&transfer->waiters, &parked->io, pace_writer)->interrupted = answer_write;
    } else {
        answer_write(parked);
    }
}

static void transfer_write(const struct io *io, struct span bytes)
{
    struct transfer *transfer = io->handle->state;
    if (!transfer->channel) {
        fuse_reply_err(io->req, transfer->outcome.code ? transfer->outcome.code : EPIPE);
        return;
    }
    channel_write(transfer->channel, bytes);
    pace_writer(&(struct parked){ .io = *io }, NULL);
}

static void transfer_release(struct handle *handle)
{
    struct transfer *transfer = handle->state;
    transfer->is_released = true;
    if (transfer->channel) {
        channel_close(transfer->channel, NULL, NO_BYTES);
        on_closed(&(struct channel){ .owner = transfer }, NULL, NO_BYTES);
    } else if (transfer->is_settled) {
        transfer_free(transfer);
    }
}

const struct file_type transfer_file = {
    .is_never_shared = true,
    .open = transfer_open,
    .read = transfer_read,
    .write = transfer_write,
    .release = transfer_release,
};
