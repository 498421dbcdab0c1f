/* A sandbox's own sbxfs-gateway. It runs only while there are connections, and for a while after.
 */
#include "providers/gateway/internal.h"
#include "providers/io/child.h"
#include "providers/sandbox/journal.h"

#include <libgen.h>

enum {
    IDLE_MS = 10000,
    ANSWER_MS = 5000,
};

struct gateway_process {
    struct sandbox_gateway *gateway;
    struct stream *stream;
    struct mux *mux;
    bool is_full, was_used;
    struct buf record;  /* the start of one */
    struct op *updates; /* those who wait for the program to answer every policy that it was sent */
    size_t unanswered;
    struct timer idle, patience;
    struct soon flush, ending;
    struct error why_ended;
};

/* It is beside sbxfs, both where that is installed and where it is built. */
const char *gateway_program(struct error *err)
{
    static char *path;
    char self[PATH_MAX] = "";
    if (!path && readlink("/proc/self/exe", self, sizeof self - 1) > 0)
        path = xasprintf("%s/" GATEWAY_PROGRAM, dirname(self));
    if (path && access(path, X_OK) == 0)
        return path;
    error_format(err, EOPNOTSUPP, "allow, deny, reach and secrets need the program %s: install it",
                 path ?: GATEWAY_PROGRAM);
    return NULL;
}

static void process_free(struct soon *soon)
{
    struct gateway_process *process = container_of(soon, struct gateway_process, ending);
    mux_free(process->mux, &process->why_ended);
    soon_stop(&process->flush);
    op_finish_all(&process->updates, NULL);
    buf_free(&process->record);
    sandbox_unref(process->gateway->sandbox);
    free(process);
}

void process_stop(struct sandbox_gateway *gateway, const struct error *why)
{
    struct gateway_process *process = steal(&gateway->process);
    if (!process)
        return;
    process->stream->close(process->stream);
    process->stream = NULL;
    process->why_ended = *why;
    timer_stop(&process->idle);
    timer_stop(&process->patience);
    network_journal_cut(gateway, why);
    sandbox_ref(gateway->sandbox);
    soon_start(&process->ending, process_free);
}

static void fail(struct gateway_process *process, const struct error *why)
{
    if (!process->stream)
        return;
    sandbox_set_error(process->gateway->sandbox, why);
    process_stop(process->gateway, why);
}

static void flush(struct soon *soon)
{
    struct gateway_process *process = container_of(soon, struct gateway_process, flush);
    if (!process->stream || process->is_full)
        return;
    struct span bytes = mux_output(process->mux);
    size_t taken = bytes.len ? process->stream->write(process->stream, bytes) : 0;
    process->is_full = taken < bytes.len;
    mux_wrote(process->mux, taken);
}

static void wake(struct mux *mux)
{
    soon_start(&((struct gateway_process *)mux_owner(mux))->flush, flush);
}

static void on_data(struct stream *stream, struct span bytes)
{
    struct gateway_process *process = stream->user;
    struct error err;
    if (mux_feed(process->mux, bytes, &err) < 0)
        fail(process, ERROR(EPROTO, GATEWAY_PROGRAM " broke the protocol: %s", err.text));
}

static void on_drain(struct stream *stream)
{
    struct gateway_process *process = stream->user;
    process->is_full = false;
    wake(process->mux);
}

static void on_end(struct stream *stream, const struct error *why)
{
    fail(stream->user, why);
}

static void on_records(struct channel *channel, struct span bytes)
{
    struct gateway_process *process = channel->owner;
    struct message record;
    struct error err;
    channel_consumed(channel, bytes.len);
    for (int found; process->stream &&
                    (found = message_collect(&process->record, &bytes, VISIT_RECORD_MAX, &record));)
        if (found < 0 || !network_journal_note(process->gateway, &record))
            fail(process, ERROR(EPROTO, GATEWAY_PROGRAM " sent a malformed record"));
    if (process->stream && !journal_room(process->gateway->sandbox, &err))
        fail(process, &err);
}

