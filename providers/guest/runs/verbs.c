/* The services that name one run. */
#include "common/text.h"
#include "providers/guest/runs/run.h"
#include "providers/guest/runs/runs.h"

#include <signal.h>

void start_service(struct channel *channel, struct reader *args)
{
    struct span request = args->rest;
    struct run_spec spec;
    struct error err;
    get_run_spec(args, &spec);
    if (refuse_bad_args(channel, args))
        return;
    const struct index_item *entry = roster_find(spec.id);
    if (entry && entry->token == spec.token)
        channel_close(channel, NULL, NO_BYTES);
    else if (entry)
        channel_close(channel, ERROR(EALREADY, "the sandbox has a run %s already", spec.id),
                      NO_BYTES);
    else if (check_name("run", spec.id, &err) < 0)
        channel_close(channel, &err, NO_BYTES);
    else if (is_shutting_down())
        channel_close(channel, ERROR(EHOSTDOWN, "the sandbox is being stopped"), NO_BYTES);
    else
        run_begin(roster_add(&spec), request, channel);
}

/* Closes the channel, and gives NULL, if the arguments were short or there is no such run. */
static struct index_item *find_entry(struct channel *channel, const struct reader *args,
                                     const char *id)
{
    if (refuse_bad_args(channel, args))
        return NULL;
    struct index_item *entry = roster_find(id);
    if (!entry)
        channel_close(channel, ERROR(ENOENT, "the sandbox has no run %s", id), NO_BYTES);
    return entry;
}

/* The same, and with `code` if it is done. */
static struct guest_run *find_live(struct channel *channel, const struct reader *args,
                                   const char *id, int code)
{
    const struct index_item *entry = find_entry(channel, args, id);
    if (entry && !entry->run)
        channel_close(channel, code ? ERROR(code, "run %s has ended", id) : NULL, NO_BYTES);
    return entry ? entry->run : NULL;
}

/* Whether the run has been removed, and the channel has been given what is remembered of it. */
static bool answer_for_removed(struct channel *channel, const char *id, uint64_t token)
{
    static const struct channel_ops ops = { 0 };
    const struct index_item *entry = roster_find(id);
    cleanup_buf struct buf records = { 0 };
    if (!token || (entry && entry->token == token) || !removed_run_find(token, &records))
        return false;
    channel_accept(channel, &ops, NULL);
    channel_write(channel, buf_span(&records));
    channel_close(channel, NULL, NO_BYTES);
    return true;
}

void spool_service(struct channel *channel, struct reader *args)
{
    const char *id = get_string(args);
    uint64_t held[STREAMS];
    for_each_row (size, held)
        *size = get_u64(args);
    uint64_t token = args->rest.len ? get_u64(args) : 0;
    bool has_caller_left = args->rest.len && get_u8(args);
    if (answer_for_removed(channel, id, token))
        return;
    const struct index_item *entry = find_entry(channel, args, id);
    if (!entry)
        return;
    if (has_caller_left && entry->token == token && entry->spool->is_transient &&
        !entry->spool->is_erased) {
        spool_erase(entry->spool);
        if (entry->run)
            run_hang_up(entry->run);
    }
    feed_start(entry->spool, channel, held);
}

static int send_signal(struct guest_run *run, uint32_t number, struct error *err)
{
    if (number == 0 || number >= NSIG)
        return error_set(err, EINVAL, "the sandbox has no signal %u", number);
    if (!run->pid)
        return error_set(err, ESRCH, "run %s has not started yet", run->spec.id);
    if (!run->runner->signal(run, (int)number))
        return error_set(err, ESRCH, "run %s has no process that can be signalled", run->spec.id);
    return 0;
}

void signal_service(struct channel *channel, struct reader *args)
{
    const char *id = get_string(args);
    uint32_t number = get_u32(args);
    struct guest_run *run = find_live(channel, args, id, ESRCH);
    struct error err;
    if (run)
        channel_close(channel, send_signal(run, number, &err) < 0 ? &err : NULL, NO_BYTES);
}

static int resize(struct guest_run *run, uint32_t rows, uint32_t columns, struct error *err)
{
    if (!run_has_terminal(run))
        return error_set(err, EINVAL, "run %s has no terminal: start it with tty=ROWSxCOLS",
                         run->spec.id);
    if (streams_resize(run, rows, columns) < 0)
        return error_errno(err, "cannot resize the terminal of run %s", run->spec.id);
    return 0;
}

void resize_service(struct channel *channel, struct reader *args)
{
    const char *id = get_string(args);
    uint32_t rows = get_u32(args), columns = get_u32(args);
    struct guest_run *run = find_live(channel, args, id, ESRCH);
    struct error err;
    if (run)
        channel_close(channel, resize(run, rows, columns, &err) < 0 ? &err : NULL, NO_BYTES);
}

void usage_service(struct channel *channel, struct reader *args)
{
    struct guest_run *run = find_live(channel, args, get_string(args), ESRCH);
    if (!run)
        return;
    struct tree_usage usage = run->runner->measure(run);
    cleanup_buf struct buf result = { 0 };
    put_u64(&result, usage.user_us);
    put_u64(&result, usage.system_us);
    put_u64(&result, usage.resident_bytes);
    put_u32(&result, usage.processes);
    channel_close(channel, NULL, buf_span(&result));
}

void input_service(struct channel *channel, struct reader *args)
{
    const char *id = get_string(args);
    struct span bytes = get_bytes(args);
    struct guest_run *run = find_live(channel, args, id, EPIPE);
    if (run)
        input_add(run, channel, bytes);
}

void eof_service(struct channel *channel, struct reader *args)
{
    struct guest_run *run = find_live(channel, args, get_string(args), 0);
    if (run)
        input_end(run, channel);
}
