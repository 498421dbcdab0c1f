/*
 * usage: unruly hop|swarm|thread|hog
 *
 * Processes that are hard to kill. Each prints "ready", and gives up by itself after a minute.
 *
 *   hop      keeps moving to a new pid and a new session
 *   swarm    sixteen processes, each of which replaces its child whenever that dies
 *   thread   looks like a zombie, since only its second thread lives
 *   hog      takes up to 1 GiB of memory
 */
#include "common/file.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum {
    LIFE_S = 60,
    SWARM_DEPTH = 16
};

static uint64_t deadline;

static bool has_time(void)
{
    return monotonic_ms() < deadline;
}

static void ready(void)
{
    write_all(STDOUT_FILENO, span_of("ready\n"));
}

static void hop(void)
{
    for (unsigned hops = 0; has_time(); hops++) {
        if (fork() > 0)
            _exit(0);
        setsid();
        if (hops == 20)
            ready();
    }
}

static void swarm(void)
{
    for (int depth = 0; has_time();) {
        if (depth == SWARM_DEPTH) {
            ready();
            sleep(LIFE_S);
        } else if (fork() == 0) {
            setsid();
            depth++;
        } else {
            wait(NULL);
        }
    }
}

static void *outlive(void *first)
{
    pthread_join(*(pthread_t *)first, NULL);
    ready();
    sleep(LIFE_S);
    _exit(0);
}

static void thread(void)
{
    static pthread_t first, second;
    first = pthread_self();
    pthread_create(&second, NULL, outlive, &first);
    pthread_exit(NULL);
}

static void hog(void)
{
    ready();
    for (uint64_t taken = 0; taken < GIB; taken += MIB)
        if (mmap(NULL, MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) ==
            MAP_FAILED)
            return;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*act)(void);
    } ways[] = { { "hop", hop }, { "swarm", swarm }, { "thread", thread }, { "hog", hog } };
    deadline = monotonic_ms() + LIFE_S * UINT64_C(1000);
    for_each_row (way, ways) {
        if (argc == 2 && streq(argv[1], way->name)) {
            way->act();
            _exit(0);
        }
    }
    fputs("usage: unruly hop|swarm|thread|hog\n", stderr);
    return 2;
}