static void on_records_closed(struct channel *channel, const struct error *err, struct span result)
{
    fail(channel->owner, ERROR(EPROTO, GATEWAY_PROGRAM " has stopped reporting"));
}

static void on_policy_answered(struct channel *channel, const struct error *err, struct span result)
{
    struct gateway_process *process = channel->owner;
    if (--process->unanswered)
        return;
    timer_stop(&process->patience);
    op_finish_all(&process->updates, NULL);
}

static void send_policy(struct gateway_process *process)
{
    static const struct channel_ops ops = { .closed = on_policy_answered };
    const struct sandbox_gateway *gateway = process->gateway;
    cleanup_buf struct buf options = { 0 };
    cleanup_buf struct buf args = { 0 };
    for_each_option (option, &gateway->in_force) {
        list_add(&options, option->key);
        list_add(&options, option->text);
    }
    put_u8(&args, (uint8_t)gateway_flags_of(gateway));
    put_string(&args, secrets_dir);
    put_string(&args, gateway->authority);
    put_bytes(&args, buf_span(&options));
    mux_open(process->mux, SERVICE_POLICY, buf_span(&args), &ops, process);
    process->unanswered++;
}

static void on_idle(struct timer *timer)
{
    struct gateway_process *process = container_of(timer, struct gateway_process, idle);
    if (!process->was_used && !process->gateway->connection_count) {
        process_stop(process->gateway, ERROR(ECANCELED, GATEWAY_PROGRAM " was idle"));
        return;
    }
    process->was_used = false;
    mux_trim(process->mux);
    timer_start(timer, IDLE_MS, on_idle);
}

static struct gateway_process *process_new(struct sandbox_gateway *gateway, const char *program)
{
    static const struct mux_ops mux_ops = { .wake = wake };
    static const struct channel_ops record_ops = { MIB, on_records, .closed = on_records_closed };
    /* It gets what bears on verifying servers and resolving names, and nothing else. */
    static const char *const variables[] = { "SSL_CERT_FILE", "SSL_CERT_DIR",  "OPENSSL_CONF",
                                             "RES_OPTIONS",   "LOCALDOMAIN",   "LD_LIBRARY_PATH",
                                             "ASAN_OPTIONS",  "UBSAN_OPTIONS", NULL };
    struct gateway_process *process = NEW(struct gateway_process);
    process->gateway = gateway;
    process->mux = mux_new(&mux_ops, process);
    process->stream = child_stream(&(struct child_spec){
        .argv = (char *[]){ (char *)program, GATEWAY_SERVE, NULL },
        .credentials = variables,
        .has_bare_environment = true,
    });
    process->stream->user = process;
    process->stream->on_data = on_data;
    process->stream->on_drain = on_drain;
    process->stream->on_end = on_end;
    mux_open(process->mux, SERVICE_VISITS, NO_BYTES, &record_ops, process);
    send_policy(process);
    timer_start(&process->idle, IDLE_MS, on_idle);
    return process;
}

struct channel *process_open_connection(struct sandbox_gateway *gateway,
                                        const struct channel_ops *ops, void *owner,
                                        struct error *err)
{
    if (!gateway->process) {
        const char *program = gateway_program(err);
        if (!program || check_spare_descriptors(err) < 0)
            return NULL;
        gateway->process = process_new(gateway, program);
    }
    gateway->process->was_used = true;
    struct channel *channel =
        mux_open(gateway->process->mux, SERVICE_CONNECTION, NO_BYTES, ops, owner);
    channel_advance_credit(channel, CONNECTION_WINDOW);
    return channel;
}

/* Ending it closes every connection, which also leaves none that is forbidden. */
static void on_silence(struct timer *timer)
{
    fail(container_of(timer, struct gateway_process, patience),
         ERROR(ETIMEDOUT, GATEWAY_PROGRAM " did not answer when the rules changed"));
}

void process_update(struct sandbox_gateway *gateway, struct op *op)
{
    struct gateway_process *process = gateway->process;
    if (!process) {
        op_finish(op, NULL);
        return;
    }
    send_policy(process);
    op_wait(&process->updates, op);
    timer_start(&process->patience, ANSWER_MS, on_silence);
}
