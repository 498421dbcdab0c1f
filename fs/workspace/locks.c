/*
 * flock and fcntl locks. The worker only ever tries a lock, so a caller that is willing to wait
 * waits here, and tries again.
 */
#include "fs/workspace/ops.h"

#include <fcntl.h>
#include <sys/file.h>

enum {
    FIRST_PAUSE_MS = 2,
    LAST_PAUSE_MS = 50
};

/* An owner that may have fcntl locks, taken first through this file. */
struct holder {
    uint64_t owner;
    struct holder *next;
};

struct attempt {
    fuse_req_t req; /* while no call has it */
    struct file *file;
    bool is_flock, waits;
    uint64_t owner;
    enum file_lock type;
    uint64_t start, len;
    uint64_t pause_ms;
    struct timer pause;
    struct attempt *prev, *next;
};

static struct attempt *paused;

static enum file_lock type_of(short fcntl_type)
{
    return fcntl_type == F_RDLCK ? LOCK_SHARED : fcntl_type == F_WRLCK ? LOCK_EXCLUSIVE : LOCK_NONE;
}

static struct call *ask(const struct call_kind *kind, fuse_req_t req, const struct attempt *attempt)
{
    struct call *call = call_begin_on(kind, req, attempt->file);
    put_u64(call->args, attempt->owner);
    put_u8(call->args, attempt->type);
    put_u64(call->args, attempt->start);
    put_u64(call->args, attempt->len);
    call_send(call);
    return call;
}

static struct holder **find_holder(const struct inode *inode, uint64_t owner)
{
    struct file *file;
    DL_FOREACH2 (inode->files, file, next_of_inode)
        for (struct holder **slot = &file->holders; *slot; slot = &(*slot)->next)
            if ((*slot)->owner == owner)
                return slot;
    return NULL;
}

static void drop_holder(struct holder **slot)
{
    struct holder *holder = *slot;
    *slot = holder->next;
    free(holder);
}

void forget_locks(struct file *file)
{
    while (file->holders)
        drop_holder(&file->holders);
    file->has_flock = false;
}

static void note_outcome(const struct attempt *attempt)
{
    struct file *file = attempt->file;
    struct holder **slot = find_holder(file->inode, attempt->owner);
    if (file->is_released)
        return;
    if (attempt->is_flock) {
        file->has_flock = attempt->type != LOCK_NONE;
    } else if (attempt->type != LOCK_NONE && !slot) {
        struct holder *holder = NEW(struct holder);
        holder->owner = attempt->owner;
        LL_PREPEND(file->holders, holder);
    } else if (attempt->type == LOCK_NONE && !attempt->start && !attempt->len && slot) {
        drop_holder(slot);
    }
}

static void end_attempt(struct attempt *attempt, int code)
{
    if (attempt->req)
        fuse_reply_err(attempt->req, code);
    file_unref(attempt->file);
    free(attempt);
}

static void on_settled(void *attempt, const struct error *err, struct span result)
{
    end_attempt(attempt, 0);
}

/* Whoever gets a lock must see what its last holder wrote. */
static void on_granted(struct call *call, struct reader *result)
{
    struct attempt *attempt = call->context;
    attempt->req = steal(&call->req);
    note_outcome(attempt);
    if (attempt->type == LOCK_NONE) {
        end_attempt(attempt, 0);
        return;
    }
    if (!call->inode->is_trusted)
        doubt_data(call->inode);
    kernel_wait(call->workspace, op_then(on_settled, attempt));
}

static void try_lock(struct attempt *attempt);

static void on_paused(struct timer *timer)
{
    struct attempt *attempt = container_of(timer, struct attempt, pause);
    DL_DELETE(paused, attempt);
    if (fuse_req_interrupted(attempt->req))
        end_attempt(attempt, EINTR);
    else
        try_lock(attempt);
}

static void on_refused(struct call *call, int code)
{
    struct attempt *attempt = call->context;
    attempt->req = steal(&call->req);
    if (code != EAGAIN || !attempt->waits || !attempt->req) {
        end_attempt(attempt, code);
        return;
    }
    attempt->pause_ms = MIN(MAX(2 * attempt->pause_ms, FIRST_PAUSE_MS), LAST_PAUSE_MS);
    DL_APPEND(paused, attempt);
    timer_start(&attempt->pause, attempt->pause_ms, on_paused);
}

static void try_lock(struct attempt *attempt)
{
    static const struct call_kind flock_call = { FILE_FLOCK, .done = on_granted,
                                                 .failed = on_refused },
                                  lock_call = { FILE_LOCK, EVENT_CLOSED, .done = on_granted,
                                                .failed = on_refused };
    fuse_req_t req = steal(&attempt->req);
    if (req && refuse_failed(req, attempt->file))
        end_attempt(attempt, 0);
    else
        ask(attempt->is_flock ? &flock_call : &lock_call, req, attempt)->context = attempt;
}

static void start_attempt(const struct attempt *wanted)
{
    struct attempt *attempt = NEW(struct attempt);
    *attempt = *wanted;
    file_ref(attempt->file);
    try_lock(attempt);
}

static struct attempt attempt_at(struct file *file, uint64_t owner, const struct flock *lock)
{
    return (struct attempt){ .file = file,
                             .owner = owner,
                             .type = type_of(lock->l_type),
                             .start = (uint64_t)lock->l_start,
                             .len = (uint64_t)lock->l_len };
}

void do_lock(fuse_req_t req, struct file *file, uint64_t owner, const struct flock *lock,
             bool waits)
{
    struct attempt attempt = attempt_at(file, owner, lock);
    attempt.req = req;
    attempt.waits = waits;
    start_attempt(&attempt);
}

void do_flock(fuse_req_t req, struct file *file, int operation)
{
    enum file_lock type = operation & LOCK_SH   ? LOCK_SHARED
                          : operation & LOCK_EX ? LOCK_EXCLUSIVE
                                                : LOCK_NONE;
    start_attempt(&(struct attempt){ req, file, true, !(operation & LOCK_NB), .type = type });
}

struct call *unlock_owner(struct file *file, uint64_t owner)
{
    if (!find_holder(file->inode, owner))
        return NULL;
    start_attempt(&(struct attempt){ .file = file, .owner = owner, .type = LOCK_NONE });
    return call_last(workspace_of(file->inode));
}

static void on_tested(struct call *call, struct reader *result)
{
    uint8_t type = get_u8(result);
    uint64_t start = get_u64(result), len = get_u64(result);
    result->bad |= start > INT64_MAX || len > (uint64_t)INT64_MAX - start;
    struct flock lock = {
        .l_type = (short)(type == LOCK_NONE     ? F_UNLCK
                          : type == LOCK_SHARED ? F_RDLCK
                                                : F_WRLCK),
        .l_start = (off_t)start,
        .l_len = (off_t)len,
    };
    if (call->req && !result->bad)
        fuse_reply_lock(steal(&call->req), &lock);
}

void do_test_lock(fuse_req_t req, struct file *file, uint64_t owner, const struct flock *lock)
{
    static const struct call_kind test_call = { FILE_TEST_LOCK, .done = on_tested };
    struct attempt attempt = attempt_at(file, owner, lock);
    if (!refuse_failed(req, file))
        ask(&test_call, req, &attempt);
}

void stop_lock_waits(void)
{
    while (paused) {
        struct attempt *attempt = paused;
        DL_DELETE(paused, attempt);
        timer_stop(&attempt->pause);
        end_attempt(attempt, ENOTCONN);
    }
}
