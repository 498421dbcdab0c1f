#include "providers/guest/mappings.h"

#include "providers/guest/guest.h"

#include <ctype.h>

static struct buf inodes;
static int64_t looked_at, look_took; /* looked_at is 0 while there is no look to go by */

/* A line is "RANGE MODE OFFSET DEVICE INODE PATH", and the mode of a shared one ends in s. */
static void note_mapping(const char *line, const char *workspace)
{
    const char *mode = strchr(line, ' '), *path = strchr(line, '/');
    struct stat st;
    /* The inode in the line may be that of the layer below. */
    if (mode && path && path > mode + 4 && mode[4] == 's' && after_prefix(path, workspace) &&
        lstat(path, &st) == 0)
        buf_add(&inodes, &st.st_ino, sizeof st.st_ino);
}

static void look_at_processes(void)
{
    looked_at = realtime_ns();
    buf_clear(&inodes);
    cleanup_free char *workspace = realpath(guest.workspace, NULL);
    cleanup_dir DIR *all = open_dir(AT_FDCWD, "/proc");
    for (struct dirent *entry; all && (entry = next_entry(all));) {
        cleanup_free char *path = xasprintf("%s/maps", entry->d_name);
        cleanup_buf struct buf maps = { 0 };
        if (!isdigit((unsigned char)*path) || read_file(dirfd(all), path, 64 * MIB, &maps) < 0)
            continue;
        for (char *rest = buf_string(&maps), *line; (line = strsep(&rest, "\n"));)
            note_mapping(line, workspace ?: guest.workspace);
    }
    look_took = realtime_ns() - looked_at;
}

bool is_mapped(const struct stat *st)
{
    if (!looked_at)
        look_at_processes();
    for (size_t at = 0; at < inodes.len; at += sizeof st->st_ino)
        if (memcmp(inodes.data + at, &st->st_ino, sizeof st->st_ino) == 0)
            return true;
    return false;
}

bool may_be_mapped(const struct stat *st, int64_t tick_ns)
{
    return is_mapped(st) ||
           st->st_ctim.tv_sec * INT64_C(1000000000) + st->st_ctim.tv_nsec >= looked_at - tick_ns;
}

void mappings_forget(void)
{
    looked_at = 0;
}

void mappings_forget_if_old(void)
{
    if (llabs(realtime_ns() - looked_at) > 10 * look_took)
        mappings_forget();
}
