/*
 * Removing a box's cgroups once its processes are gone. To remove a memory cgroup the kernel visits
 * every mounted file system, and so those of every sandbox. Among many sandboxes a box therefore
 * only puts its list in a queue, and one process removes the empty groups when no more are coming.
 */
#include "common/protocol.h"
#include "providers/driver.h"
#include "providers/drivers/local/cgroup.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>

enum {
    /* A group is busy for a moment after its last process has been seen to end. */
    BUSY_TRIES = 2000,
    BUSY_PAUSE_US = 2000,
    MANY_BOXES = 200,
    QUIET_US = 200000,
    MOST_QUIET_TRIES = 150,
};

static int remove_group(int parent, const char *name)
{
    cleanup_dir DIR *entries = open_dir(parent, name);
    if (!entries)
        return errno == ENOENT ? 0 : -1;
    for (struct dirent *entry; (entry = next_entry(entries));)
        if (entry->d_type == DT_DIR && remove_group(dirfd(entries), entry->d_name) < 0)
            return -1;
    for (int tries = BUSY_TRIES; unlinkat(parent, name, AT_REMOVEDIR) < 0 && errno != ENOENT;) {
        if (errno != EBUSY || --tries == 0)
            return -1;
        usleep(BUSY_PAUSE_US);
    }
    return 0;
}

/* Removes the groups that a file lists, and then the file. */
static int remove_listed(int dir, const char *file, struct error *err)
{
    cleanup_buf struct buf list = { 0 };
    read_file(dir, file, MIB, &list);
    struct span rest = buf_span(&list);
    for (const char *group; (group = list_next(&rest));)
        if (remove_group(AT_FDCWD, group) < 0)
            return error_errno(err, "cannot remove the cgroup %s", group);
    unlinkat(dir, file, 0);
    return 0;
}

/* It stops counting at `enough`. */
static size_t count_entries(int dir, const char *path, size_t enough)
{
    size_t count = 0;
    cleanup_dir DIR *entries = open_dir(dir, path);
    while (entries && count < enough && next_entry(entries))
        count++;
    return count;
}

static void await_quiet(int queue)
{
    size_t before = 0, now = count_entries(queue, ".", SIZE_MAX);
    for (int tries = 0; now != before && tries < MOST_QUIET_TRIES; tries++) {
        usleep(QUIET_US);
        before = now;
        now = count_entries(queue, ".", SIZE_MAX);
    }
}

/*
 * Whoever has the queue's lock works through it. A list may arrive just before the lock is let go,
 * so the queue is looked at once more after that. One that fails stays for the next such process.
 */
static _Noreturn void work_through(int queue)
{
    size_t failures;
    setsid();
    close_others(&queue, 1);
    do {
        await_quiet(queue);
        failures = 0;
        cleanup_dir DIR *lists = open_dir(queue, ".");
        for (struct dirent *list; lists && (list = next_entry(lists));) {
            remove_listed(queue, list->d_name, &(struct error){ 0 });
            failures += faccessat(queue, list->d_name, F_OK, 0) == 0;
        }
        flock(queue, LOCK_UN);
    } while (count_entries(queue, ".", SIZE_MAX) > failures &&
             flock(queue, LOCK_EX | LOCK_NB) == 0);
    _exit(0);
}

static bool put_in_queue(const struct box *box, const char *queue)
{
    cleanup_free char *name = xasprintf("%s/%016" PRIx64, queue, random_id());
    return count_entries(AT_FDCWD, box->provider_dir, MANY_BOXES) == MANY_BOXES &&
           make_dirs(AT_FDCWD, queue, 0700) == 0 &&
           renameat(box->dir, BOX_CGROUPS, AT_FDCWD, name) == 0;
}

/* Every call looks at the queue, in case the process that was working through it has been killed.
 */
int cgroups_remove(const struct box *box, struct error *err)
{
    cleanup_free char *path = xasprintf("%s/local/.cgroups", mount_state_path());
    if (!put_in_queue(box, path) && remove_listed(box->dir, BOX_CGROUPS, err) < 0)
        return -1;
    cleanup_close int queue = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (count_entries(queue, ".", 1) && flock(queue, LOCK_EX | LOCK_NB) == 0 && _Fork() == 0)
        work_through(queue);
    return 0;
}
