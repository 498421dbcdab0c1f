/* sbxfs push and pull: the host's half of common/transfer, over a sandbox's .transfer file. */
#include "tools/transfer/transfer.h"

#include "tools/sbxfs/command.h"
#include "tools/sbxfs/tree.h"
#include "tools/transfer/progress.h"

#define CHANNEL ".transfer"

static struct wire wire;

static void stop(int signal)
{
    wire.stopped = signal;
}

/* The first signal lets a half-written file be cleared away; a second one does not wait. */
static void catch_signals(void)
{
    static const int signals[] = { SIGHUP, SIGINT, SIGTERM };
    const struct sigaction once = { .sa_handler = stop, .sa_flags = SA_RESETHAND };
    for_each_row (number, signals) {
        struct sigaction before;
        if (sigaction(*number, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(*number, &once, NULL);
    }
    signal(SIGXFSZ, SIG_IGN);
}

static void say_left_out(const struct folder *folder, const char *name)
{
    cleanup_buf struct buf path = { 0 };
    folder_path(folder, name, &path);
    progress_hide();
    say("left out %s: sockets and devices are not copied", buf_string(&path));
}

/* Splits SANDBOX[:PATH], and gives the path. The mount's own path may have colons too. */
static const char *find_remote(const char *operand, struct mount_place *sandbox, struct error *err)
{
    struct error later;
    for (const char *end = strchrnul(operand, ':');; end = strchrnul(end + 1, ':'), err = &later) {
        cleanup_free char *name = xstrndup(operand, (size_t)(end - operand));
        if (find_sandbox(name, sandbox, err) == 0)
            return end[0] && end[1] ? end + 1 : ".";
        if (!*end)
            return NULL;
    }
}

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static void request(enum transfer_direction direction, const char *path, const char *name)
{
    size_t mark = message_begin(&wire.out, TRANSFER_REQUEST);
    put_u32(&wire.out, TRANSFER_VERSION);
    put_u8(&wire.out, direction);
    put_string(&wire.out, path);
    put_string(&wire.out, name);
    message_end(&wire.out, mark);
}

typedef int direction_fn(const char *local, const char *remote, struct error *err);

static int push(const char *local, const char *remote, struct error *err)
{
    request(TRANSFER_PUSH, remote, last_name(local));
    return transfer_send(&wire, local, err);
}

static int pull(const char *local, const char *remote, struct error *err)
{
    request(TRANSFER_PULL, remote, "");
    return wire_flush(&wire, err) < 0 ? -1 : transfer_receive(&wire, local, last_name(remote), err);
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

static int transfer(direction_fn *direction, const char *local, const char *operand)
{
    struct mount_place sandbox;
    struct error err;
    if (!*local || !*operand)
        usage_error("an argument is empty");
    const char *remote = find_remote(operand, &sandbox, &err);
    cleanup_close int fd = remote ? open_in(sandbox.path, CHANNEL, O_RDWR, &err) : -1;
    if (fd < 0)
        return fail(&err);

    wire = (struct wire){ .fd = fd, .progressed = progress_show, .left_out = say_left_out };
    catch_signals();
    progress_begin();
    bool ok = direction(local, remote, &err) == 0 && wire_await_end(&wire, &err) == 0;
    wire_free(&wire);
    if (ok) {
        progress_end(&wire.tally);
        return 0;
    }
    progress_hide();
    if (wire.stopped)
        raise(wire.stopped);
    if (wire.is_broken)
        explain_break(&sandbox, &err);
    return fail(&err);
}

int push_command(int argc, char **argv)
{
    next_option(argc, argv, ":", NULL);
    expect_operands(argc, 2, 2);
    return transfer(push, argv[optind], argv[optind + 1]);
}

int pull_command(int argc, char **argv)
{
    next_option(argc, argv, ":", NULL);
    expect_operands(argc, 2, 2);
    return transfer(pull, argv[optind + 1], argv[optind]);
}
