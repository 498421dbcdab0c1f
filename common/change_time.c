#include "common/change_time.h"

#include <linux/magic.h>
#include <signal.h>
#include <time.h>

#define FINE_TICK_NS INT64_C(50000000)
#define COARSE_TICK_NS INT64_C(2100000000)

/* A time with no fraction may come from a file system that counts seconds, or pairs of them. */
int64_t change_time_tick_ns(const struct stat *st)
{
    return st->st_ctim.tv_nsec ? FINE_TICK_NS : COARSE_TICK_NS;
}

bool change_time_is_settled(const struct stat *st)
{
    int64_t settled = realtime_ns() - change_time_tick_ns(st);
    int64_t seconds = settled / 1000000000, rest = settled % 1000000000;
    return st->st_ctim.tv_sec == seconds ? st->st_ctim.tv_nsec < rest
                                         : st->st_ctim.tv_sec < seconds;
}

void change_times_settle(void)
{
    nanosleep(&(struct timespec){ .tv_nsec = FINE_TICK_NS }, NULL);
}

bool is_in_memory(const struct statfs *system)
{
    return system->f_type == TMPFS_MAGIC || system->f_type == RAMFS_MAGIC;
}

/* The kernel refuses a read lease exactly while there is a writer. */
int file_has_writer(int fd)
{
    static bool survives_broken_lease;
    if (!survives_broken_lease)
        survives_broken_lease = signal(SIGIO, SIG_IGN) != SIG_ERR;
    if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN ? 1 : -1;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return 0;
}
