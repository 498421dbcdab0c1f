#include "providers/runs/transient.h"

#include "common/file.h"
#include "journal/capture.h"
#include "journal/state.h"
#include "providers/runs/follower.h"
#include "providers/runs/quota.h"
#include "providers/runs/record.h"
#include "providers/runs/remove.h"

struct transient_output {
    int fd[STREAMS];
    uint64_t size[STREAMS];
};

/* O_TMPFILE is not on every file system. A name with "~" that a crash leaves is removed at load. */
static int open_unnamed(const struct run *run)
{
    cleanup_free char *path = run_record_path(run, "output~");
    cleanup_close int fd = openat(state_dir(), path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return fd < 0 || unlinkat(state_dir(), path, 0) < 0 ? -1 : steal_fd(&fd);
}

int transient_open(struct run *run, struct error *err)
{
    if (!run->readers)
        return error_set(err, EINVAL,
                         "run %s is transient, so its output would go nowhere: open its follow "
                         "before you start it",
                         run->id);
    if (check_spare_descriptors(err) < 0)
        return -1;
    transient_close(run);
    run->transient = NEW(struct transient_output);
    for_each_row (fd, run->transient->fd)
        *fd = open_unnamed(run);
    if (run->transient->fd[STDOUT] >= 0 && run->transient->fd[STDERR] >= 0)
        return 0;
    error_format_errno(err, "cannot make a file in %s", state_path());
    transient_close(run);
    return -1;
}

void transient_close(struct run *run)
{
    if (!run->transient)
        return;
    for_each_row (fd, run->transient->fd)
        close_at(fd);
    free(steal(&run->transient));
}

bool run_has_lost_caller(const struct run *run)
{
    return (run->flags & RUN_TRANSIENT) && !run->transient && run->phase != RUN_NEW;
}

uint64_t transient_size(const struct run *run, int stream)
{
    return run->transient ? run->transient->size[stream] : 0;
}

int transient_add(struct run *run, int stream, uint64_t offset, struct span bytes,
                  struct error *err)
{
    if (!run->transient)
        return 0;
    uint64_t *size = &run->transient->size[stream];
    if (offset > *size)
        return error_set(err, EIO, "the sandbox left out some of its output");
    bytes = span_after(bytes, MIN(*size - offset, bytes.len));
    if (pwrite_all(run->transient->fd[stream], bytes, *size) < 0)
        return error_errno(err, "cannot store its output in %s", state_path());
    *size += bytes.len;
    return 0;
}

void transient_remove_if_over(struct run *run)
{
    if (run->is_listed && run->phase == RUN_DONE && run_has_lost_caller(run))
        run_remove(run, op_then(NULL, NULL), &(struct error){ 0 });
}

char *run_output_path(const struct run *run, int stream)
{
    if (run->transient)
        return xasprintf("/proc/self/fd/%d", run->transient->fd[stream]);
    return capture_path(run->sandbox->journal, run->id, stream);
}

void run_add_reader(struct run *run)
{
    run->readers++;
}

void run_drop_reader(struct run *run)
{
    if (--run->readers > 0 || !run->transient)
        return;
    transient_close(run);
    run->output_size = 0;
    run_weigh(run);
    /* The guest hears that the caller has left from the next request for the spool. */
    if (run->follower)
        follower_stop(run->follower);
    run_follow(run);
    transient_remove_if_over(run);
}
