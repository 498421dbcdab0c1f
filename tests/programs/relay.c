/*
 * usage: relay [--rtt MS] [--cut FILE] [--stall FILE] [--mute FILE] COMMAND...
 *
 * Runs COMMAND behind an imitation of a network. Each direction is delayed by half the round trip.
 * While the cut file exists, links break and new ones are refused; COMMAND is left to notice by
 * itself. While the stall file exists, nothing passes and nothing closes. The mute file
 * holds back only what is sent to COMMAND.
 */
#include "common/file.h"

#include <err.h>
#include <getopt.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <utlist.h>

#define CHUNK MIB
#define IN_FLIGHT_LIMIT (64 * MIB)

enum {
    LINK_DOWN = 255, /* as ssh exits */
    LOOK_US = 5000,
    BILLION = 1000000000,
};

struct packet {
    struct packet *prev, *next;
    struct timespec due;
    size_t len; /* 0 for the end of the stream */
    char data[];
};

struct direction {
    int from, to;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct packet *in_flight;
    size_t bytes_in_flight;
};

static long delay_ns;
static const char *cut_file, *stall_file, *mute_file;

static bool exists(const char *path)
{
    return path && access(path, F_OK) == 0;
}

static void break_if_cut(void)
{
    if (exists(cut_file)) {
        fputs("relay: the link is down\n", stderr);
        _exit(LINK_DOWN);
    }
}

static void *watch_for_cut(void *unused)
{
    for (;;) {
        usleep(LOOK_US);
        break_if_cut();
    }
    return NULL;
}

static void start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument) != 0)
        errx(1, "cannot start a thread");
}

static struct packet *read_packet(int fd, char *room)
{
    ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, CHUNK));
    size_t len = got > 0 ? (size_t)got : 0;
    struct packet *packet = xrealloc(NULL, sizeof *packet + len);
    packet->len = len;
    memcpy(packet->data, room, len);
    clock_gettime(CLOCK_MONOTONIC, &packet->due);
    long ns = packet->due.tv_nsec + delay_ns;
    packet->due = (struct timespec){ packet->due.tv_sec + ns / BILLION, ns % BILLION };
    return packet;
}

static void *receive(void *argument)
{
    struct direction *way = argument;
    cleanup_free char *room = xrealloc(NULL, CHUNK);
    for (bool is_open = true; is_open;) {
        struct packet *packet = read_packet(way->from, room);
        is_open = packet->len > 0;
        pthread_mutex_lock(&way->lock);
        while (way->bytes_in_flight > IN_FLIGHT_LIMIT)
            pthread_cond_wait(&way->changed, &way->lock);
        way->bytes_in_flight += packet->len;
        DL_APPEND(way->in_flight, packet);
        pthread_mutex_unlock(&way->lock);
        pthread_cond_signal(&way->changed);
    }
    return NULL;
}

static struct packet *next_arrival(struct direction *way)
{
    pthread_mutex_lock(&way->lock);
    while (!way->in_flight)
        pthread_cond_wait(&way->changed, &way->lock);
    struct packet *packet = way->in_flight;
    DL_DELETE(way->in_flight, packet);
    way->bytes_in_flight -= packet->len;
    pthread_mutex_unlock(&way->lock);
    pthread_cond_signal(&way->changed);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &packet->due, NULL);
    return packet;
}

/* False at the end of the stream. */
static bool deliver(int to, struct span bytes)
{
    const char *own_file = to == STDOUT_FILENO ? NULL : mute_file;
    do
        break_if_cut();
    while ((exists(stall_file) || exists(own_file)) && usleep(LOOK_US) == 0);
    return bytes.len > 0 && write_all(to, bytes) == 0;
}

static void carry_at_once(struct direction *way)
{
    cleanup_free char *room = xrealloc(NULL, CHUNK);
    ssize_t got;
    do
        got = TEMP_FAILURE_RETRY(read(way->from, room, CHUNK));
    while (deliver(way->to, (struct span){ room, got > 0 ? (size_t)got : 0 }));
}

static void carry_late(struct direction *way)
{
    start_thread(receive, way);
    for (bool is_open = true; is_open;) {
        struct packet *packet = next_arrival(way);
        is_open = deliver(way->to, (struct span){ packet->data, packet->len });
        free(packet);
    }
}

static void *carry(void *argument)
{
    struct direction *way = argument;
    fcntl(way->from, F_SETPIPE_SZ, CHUNK);
    fcntl(way->to, F_SETPIPE_SZ, CHUNK);
    (delay_ns ? carry_late : carry_at_once)(way);
    close(way->to);
    return NULL;
}

static char **parse_arguments(int argc, char **argv)
{
    static const struct option options[] = {
        { "rtt", required_argument, NULL, 'r' },
        { "cut", required_argument, NULL, 'c' },
        { "stall", required_argument, NULL, 's' },
        { "mute", required_argument, NULL, 'm' },
        { 0 },
    };
    for (int option; (option = getopt_long(argc, argv, "+", options, NULL)) != -1;) {
        if (option == 'r')
            delay_ns = (long)(strtod(optarg, NULL) * 1e6 / 2);
        else if (option == 'c')
            cut_file = optarg;
        else if (option == 's')
            stall_file = optarg;
        else if (option == 'm')
            mute_file = optarg;
        else
            exit(2);
    }
    if (optind == argc)
        errx(2, "usage: relay [--rtt MS] [--cut FILE] [--stall FILE] [--mute FILE] COMMAND...");
    return argv + optind;
}

int main(int argc, char **argv)
{
    char **command = parse_arguments(argc, argv);
    break_if_cut();

    int input[2], output[2];
    if (pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
        err(1, "pipe");
    pid_t child = fork();
    if (child < 0)
        err(1, "fork");
    if (child == 0) {
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        execvp(command[0], command);
        err(127, "%s", command[0]);
    }
    close(input[0]);
    close(output[1]);
    signal(SIGPIPE, SIG_IGN);

    struct direction up = { STDIN_FILENO, input[1], PTHREAD_MUTEX_INITIALIZER,
                            PTHREAD_COND_INITIALIZER };
    struct direction down = { output[0], STDOUT_FILENO, PTHREAD_MUTEX_INITIALIZER,
                              PTHREAD_COND_INITIALIZER };
    if (cut_file)
        start_thread(watch_for_cut, NULL);
    start_thread(carry, &up);
    carry(&down);

    /* With nobody left to read, a command that still writes must get EPIPE. */
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    dup2(null, output[0]);
    int status = 0;
    waitpid(child, &status, 0);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}
