/* A run's standard input. Each piece waits, unanswered, until the run has taken it. */
#include "providers/guest/runs/run.h"

#include <termios.h>
#include <utlist.h>

struct input_piece {
    struct guest_run *run;
    struct channel *sender;
    struct buf bytes;
    struct input_piece *prev, *next;
};

static void piece_free(struct guest_run *run, struct input_piece *piece)
{
    DL_DELETE(run->pending_input, piece);
    buf_free(&piece->bytes);
    free(piece);
}

static void answer_first(struct guest_run *run, const struct error *err)
{
    channel_close(run->pending_input->sender, err, NO_BYTES);
    piece_free(run, run->pending_input);
}

void input_close(struct guest_run *run)
{
    while (run->pending_input)
        answer_first(run, ERROR(EPIPE, "run %s has closed its standard input", run->spec.id));
    watch_close(&run->input);
    run->is_input_ended = true;
}

static void deliver(struct guest_run *run)
{
    if (run->input.fd < 0)
        return;
    for (struct input_piece *piece; (piece = run->pending_input);) {
        struct span bytes = buf_span(&piece->bytes);
        ssize_t wrote = write(run->input.fd, bytes.data, bytes.len);
        if (wrote < 0 && errno != EAGAIN) {
            input_close(run);
            return;
        }
        buf_drop(&piece->bytes, (size_t)MAX(wrote, 0));
        if (piece->bytes.len)
            break;
        answer_first(run, NULL);
    }
    watch_set(&run->input, run->pending_input ? EPOLLOUT : 0);
    if (!run->pending_input && run->is_input_ended)
        watch_close(&run->input);
}

static void on_room(struct guest_watch *watch, uint32_t events)
{
    deliver(container_of(watch, struct guest_run, input));
}

void input_open(struct guest_run *run, int fd)
{
    run->input = (struct guest_watch){ .fd = fd, .ready = on_room };
    deliver(run);
}

/* As with an interrupted write to a pipe, the rest is not delivered. */
static void on_sender_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct input_piece *piece = channel->owner;
    piece_free(piece->run, piece);
}

static bool takes_input(const struct guest_run *run)
{
    return (run->spec.flags & RUN_STDIN_PIPE) || run_has_terminal(run);
}

static int check_input(const struct guest_run *run, struct error *err)
{
    if (!takes_input(run))
        return error_set(err, EINVAL, "run %s reads /dev/null: start it with stdin=pipe",
                         run->spec.id);
    if (run->is_input_ended)
        return error_set(err, EPIPE, "the standard input of run %s is closed", run->spec.id);
    return 0;
}

void input_add(struct guest_run *run, struct channel *channel, struct span bytes)
{
    static const struct channel_ops ops = { .closed = on_sender_closed };
    struct error err;
    if (check_input(run, &err) < 0) {
        channel_close(channel, &err, NO_BYTES);
        return;
    }
    struct input_piece *piece = NEW(struct input_piece);
    piece->run = run;
    piece->sender = channel;
    buf_add_span(&piece->bytes, bytes);
    DL_APPEND(run->pending_input, piece);
    channel_accept(channel, &ops, piece);
    if (bytes.len)
        run->is_mid_line = !strchr("\r\n", bytes.data[bytes.len - 1]);
    deliver(run);
}

/*
 * A terminal has no end of file, only Ctrl-D. In the middle of a line it takes two, since the first
 * only sends the line.
 */
static void type_eof(struct guest_run *run, struct channel *channel)
{
    struct termios modes = { .c_cc[VEOF] = '\4' };
    tcgetattr(run->input.fd, &modes);
    const char keys[] = { (char)modes.c_cc[VEOF], (char)modes.c_cc[VEOF] };
    bool needs_two = run->is_mid_line && (modes.c_lflag & ICANON);
    input_add(run, channel, (struct span){ keys, needs_two ? 2 : 1 });
    run->is_mid_line = false;
}

void input_end(struct guest_run *run, struct channel *channel)
{
    if (run_has_terminal(run)) {
        type_eof(run, channel);
        return;
    }
    run->is_input_ended = true;
    deliver(run);
    channel_close(channel, NULL, NO_BYTES);
}
