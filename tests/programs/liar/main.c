/*
 * usage: liar LIE COMMAND...
 *
 * For via='liar LIE sh'. It passes everything on until the real helper has greeted, and then takes
 * the helper's place. The lies are the tables of link.c, runs.c, files.c and gateway.c. With the
 * prefix near-, it accepts the socket that is offered for files, and tells the lie there.
 */
#include "tests/programs/liar/liar.h"

#include "common/descriptors.h"
#include "common/file.h"
#include "common/helper_features.h"

#include <err.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

const struct lie *lie;

static struct mux *mux;
static struct talk *index_talk, *near_talk;
static bool is_near;
static int near_socket = -1;
static char input[MUX_CHUNK];

static struct span hear(int fd)
{
    ssize_t got = read(fd, input, sizeof input);
    return (struct span){ input, (size_t)MAX(got, 0) };
}

static struct span hear_daemon(void)
{
    int fds[DESCRIPTORS_MAX];
    if (!is_near || near_talk)
        return hear(STDIN_FILENO);
    ssize_t got = receive_with_descriptors(STDIN_FILENO, input, sizeof input, fds);
    if (fds[0] >= 0)
        near_socket = fds[0];
    return (struct span){ input, (size_t)MAX(got, 0) };
}

static void speak(struct span bytes)
{
    if (write_all(STDOUT_FILENO, bytes) < 0)
        _exit(0);
}

static void flush(void)
{
    struct span bytes = mux_output(mux);
    speak(bytes);
    mux_wrote(mux, bytes.len);
}

static void pass_on_until_greeting(char **command)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        err(1, "socketpair");
    if (fork() == 0) {
        dup2(pair[1], STDIN_FILENO);
        dup2(pair[1], STDOUT_FILENO);
        execvp(command[0], command);
        err(127, "%s", command[0]);
    }
    close(pair[1]);
    cleanup_buf struct buf said = { 0 };
    struct pollfd ends[] = { { STDIN_FILENO, POLLIN }, { pair[0], POLLIN } };
    while (!memmem(buf_string(&said), said.len, GUEST_GREETING, strlen(GUEST_GREETING))) {
        poll(ends, ARRAY_LEN(ends), -1);
        bool is_daemons = ends[0].revents;
        struct span bytes = hear(ends[!is_daemons].fd);
        if (!bytes.len || write_all(is_daemons ? pair[0] : STDOUT_FILENO, bytes) < 0)
            _exit(0);
        if (!is_daemons)
            buf_add_span(&said, bytes);
    }
    close(pair[0]);
    wait(NULL);
}

void put_frame(struct buf *out, uint32_t len, uint8_t type, uint32_t channel)
{
    put_u32(out, len);
    put_u8(out, type);
    put_u32(out, channel);
}

static void talk_free(struct talk *talk)
{
    if (talk == index_talk)
        index_talk = NULL;
    if (talk == near_talk) {
        near_talk = NULL;
        close_at(&near_socket);
    }
    buf_free(&talk->partial);
    free(talk);
}

static void answer(struct talk *talk, struct span result)
{
    channel_close(talk->channel, NULL, result);
    talk_free(talk);
}

void talk_write(struct talk *talk, struct span bytes)
{
    if (talk == near_talk)
        send(near_socket, bytes.data, bytes.len, MSG_NOSIGNAL);
    else
        channel_write(talk->channel, bytes);
}

static void write_from(struct talk *talk, say_fn *say)
{
    cleanup_buf struct buf out = { 0 };
    say(talk, &out);
    talk->turn++;
    talk_write(talk, buf_span(&out));
    if (out.len && (say == lie->spool || (say == lie->say && lie->manner == ENDLESSLY)))
        channel_want_room(talk->channel);
}

void tell_lie(struct talk *talk)
{
    cleanup_buf struct buf out = { 0 };
    if (!lie->say)
        return;
    if (lie->manner == ONCE || lie->manner == ENDLESSLY) {
        write_from(talk, lie->say);
    } else if (lie->manner == AS_RESULT) {
        lie->say(talk, &out);
        answer(talk, buf_span(&out));
    } else if (lie->manner == THEN_FAILING) {
        write_from(talk, lie->say);
        channel_close(talk->channel, ERROR(ECONNRESET, "the lie is over"), NO_BYTES);
        talk_free(talk);
    } else {
        flush();
        do {
            buf_clear(&out);
            lie->say(talk, &out);
            talk->turn++;
            speak(buf_span(&out));
        } while (lie->manner == RAW_ENDLESSLY);
    }
}

static void on_data(struct channel *channel, struct span bytes)
{
    channel_consumed(channel, bytes.len);
    serve_files(channel->owner, bytes);
}

static void ignore(struct channel *channel, struct span bytes)
{
}

static void on_room(struct channel *channel)
{
    struct talk *talk = channel->owner;
    write_from(talk, lie->spool && *talk->run ? lie->spool : lie->say);
}

static void on_closed(struct channel *channel, const struct error *why, struct span result)
{
    talk_free(channel->owner);
}

static void serve_setup(struct talk *talk, struct reader *args)
{
    cleanup_buf struct buf result = { 0 };
    put_string(&result, "/work");
    put_bytes(&result, NO_BYTES);
    cleanup_buf struct buf features = { 0 };
    features_list(&features);
    put_bytes(&result, buf_span(&features));
    answer(talk, buf_span(&result));
}

