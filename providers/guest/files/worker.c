/* The file worker's loop: requests in, answers and events out. */
#include "providers/guest/files/worker.h"
#include "providers/guest/files/files.h"

#include <poll.h>

enum {
    BUSY_EVERY_MS = 250,
    REPORT_EVERY_MS = 20, /* events are coalesced for this long */
    COLLECT_EVERY_MS = 1,
    PIN_CHECK_MS = 1000,
};

#define SEND_AT (64 * KIB)

static const struct operation {
    request_fn *serve;
    enum target_kind target;
    bool follows_events; /* those that came before it are reported before it */
    bool may_be_long;    /* earlier answers do not wait for it */
} operations[] = {
    [FILE_SETTLE] = { serve_stat, TARGET_FOLDER, .follows_events = true },
    [FILE_STAT] = { serve_stat, TARGET_ANY },
    [FILE_STATFS] = { serve_statfs, TARGET_ANY },
    [FILE_UNWATCH] = { serve_unwatch, TARGET_NONE },
    [FILE_LIST] = { serve_list, TARGET_FOLDER, .follows_events = true, .may_be_long = true },
    [FILE_LOOKUP] = { serve_lookup, TARGET_FOLDER, .follows_events = true },
    [FILE_FETCH] = { serve_fetch, TARGET_FOLDER, .may_be_long = true },
    [FILE_CREATE] = { serve_create, TARGET_FOLDER, .follows_events = true },
    [FILE_MAKE] = { serve_make, TARGET_FOLDER, .follows_events = true },
    [FILE_LINK] = { serve_link, TARGET_FOLDER, .follows_events = true },
    [FILE_REMOVE] = { serve_remove, TARGET_FOLDER, .follows_events = true },
    [FILE_RENAME] = { serve_rename, TARGET_FOLDER, .follows_events = true },
    [FILE_SETATTR] = { serve_setattr, TARGET_ANY, .follows_events = true },
    [FILE_GETXATTR] = { serve_getxattr, TARGET_ANY },
    [FILE_LISTXATTR] = { serve_listxattr, TARGET_ANY },
    [FILE_SETXATTR] = { serve_setxattr, TARGET_ANY, .follows_events = true },
    [FILE_REMOVEXATTR] = { serve_removexattr, TARGET_ANY, .follows_events = true },
    [FILE_OPEN] = { serve_open, TARGET_ANY, .follows_events = true },
    [FILE_SYNC] = { serve_sync, TARGET_ANY, .may_be_long = true },
    [FILE_CLOSE] = { serve_close, TARGET_HANDLE, .follows_events = true },
    [FILE_READ] = { serve_read, TARGET_HANDLE },
    [FILE_WRITE] = { serve_write, TARGET_HANDLE, .follows_events = true },
    [FILE_ALLOCATE] = { serve_allocate, TARGET_HANDLE, .follows_events = true },
    [FILE_SEEK] = { serve_seek, TARGET_HANDLE },
    [FILE_COPY] = { serve_copy, TARGET_HANDLE, .follows_events = true, .may_be_long = true },
    [FILE_FLOCK] = { serve_flock, TARGET_HANDLE },
    [FILE_LOCK] = { serve_lock, TARGET_HANDLE, .follows_events = true },
    [FILE_TEST_LOCK] = { serve_test_lock, TARGET_HANDLE },
};

static struct {
    int socket;
    bool is_over;
    struct buf in, out;
    size_t mark; /* of the answer that is being written */
    uint64_t said_at, reported_at;
} worker;

static void say(struct span bytes)
{
    worker.is_over |= write_all(worker.socket, bytes) < 0;
    worker.said_at = monotonic_ms();
}

static void send_answers(void)
{
    if (worker.out.len)
        say(buf_span(&worker.out));
    buf_clear(&worker.out);
}

struct buf *answer_begin(enum file_answer type)
{
    worker.mark = message_begin(&worker.out, type);
    return &worker.out;
}

void answer_end(void)
{
    message_end(&worker.out, worker.mark);
    if (worker.out.len >= SEND_AT)
        send_answers();
}

/* Sending is also how a worker that has stalled learns that the daemon has given up on it. */
void answer_busy(void)
{
    if (monotonic_ms() - worker.said_at < BUSY_EVERY_MS)
        return;
    answer_begin(ANSWER_BUSY);
    answer_end();
    send_answers();
}

