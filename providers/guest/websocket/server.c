/*
 * A WebSocket server: a way in for providers that reach a sandbox only through its HTTP ports. It
 * joins each WebSocket that brings the key to the supervisor, in a process of its own.
 */
#include "common/file.h"
#include "common/text.h"
#include "providers/guest/guest.h"
#include "providers/guest/takeover.h"
#include "providers/guest/websocket/websocket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    CLIENTS_MAX = 64,
    HANDSHAKE_MS = 10000,
    /* Clients ping. In a copy of a sandbox, their connections would otherwise stay for ever. */
    SILENCE_MS = 90000,
    PIECE = 64 * KIB,
    SECRET_BYTES = 32,
    ACCEPT_PAUSE_US = 100000,
    LEAVING_MS = 5000,
};

struct websocket_client {
    struct websocket_server server;
    int client, supervisor;
    uint64_t deadline;
};

static char piece[PIECE];

static bool send_some(int fd, struct buf *bytes)
{
    ssize_t sent = bytes->len ? send(fd, bytes->data, bytes->len, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;
    buf_drop(bytes, (size_t)MAX(sent, 0));
    return sent >= 0 || errno == EAGAIN;
}

/* If there is none to be had, the client gets the reason in place of a greeting. */
static bool join_supervisor(struct websocket_client *passage)
{
    struct error err;
    passage->supervisor = reach_supervisor(guest.path, &err);
    if (passage->supervisor < 0)
        websocket_server_say(&passage->server, span_of(err.text));
    return passage->supervisor >= 0 && send(passage->supervisor, "", 1, MSG_NOSIGNAL) == 1;
}

static bool hear_client(struct websocket_client *passage)
{
    ssize_t got = read(passage->client, piece, sizeof piece);
    if (got <= 0 || !websocket_server_hear(&passage->server, (struct span){ piece, (size_t)got }))
        return false;
    if (!passage->server.is_open)
        return true;
    passage->deadline = monotonic_ms() + SILENCE_MS;
    return passage->supervisor >= 0 || join_supervisor(passage);
}

static bool hear_supervisor(struct websocket_client *passage)
{
    ssize_t got = read(passage->supervisor, piece, sizeof piece);
    if (got > 0)
        websocket_server_say(&passage->server, (struct span){ piece, (size_t)got });
    return got > 0;
}

static struct pollfd interest(int fd, bool reads, bool writes)
{
    return (struct pollfd){ fd, (short)((reads ? POLLIN : 0) | (writes ? POLLOUT : 0)) };
}

/* Neither side is read while what it gave is still waiting, so little is ever held here. */
static bool carry(struct websocket_client *passage)
{
    struct buf *in = &passage->server.stream, *out = &passage->server.to_client;
    struct pollfd ends[] = {
        interest(passage->client, !in->len && out->len < 2 * PIECE, out->len),
        interest(passage->supervisor, !out->len, in->len),
    };
    uint64_t now = monotonic_ms();
    return now < passage->deadline &&
           poll(ends, ARRAY_LEN(ends), (int)(passage->deadline - now)) > 0 &&
           (!(ends[0].revents & ~POLLOUT) || hear_client(passage)) &&
           (!(ends[1].revents & ~POLLOUT) || hear_supervisor(passage)) &&
           send_some(passage->supervisor, in) && send_some(passage->client, out);
}

static _Noreturn void serve_client(int client)
{
    struct buf key = { 0 };
    close_others((const int[]){ guest.dir, client }, 2);
    signal(SIGCHLD, SIG_DFL);
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    read_file(guest.dir, GUEST_KEY, KIB, &key);
    struct websocket_client passage = {
        { buf_string(&key) }, client, -1, monotonic_ms() + HANDSHAKE_MS
    };
    while (carry(&passage))
        continue;
    send_some(passage.supervisor, &passage.server.stream);
    send_some(client, &passage.server.to_client);
    _exit(0);
}

static void interrupt(int signal)
{
}

static _Noreturn void accept_clients(int listener)
{
    sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = interrupt }, NULL);
    setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = 1 },
               sizeof(struct timeval));
    for (int clients = 0;;) {
        while (waitpid(-1, NULL, clients < CLIENTS_MAX ? WNOHANG : 0) > 0)
            clients--;
        cleanup_close int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        struct stat dir;
        /* Its key has gone with its directory, so it makes way for whoever has made a new one. */
        if (fstat(guest.dir, &dir) == 0 && dir.st_nlink == 0)
            _exit(0);
        pid_t child = client < 0 ? -1 : fork();
        if (child == 0)
            serve_client(client);
        if (child > 0)
            clients++;
        else if (errno != EINTR && errno != EAGAIN)
            usleep(ACCEPT_PAUSE_US);
    }
}