static void serve_index(struct talk *talk, struct reader *args)
{
    static bool has_been_read;
    cleanup_buf struct buf current = { 0 };
    message_end(&current, message_begin(&current, INDEX_CURRENT));
    channel_write(talk->channel, buf_span(&current));
    index_talk = talk;
    if (has_been_read && streq(lie->service, SERVICE_INDEX))
        tell_lie(talk);
    has_been_read = true;
}

static void serve_reserve(struct talk *talk, struct reader *args)
{
    if (index_talk && !index_talk->turn && streq(lie->service, SERVICE_INDEX))
        tell_lie(index_talk);
    answer(talk, args->rest);
}

static void serve_start(struct talk *talk, struct reader *args)
{
    struct run_spec spec;
    get_run_spec(args, &spec);
    started_token = spec.token;
    answer(talk, NO_BYTES);
}

static void serve_spool(struct talk *talk, struct reader *args)
{
    write_from(talk, lie->spool && *talk->run == 'x' ? lie->spool : true_spool);
}

static void serve_checkpoints(struct talk *talk, struct reader *args)
{
    answer(talk, (struct span){ "good", sizeof "good" });
}

static void start_files(struct talk *talk, struct reader *args)
{
    serve_files(talk, args->rest);
}

static void accept_offer(struct talk *talk)
{
    static const struct channel_ops no_credit = { 0, ignore, NULL, on_room, on_closed };
    uint32_t id;
    if (read(near_socket, &id, sizeof id) != sizeof id || le32toh(id) != talk->channel->id)
        errx(1, "no socket was offered for the channel");
    channel_accept(talk->channel, &no_credit, talk);
    near_talk = talk;
    talk_write(talk, (struct span){ "", 1 });
}

static void serve_near(short events)
{
    if (events & POLLIN)
        serve_files(near_talk, hear(near_socket));
    else
        tell_lie(near_talk);
}

static void on_open(struct channel *channel, const char *service, struct reader *args)
{
    static const struct channel_ops ops = { WORKER_WINDOW, on_data, NULL, on_room, on_closed };
    static const struct channel_ops deaf = { WORKER_WINDOW, ignore, NULL, on_room, on_closed };
    static const struct {
        const char *name;
        void (*serve)(struct talk *talk, struct reader *args);
    } services[] = {
        { SERVICE_SETUP, serve_setup },
        { SERVICE_INDEX, serve_index },
        { SERVICE_RESERVE, serve_reserve },
        { SERVICE_START, serve_start },
        { SERVICE_SPOOL, serve_spool },
        { SERVICE_FILES, start_files },
        { SERVICE_CHECKPOINTS, serve_checkpoints },
    };
    struct talk *talk = aligned_alloc(_Alignof(struct talk), sizeof *talk);
    *talk = (struct talk){ .channel = channel };
    XXH3_64bits_reset(&talk->hash);
    if (streq(service, SERVICE_SPOOL))
        strncpy(talk->run, get_string(args), sizeof talk->run - 1);
    if (is_near && streq(service, SERVICE_FILES))
        accept_offer(talk);
    else
        channel_accept(channel, streq(service, SERVICE_FILES) ? &ops : &deaf, talk);
    if (streq(service, SERVICE_ACCEPT)) /* so that a lie can be sent ahead of a close */
        channel_advance_credit(channel, KIB);
    if (streq(service, lie->service) && !lie->request && !streq(service, SERVICE_INDEX)) {
        tell_lie(talk);
        return;
    }
    for_each_row (row, services) {
        if (streq(row->name, service)) {
            row->serve(talk, args);
            return;
        }
    }
    answer(talk, NO_BYTES);
}

static bool has_output;

static void wake(struct mux *unused)
{
    has_output = true;
}

static void welcome(void)
{
    cleanup_buf struct buf out = { 0 };
    hear(STDIN_FILENO); /* the hello, which is written at once */
    if (streq(lie->service, AT_WELCOME)) {
        lie->say(NULL, &out);
    } else {
        size_t mark = message_begin(&out, HANDSHAKE_WELCOME);
        put_u8(&out, false);
        put_u64(&out, 0);
        message_end(&out, mark);
    }
    speak(buf_span(&out));
}

static const struct lie *find_lie(const char *name)
{
    const struct lie *const tables[] = { link_lies, run_lies, file_lies, gateway_lies };
    for_each_row (table, tables)
        for (const struct lie *row = *table; row->name; row++)
            if (streq(row->name, name))
                return row;
    return NULL;
}

int main(int argc, char **argv)
{
    static const struct mux_ops ops = { on_open, wake };
    is_near = argc > 1 && after_prefix(argv[1], "near-");
    if (argc < 3 || !(lie = find_lie(after_prefix(argv[1], "near-") ?: argv[1])))
        errx(2, "usage: liar LIE COMMAND...");
    pass_on_until_greeting(argv + 2);
    welcome();
    mux = mux_new(&ops, NULL);
    for (struct error broken;;) {
        struct pollfd ends[] = { { STDIN_FILENO, POLLIN }, { near_socket, POLLIN } };
        if (near_talk && near_talk->turn && lie->manner == ENDLESSLY)
            ends[1].events |= POLLOUT;
        poll(ends, near_talk ? 2 : 1, has_output ? 0 : -1);
        if (near_talk && ends[1].revents)
            serve_near(ends[1].revents);
        if (ends[0].revents) {
            struct span bytes = hear_daemon();
            if (!bytes.len)
                _exit(0);
            if (mux_feed(mux, bytes, &broken) < 0)
                errx(1, "the daemon broke the protocol: %s", broken.text);
        }
        has_output = false;
        flush();
    }
}