static void answer_done(int code, struct span result)
{
    put_u32(&worker.out, (uint32_t)(sizeof(uint32_t) + result.len));
    put_u8(&worker.out, ANSWER_DONE);
    put_u32(&worker.out, (uint32_t)code);
    if (result.len < SEND_AT) {
        buf_add_span(&worker.out, result);
    } else {
        send_answers();
        say(result);
    }
    if (worker.out.len >= SEND_AT)
        send_answers();
}

int check_args(const struct request *request)
{
    errno = EPROTO;
    return request->args.bad ? -1 : 0;
}

static int carry_out(uint8_t type, struct request *request)
{
    const struct operation *operation = type < ARRAY_LEN(operations) ? &operations[type] : NULL;
    if (!operation || !operation->serve)
        return EOPNOTSUPP;
    if (operation->may_be_long)
        send_answers();
    if (operation->follows_events)
        report_events(false);
    int code = 0;
    if (get_target(&request->args, operation->target, &request->target) < 0 ||
        operation->serve(request) < 0)
        code = errno ? errno : EIO;
    target_close(&request->target);
    /* The changes that may explain a failure are reported before the failure is. */
    if (code)
        report_events(false);
    return code;
}

static int serve_requests(struct error *err)
{
    static struct request request;
    struct span input = buf_span(&worker.in);
    struct message message;
    int found = 0;
    while (!worker.is_over && (found = message_next(&input, FILE_MESSAGE_MAX, &message)) > 0) {
        request.args = message.body;
        int code = carry_out(message.type, &request);
        answer_done(code, code ? NO_BYTES : buf_span(&request.result));
        buf_clear(&request.result);
        answer_busy();
    }
    buf_drop(&worker.in, worker.in.len - input.len);
    if (worker.in.len)
        answer_busy();
    return found < 0 ? error_set(err, EPROTO, "the helper got an oversized file request") : 0;
}

static void receive(void)
{
    ssize_t got = read(worker.socket, buf_room(&worker.in, FILE_DATA_MAX), FILE_DATA_MAX);
    if (got > 0)
        worker.in.len += (size_t)got;
    else if (got == 0 || errno != EINTR)
        worker.is_over = true;
}

static void announce_run_ends(void)
{
    uint64_t tokens[64];
    ssize_t got = read(guest.run_ends, tokens, sizeof tokens);
    worker.is_over |= got == 0; /* the supervisor has let go */
    struct target top;
    struct attr attr;
    report_events(false);
    if (target_of_workspace(&top) == 0 && describe_target(&top, &attr) == 0) {
        for (ssize_t i = 0; i < got / (ssize_t)sizeof *tokens; i++) {
            struct buf *out = answer_begin(ANSWER_SETTLED);
            put_u64(out, tokens[i]);
            put_attr(out, &attr);
            answer_end();
        }
    }
    target_close(&top);
}

/* Reports events at a bounded rate until there is input. */
static void await_input(void)
{
    struct pollfd fds[] = { { worker.socket, POLLIN, 0 },
                            { guest.run_ends, POLLIN, 0 },
                            { watcher_fd, POLLIN, 0 } };
    while (!worker.is_over && !fds[0].revents) {
        send_answers();
        if (has_events())
            poll(fds, 2, COLLECT_EVERY_MS);
        else
            poll(fds, 3, expire_pins() ? PIN_CHECK_MS : -1);
        if (fds[1].revents)
            announce_run_ends();
        if (has_events() || fds[2].revents)
            collect_events();
        if (has_events() && monotonic_ms() - worker.reported_at >= REPORT_EVERY_MS) {
            report_events(false);
            worker.reported_at = monotonic_ms();
        }
    }
    /* Requests that the daemon has failed must not be carried out late. */
    worker.is_over |= (fds[0].revents & POLLHUP) != 0;
}

int files_worker(int fd, struct reader *args, struct buf *result, struct error *err)
{
    worker.socket = fd;
    worker.said_at = monotonic_ms();
    umask(0);
    if (find_workspace() < 0)
        return error_errno(err, "the workspace %s", guest.workspace);
    watcher_start();
    buf_add_span(&worker.in, args->rest);
    while (!worker.is_over) {
        if (serve_requests(err) < 0)
            return -1;
        if (chdir("/") < 0) /* hold on to no directory */
            return error_errno(err, "/");
        await_input();
        if (!worker.is_over)
            receive();
    }
    return 0;
}