static int listen_at(const void *address, socklen_t len)
{
    const struct sockaddr *name = address;
    cleanup_close int fd = socket(name->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
    return bind(fd, name, len) == 0 && listen(fd, SOMAXCONN) == 0 ? steal_fd(&fd) : -1;
}

/* On every address of both families, since a sandbox may have only one of them. */
static int listen_on(uint16_t port)
{
    const struct sockaddr_in6 both = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
    const struct sockaddr_in old = { .sin_family = AF_INET, .sin_port = htons(port) };
    int fd = listen_at(&both, sizeof both);
    return fd >= 0 || errno == EADDRINUSE ? fd : listen_at(&old, sizeof old);
}

/* A WebSocket server whose directory was deleted leaves as soon as its wait for a client is over.
 */
static int take_port(uint16_t port)
{
    uint64_t deadline = monotonic_ms() + LEAVING_MS;
    int fd;
    while ((fd = listen_on(port)) < 0 && errno == EADDRINUSE && monotonic_ms() < deadline)
        usleep(ACCEPT_PAUSE_US);
    return fd;
}

/* A key begins with its sandbox's id, so that a copy of a sandbox gets another. */
static int make_key(const char *id, struct error *err)
{
    cleanup_buf struct buf old = { 0 };
    cleanup_buf struct buf key = { 0 };
    uint8_t secret[SECRET_BYTES];
    buf_printf(&key, "%s.", id);
    read_file(guest.dir, GUEST_KEY, KIB, &old);
    if (old.len == key.len + 2 * sizeof secret && memcmp(old.data, key.data, key.len) == 0)
        return 0;
    if (getrandom(secret, sizeof secret, 0) != sizeof secret)
        return error_errno(err, "cannot make a key");
    for_each_row (byte, secret)
        buf_printf(&key, "%02x", *byte);
    if (replace_file(guest.dir, GUEST_KEY, buf_span(&key), 0600) < 0)
        return error_errno(err, "cannot write %s/" GUEST_KEY, guest.path);
    return 0;
}

static int start_server(uint16_t port, struct error *err)
{
    cleanup_close int lock =
        openat(guest.dir, GUEST_SERVER_LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) < 0)
        end_older_server(lock);
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK
                   ? 0
                   : error_errno(err, "cannot lock %s/" GUEST_SERVER_LOCK, guest.path);
    mark_server_version(lock);
    cleanup_close int listener = take_port(port);
    if (listener < 0)
        return error_errno(err, "cannot listen on port %u", port);
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? error_errno(err, "cannot start the WebSocket server") : 0;
    int null = open("/dev/null", O_RDWR);
    setsid();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    close_others((const int[]){ guest.dir, lock, listener }, 3);
    accept_clients(listener);
}

/* Succeeds once the WebSocket server listens, also if it did already. Racing mounts take turns. */
int listen_command(char **args, struct error *err)
{
    uint64_t port;
    if (parse_count(args[1], &port, err) < 0 || open_guest_dir(args[0], err) < 0)
        return -1;
    if (port == 0 || port > UINT16_MAX)
        return error_set(err, EINVAL, "%s is not a port", args[1]);
    cleanup_close int turn = openat(guest.dir, ".", O_RDONLY | O_CLOEXEC);
    flock(turn, LOCK_EX);
    return make_key(args[2], err) < 0 ? -1 : start_server((uint16_t)port, err);
}
