/*
 * sbxfs-gateway: makes one sandbox's connections. The daemon starts it when there is one to make.
 * It parses what a hostile sandbox sends, so it holds nothing but that sandbox's rules and secrets.
 */
#include "providers/gateway/program/authority.h"
#include "providers/gateway/program/confine.h"
#include "providers/gateway/program/connection.h"
#include "providers/io/stream.h"

#include <stdio.h>
#include <utlist.h>

struct gateway_settings settings;

static struct {
    struct stream *stream;
    struct mux *mux;
    struct soon flush;
    bool is_full;
} to_daemon;

static _Noreturn void die(const struct error *why)
{
    fprintf(stderr, "%s\n", why->text);
    _exit(1);
}

static void read_settings(struct reader *args)
{
    static const struct option_def any_value = { "" };
    settings.flags = get_u8(args);
    set_string(&settings.secrets_dir, get_string(args));
    set_string(&settings.authority, get_string(args));
    policy_free(&settings.policy);
    options_free(&settings.values);
    struct span list = get_bytes(args);
    for (const char *key, *text; (key = list_next(&list)) && (text = list_next(&list));) {
        const char *name = after_prefix(key, "secret-value.");
        struct error err;
        if (name)
            options_put(&settings.values,
                        &(struct option_value){ &any_value, (char *)name, (char *)text });
        else if (policy_add(&settings.policy, key, text, &err) < 0)
            die(&err);
    }
}

static void change_policy(struct channel *channel, struct reader *args)
{
    read_settings(args);
    struct connection *connection, *next;
    DL_FOREACH_SAFE (connections, connection, next) {
        struct error err;
        if (!connection->visit.id || dial_check_again(connection, &err) == 0)
            continue;
        error_format_prefix(&err, "closed when the rules changed");
        connection_reset(connection, &err);
        connection_advance(connection);
    }
    channel_close(channel, NULL, NO_BYTES);
}

static void on_channel(struct channel *channel, const char *service, struct reader *args)
{
    if (streq(service, SERVICE_CONNECTION))
        connection_accept(channel);
    else if (streq(service, SERVICE_POLICY))
        change_policy(channel, args);
    else if (streq(service, SERVICE_VISITS))
        visits_accept(channel);
    else
        die(ERROR(EPROTO, "there is no service '%s'", service));
}

static void flush(struct soon *soon)
{
    struct span bytes = to_daemon.is_full ? NO_BYTES : mux_output(to_daemon.mux);
    if (!bytes.len)
        return;
    size_t taken = to_daemon.stream->write(to_daemon.stream, bytes);
    to_daemon.is_full = taken < bytes.len;
    mux_wrote(to_daemon.mux, taken);
}

static void wake(struct mux *mux)
{
    soon_start(&to_daemon.flush, flush);
}

static void on_data(struct stream *stream, struct span bytes)
{
    struct error err;
    if (mux_feed(to_daemon.mux, bytes, &err) < 0)
        die(&err);
}

static void on_drain(struct stream *stream)
{
    to_daemon.is_full = false;
    wake(to_daemon.mux);
}

/* exit would wait for the threads that are resolving names. */
static void on_end(struct stream *stream, const struct error *why)
{
    _exit(0);
}

static int serve(struct error *err)
{
    static const struct mux_ops ops = { on_channel, wake };
    signal(SIGPIPE, SIG_IGN);
    setenv("UV_THREADPOOL_SIZE", "16", true); /* half of them may wait for a resolver at once */
    if (confine(err) < 0)
        return -1;
    to_daemon.mux = mux_new(&ops, NULL);
    to_daemon.stream = stream_from_fds(STDIN_FILENO, STDOUT_FILENO);
    to_daemon.stream->on_data = on_data;
    to_daemon.stream->on_drain = on_drain;
    to_daemon.stream->on_end = on_end;
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return 0;
}

int main(int argc, char **argv)
{
    const char *command = argc == 2 ? argv[1] : "";
    struct error err;
    int result = streq(command, GATEWAY_SERVE) ? serve(&err)
                 : streq(command, GATEWAY_MAKE_AUTHORITY)
                     ? authority_print_new(&err)
                     : error_set(&err, EINVAL,
                                 "only sbxfs " SBXFS_VERSION " can use this " GATEWAY_PROGRAM
                                 ": after an upgrade, unmount and mount again");
    if (result < 0)
        die(&err);
    return 0;
}
