#include "fs/control.h"

#include "common/log.h"
#include "providers/runs/draft.h"
#include "providers/runs/ending.h"
#include "providers/runs/start.h"
#include "providers/sandbox/journal.h"

static struct command *command_of(const struct io *io)
{
    return io->handle->state;
}

static void command_free(struct command *command)
{
    place_free(&command->place);
    words_free(&command->words);
    options_free(&command->options);
    buf_free(&command->text);
    buf_free(&command->op.result);
    free(command);
}

/* Without the text, which may hold secrets. */
static void log_command(const struct command *command, const struct error *err)
{
    const struct place *place = &command->place;
    json_t *details = json_pack("{s:s, s:I, s:i, s:s, s:s*}", "verb", command->name, "uid",
                                (json_int_t)command->uid, "pid", command->pid, "result",
                                err ? strerrorname_np(err->code) ?: "EIO" : "ok", "error",
                                err ? err->text : NULL);
    if (place->run)
        run_event(place->run, "control", details);
    else if (place->sandbox)
        sandbox_event(place->sandbox, "control", details);
    else
        event_of_mount("control", details);
}

static void on_finished(struct op *op, const struct error *err)
{
    struct command *command = container_of(op, struct command, op);
    command->stage = FINISHED;
    if (err) {
        command->outcome = *err;
        place_set_error(&command->place, err);
    }
    log_command(command, err);
    op_finish_all(&command->waiters, NULL);
    if (command->is_closed)
        command_free(command);
}

static int control_open(struct handle *handle, struct span prepared, struct error *err)
{
    struct command *command = handle->state = NEW(struct command);
    const struct driver_verb *own = handle->node->place.own_verb;
    command->op.done = on_finished;
    command->entry = handle->node->key.entry;
    command->name = own ? own->name : command->entry->name;
    command->usage = own ? own->usage : command->entry->usage;
    place_copy(&command->place, &handle->node->place);
    return 0;
}

static void note_writer(struct command *command, const struct io *io)
{
    command->writer = io->owner;
    command->uid = fuse_req_ctx(io->req)->uid;
    command->pid = fuse_req_ctx(io->req)->pid;
    command->last_write = io->size;
}

/* May free the command, if its file is closed. */
static void carry_out(struct command *command)
{
    struct span text = text_trim(buf_span(&command->text));
    struct error err;
    command->stage = UNDER_WAY;
    log_action("%s: ctl/%s from pid %d begins",
               command->place.sandbox ? command->place.sandbox->path : "mount", command->name,
               command->pid);
    if (memchr(text.data, '\n', text.len))
        op_finish(&command->op, ERROR(EINVAL, "ctl/%s takes one line; open it again for the next",
                                      command->name));
    else if (words_split(text, &command->words, &err) < 0 ||
             command->entry->verb(command, &err) < 0)
        op_finish(&command->op, &err);
}

static void on_interrupted(struct parked *parked)
{
    command_of(&parked->io)->may_rejoin = true;
    fuse_reply_err(parked->io.req, EINTR);
}

static void when_finished(const struct io *io,
                          void (*resume)(struct parked *, const struct error *))
{
    struct command *command = command_of(io);
    struct parked *parked = park_on(&command->waiters, io, resume);
    parked->is_brief = true;
    parked->interrupted = on_interrupted;
    if (command->stage == FINISHED)
        op_finish_all(&command->waiters, NULL);
}

static void answer_write(struct parked *parked, const struct error *unused)
{
    const struct command *command = command_of(&parked->io);
    if (command->outcome.code)
        fuse_reply_err(parked->io.req, command->outcome.code);
    else
        fuse_reply_write(parked->io.req, parked->io.size);
}

/* Whether this is the write that was interrupted, made again. */
static bool rejoins(struct command *command, struct span bytes)
{
    struct span text = buf_span(&command->text);
    bool is_same = bytes.len <= text.len &&
                   (bytes.len == command->last_write || bytes.len == text.len) &&
                   memcmp(bytes.data, text.data + text.len - bytes.len, bytes.len) == 0;
    bool does = command->may_rejoin && is_same;
    command->may_rejoin &= !does;
    return does;
}

static void refuse_more(const struct io *io)
{
    struct command *command = command_of(io);
    if (command->outcome.code == E2BIG)
        fuse_reply_err(io->req, E2BIG);
    else
        reply_failure(io->req, &command->place,
                      ERROR(EINVAL, "this open of ctl/%s has had its one command: open it again",
                            command->name));
}

static void control_write(const struct io *io, struct span bytes)
{
    struct command *command = command_of(io);
    if (command->stage != GATHERING) {
        if (rejoins(command, bytes))
            when_finished(io, answer_write);
        else
            refuse_more(io);
        return;
    }
    note_writer(command, io);
    if (command->text.len + bytes.len > COMMAND_MAX) {
        op_finish(&command->op, ERROR(E2BIG, "a command is at most 1 MiB"));
        fuse_reply_err(io->req, E2BIG);
        return;
    }
    buf_add_span(&command->text, bytes);
    if (memchr(bytes.data, '\n', bytes.len)) {
        carry_out(command);
        when_finished(io, answer_write);
    } else {
        fuse_reply_write(io->req, bytes.len);
    }
}

