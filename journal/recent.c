#include "journal/recent.h"

#include "common/base.h"

/* The most recently used is first. There is room for many more files than one step writes to. */
static int *open_files[96];
static size_t open_count;

static void forget(const int *fd)
{
    for (size_t at = 0; at < open_count; at++) {
        if (open_files[at] == fd) {
            memmove(open_files + at, open_files + at + 1, (--open_count - at) * sizeof *open_files);
            return;
        }
    }
}

void recent_use(int *fd)
{
    forget(fd);
    if (open_count == ARRAY_LEN(open_files))
        close_at(open_files[--open_count]);
    memmove(open_files + 1, open_files, open_count++ * sizeof *open_files);
    open_files[0] = fd;
}

void recent_close(int *fd)
{
    forget(fd);
    close_at(fd);
}
