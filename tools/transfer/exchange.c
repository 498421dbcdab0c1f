#include "tools/transfer/exchange.h"

#include "tools/transfer/progress.h"

#define CHANNEL ".transfer"

static const int stopping_signals[] = { SIGHUP, SIGINT, SIGTERM };
static struct wire *running;

static void stop(int signal)
{
    running->stopped = signal;
}

/* The first signal lets a half-written file be cleared away; a second one does not wait. */
static void handle_signals(void (*handler)(int))
{
    const struct sigaction once = { .sa_handler = handler, .sa_flags = SA_RESETHAND };
    for_each_row (number, stopping_signals) {
        struct sigaction before;
        if (sigaction(*number, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(*number, &once, NULL);
    }
    signal(SIGXFSZ, SIG_IGN);
}

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static void put_request(struct exchange *exchange)
{
    struct wire *wire = &exchange->wire;
    size_t mark = message_begin(&wire->out, TRANSFER_REQUEST);
    put_u32(&wire->out, wire->speaks_version_1 ? 1 : TRANSFER_VERSION);
    put_u8(&wire->out, exchange->direction);
    put_string(&wire->out, exchange->remote);
    put_string(&wire->out, exchange->direction == TRANSFER_PUSH ? last_name(exchange->local) : "");
    put_u32(&wire->out, wire->rules.flags);
    message_end(&wire->out, mark);
    if (wire->speaks_version_1)
        return;
    buf_add_span(&wire->out, buf_span(&wire->rules.messages));
    wire_put(wire, TRANSFER_END);
}

static int converse(struct exchange *exchange, struct error *err)
{
    struct wire *wire = &exchange->wire;
    put_request(exchange);
    if (exchange->direction == TRANSFER_PUSH)
        return transfer_send(wire, exchange->local, err) < 0 ? -1 : wire_await_end(wire, err);
    if (wire_flush(wire, err) < 0 ||
        transfer_receive(wire, exchange->local, last_name(exchange->remote), err) < 0)
        return -1;
    return wire_await_end(wire, err);
}

/* The channel gives an errno alone; the sentence is in the sandbox's `error`. */
static void explain_break(const struct mount_place *sandbox, struct error *err)
{
    cleanup_free char *sentence = read_value(sandbox->path, "error", &(struct error){ 0 });
    errno = err->code;
    if (sentence && *sentence)
        error_format(err, err->code, "%s: %s", sandbox->in_mount, sentence);
    else
        explain_failure(sandbox->path, CHANNEL, err);
}

static int run_once(struct exchange *exchange, struct error *err)
{
    struct wire *wire = running = &exchange->wire;
    cleanup_close int fd = wire->fd = open_in(exchange->sandbox->path, CHANNEL, O_RDWR, err);
    if (fd < 0)
        return -1;
    handle_signals(stop);
    int result = converse(exchange, err);
    /* The sandbox may have refused while we were still writing, and its notes say why. */
    if (result < 0 && wire->is_broken && err->code == EEXIST)
        wire_await_end(wire, &(struct error){ 0 });
    handle_signals(SIG_DFL);
    if (result == 0)
        return 0;
    progress_hide();
    if (wire->stopped)
        raise(wire->stopped);
    if (wire->is_broken)
        explain_break(exchange->sandbox, err);
    return -1;
}

static bool is_absent_or_empty(const char *path)
{
    cleanup_dir DIR *listing = opendir(path);
    return listing ? !next_entry(listing) : errno == ENOENT;
}

/* Without a whole survey, nothing can be refused or deleted before the writing begins. */
static bool needs_no_survey(const struct exchange *exchange)
{
    unsigned flags = exchange->wire.rules.flags;
    return flags == TRANSFER_FORCE ||
           (!flags && exchange->direction == TRANSFER_PULL && is_absent_or_empty(exchange->local));
}

/* The helper of an earlier release stays for as long as it has a live run. */
int exchange_run(struct exchange *exchange, struct error *err)
{
    struct wire *wire = &exchange->wire;
    if (run_once(exchange, err) == 0)
        return 0;
    if (err->code != EOPNOTSUPP || !strstr(err->text, "helper is too old"))
        return -1;
    if (!needs_no_survey(exchange))
        return error_set(
            err, EOPNOTSUPP,
            "until its runs end, %s has the helper of an earlier release, which cannot "
            "compare files first: pull into a new directory, or give --force without "
            "--delete or --dry-run",
            exchange->sandbox->in_mount);
    buf_clear(&wire->in);
    buf_clear(&wire->out);
    wire->tally = (struct tally){ 0 };
    wire->is_broken = false;
    wire->speaks_version_1 = true;
    return run_once(exchange, err);
}