static bool has_unended_text(const struct command *command)
{
    return command->stage == GATHERING && command->text.len;
}

static void answer_flush(struct parked *parked, const struct error *unused)
{
    fuse_reply_err(parked->io.req, command_of(&parked->io)->outcome.code);
}

/* A shell's children close the descriptor too, so only the writer's close counts. */
static void control_flush(const struct io *io)
{
    struct command *command = command_of(io);
    if (has_unended_text(command) && io->owner == command->writer) {
        carry_out(command);
        when_finished(io, answer_flush);
    } else {
        fuse_reply_err(io->req, 0);
    }
}

/* A write has moved the file's offset, so the handle keeps a cursor of its own. */
static void answer_read(struct parked *parked, const struct error *unused)
{
    struct command *command = command_of(&parked->io);
    struct buf *text = &parked->io.handle->text;
    if (!text->len && command->outcome.code)
        buf_printf(text, "%s\n", command->outcome.text);
    else if (text->len)
        buf_clear(&command->op.result);
    buf_add_span(text, buf_span(&command->op.result));
    if (text->len && text->data[text->len - 1] != '\n')
        buf_putc(text, '\n');
    reply_slice(&parked->io, buf_span(text), command->cursor);
    command->cursor = MIN(command->cursor + parked->io.size, text->len);
}

static void control_read(const struct io *io)
{
    struct command *command = command_of(io);
    if (has_unended_text(command))
        carry_out(command);
    if (command->stage == GATHERING) {
        cleanup_free char *usage = xasprintf("%s\n", command->usage);
        reply_slice(io, span_of(usage), io->offset);
    } else {
        when_finished(io, answer_read);
    }
}

static void control_release(struct handle *handle)
{
    struct command *command = handle->state;
    command->is_closed = true;
    if (has_unended_text(command))
        carry_out(command);
    else if (command->stage != UNDER_WAY)
        command_free(command);
}

const struct file_type control_file = {
    .is_never_shared = true,
    .open = control_open,
    .read = control_read,
    .write = control_write,
    .flush = control_flush,
    .release = control_release,
};

/* ctl/run. Its command is the admission; the script gathers in the run until it is started. */

static void start_admitted(struct run *run)
{
    if (run && run->phase == RUN_ADMITTED)
        run_start(run, op_then(NULL, NULL));
}

/* Part of a script must never run as if it were the whole. */
static int add_to_script(struct run *run, struct span bytes, struct error *err)
{
    if (draft_write(run, DRAFT_CMD, UINT64_MAX, bytes, err) == 0)
        return 0;
    if (run->phase == RUN_ADMITTED)
        run_abandon(run, OUTCOME_FAILED, err->text);
    if (err->code == EPERM)
        err->code = EINVAL;
    return -1;
}

static void on_admitted(void *context, struct run *run, const struct error *failure)
{
    struct command *command = context;
    struct error err;
    command->place.run = run;
    if (run && add_to_script(run, buf_span(&command->text), &err) < 0)
        failure = &err;
    else if (run)
        buf_puts(&command->op.result, run->id);
    if (command->is_closed)
        start_admitted(run);
    op_finish(&command->op, failure);
}

static void script_write(const struct io *io, struct span bytes)
{
    struct command *command = command_of(io);
    struct error err;
    if (command->stage == GATHERING) {
        note_writer(command, io);
        buf_add_span(&command->text, bytes);
        command->stage = UNDER_WAY;
        run_admit(command->place.sandbox, on_admitted, command);
        when_finished(io, answer_write);
    } else if (rejoins(command, bytes) || command->outcome.code) {
        when_finished(io, answer_write);
    } else if (command->stage == UNDER_WAY) {
        refuse_more(io);
    } else if (add_to_script(command->place.run, bytes, &err) < 0) {
        if (err.code == E2BIG)
            command->outcome = err;
        reply_failure(io->req, &command->place, &err);
    } else {
        fuse_reply_write(io->req, bytes.len);
    }
}

static void start_and_answer(struct parked *parked, const struct error *unused)
{
    start_admitted(command_of(&parked->io)->place.run);
    answer_read(parked, NULL);
}

static void script_read(const struct io *io)
{
    if (command_of(io)->stage == GATHERING)
        control_read(io);
    else
        when_finished(io, start_and_answer);
}

static void script_release(struct handle *handle)
{
    start_admitted(((struct command *)handle->state)->place.run);
    control_release(handle);
}

const struct file_type script_file = {
    .is_never_shared = true,
    .open = control_open,
    .read = script_read,
    .write = script_write,
    .release = script_release,
};
