/* A child that runs to its end. */
#include "providers/io/process.h"

#include <fcntl.h>

struct child {
    struct process *process;
    int in, out;
    struct watch writing, reading;
    struct buf input, output;
    size_t output_limit;
    uint64_t timeout_ms;
    struct timer deadline;
    child_done_fn *done;
    void *context;
};

static void end_input(struct child *child)
{
    watch_stop(&child->writing);
    close_at(&child->in);
    buf_free(&child->input);
}

static void child_free(struct child *child)
{
    process_let_go(child->process);
    end_input(child);
    watch_stop(&child->reading);
    close_at(&child->out);
    timer_stop(&child->deadline);
    buf_free(&child->output);
    free(child);
}

void child_cancel(struct child *child)
{
    if (!child)
        return;
    process_kill(child->process);
    child_free(child);
}

/* `breach` is the bound that it has passed, or NULL if it ended by itself. */
static void finish(struct child *child, const struct error *breach)
{
    struct child_result result = process_result(child->process);
    if (breach) {
        process_kill(child->process);
        result.error = *breach;
        result.status = -1;
    }
    result.output = (struct span){ buf_string(&child->output), child->output.len };
    child->done(child->context, &result);
    child_free(child);
}

/* Takes what is waiting, and gives false if that has finished the child. */
static bool collect(struct child *child)
{
    const size_t step = 64 * KIB;
    while (child->output.len <= child->output_limit) {
        ssize_t got = read(child->out, buf_room(&child->output, step), step);
        if (got == 0)
            watch_stop(&child->reading);
        if (got <= 0)
            return true;
        child->output.len += (size_t)got;
    }
    finish(child, ERROR(EFBIG, "%s printed more than %zu bytes", child->process->name,
                        child->output_limit));
    return false;
}

static void on_output(struct watch *watch, int events)
{
    collect(container_of(watch, struct child, reading));
}

static void on_room(struct watch *watch, int events)
{
    struct child *child = container_of(watch, struct child, writing);
    ssize_t wrote = write(child->in, buf_span(&child->input).data, child->input.len);
    if (wrote > 0)
        buf_drop(&child->input, (size_t)wrote);
    if (child->input.len == 0 || (wrote < 0 && errno != EAGAIN))
        end_input(child);
}

/* There may be no end of file to wait for: a daemon that it started can hold the pipe for ever. */
static void on_exited(struct process *process)
{
    if (collect(process->owner))
        finish(process->owner, NULL);
}

static void on_deadline(struct timer *timer)
{
    struct child *child = container_of(timer, struct child, deadline);
    finish(child, ERROR(ETIMEDOUT, "%s did not finish within %g s", child->process->name,
                        (double)child->timeout_ms / 1000));
}

struct child *child_run(const struct child_spec *spec, child_done_fn *done, void *context)
{
    struct child *child = NEW(struct child);
    int in[2] = { -1, -1 }, out[2] = { -1, -1 };
    if (pipe2(in, O_CLOEXEC) == 0 && pipe2(out, O_CLOEXEC) == 0) {
        watch_start(&child->writing, in[1], UV_WRITABLE, on_room);
        watch_start(&child->reading, out[0], UV_READABLE, on_output);
    }
    child->process = process_start(spec, in[0], out[1], on_exited, child);
    child->in = in[1];
    child->out = out[0];
    child->output_limit = spec->output_limit ? spec->output_limit : MIB;
    child->timeout_ms = spec->timeout_ms;
    child->done = done;
    child->context = context;
    if (spec->input.len)
        buf_add_span(&child->input, spec->input);
    if (spec->timeout_ms)
        timer_start(&child->deadline, spec->timeout_ms, on_deadline);
    return child;
}
