/*
 * flock and fcntl locks. The worker only ever tries a lock, so a caller that is willing to wait
 * waits here, and tries again.
 */
#include "fs/workspace/locks.h"

#include "fs/workspace/calls.h"
#include "fs/workspace/facts.h"
#include "fs/workspace/kernel.h"
#include "fs/workspace/open.h"

#include <fcntl.h>
#include <sys/file.h>

enum {
    FIRST_PAUSE_MS = 2,
    LAST_PAUSE_MS = 50
};

/*
 * SQLite's WAL mode shares a mapping of DATABASE-shm, which two kernels cannot keep coherent, so
 * using it from both sides at once would corrupt the database. Each user of that file holds a lock
 * on one byte. The mount holds that byte exclusively for all of the host's users, and their own
 * locks on it are moved to a byte that the sandbox does not use.
 */
#define WAL_USERS_BYTE 128
#define WAL_HOST_USERS_BYTE (UINT64_C(1) << 40)
#define WAL_OWNER UINT64_MAX

/* An owner that may have fcntl locks, taken first through this file. */
struct holder {
    uint64_t owner;
    struct holder *next;
};

struct attempt {
    fuse_req_t req; /* while no call has it */
    struct file *file;
    bool is_flock, waits;
    bool needs_wal_lock;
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
    if (!call->inode->is_tracked)
        invalidate_data(call->inode);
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

static void on_wal_locked(struct call *call, struct reader *result)
{
    struct attempt *attempt = call->context;
    note_outcome(
        &(struct attempt){ .file = call->file, .owner = WAL_OWNER, .type = LOCK_EXCLUSIVE });
    attempt->needs_wal_lock = false;
    attempt->req = steal(&call->req);
    if (attempt->req)
        try_lock(attempt);
    else
        end_attempt(attempt, 0);
}

static void on_wal_refused(struct call *call, int code)
{
    if (code == EAGAIN)
        sandbox_set_error(call->workspace->sandbox,
                          ERROR(code,
                                "an SQLite database in WAL mode is open in the sandbox, and only "
                                "one side can use it at a time: query it with sbxfs run"));
    on_refused(call, code);
}

static void try_wal_lock(fuse_req_t req, struct attempt *attempt)
{
    static const struct call_kind wal_call = { FILE_LOCK, EVENT_CLOSED, .done = on_wal_locked,
                                               .failed = on_wal_refused };
    struct inode *inode = attempt->file->inode;
    if (!inode->wal_lock)
        inode->wal_lock = file_new(inode, OPEN_READ | OPEN_WRITE, 0);
    const struct attempt for_all = { .file = inode->wal_lock,
                                     .owner = WAL_OWNER,
                                     .type = LOCK_EXCLUSIVE,
                                     .start = WAL_USERS_BYTE,
                                     .len = 1 };
    ask(&wal_call, req, &for_all)->context = attempt;
}

void release_wal_lock(struct inode *inode)
{
    const struct file *file;
    DL_FOREACH2 (inode->files, file, next_of_inode)
        if (file != inode->wal_lock && !file->is_released)
            return;
    if (inode->wal_lock)
        do_release(steal(&inode->wal_lock));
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
    else if (attempt->needs_wal_lock)
        try_wal_lock(req, attempt);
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

static bool is_wal_users_lock(const struct file *file, const struct flock *lock)
{
    const char *suffix = file->inode->names ? strrchr(file->inode->names->name, '-') : NULL;
    return file->how & OPEN_WRITE && lock->l_start == WAL_USERS_BYTE && lock->l_len == 1 &&
           suffix && streq(suffix, "-shm");
}

static struct attempt attempt_at(struct file *file, uint64_t owner, const struct flock *lock)
{
    bool is_wal = is_wal_users_lock(file, lock);
    return (struct attempt){ .file = file,
                             .owner = owner,
                             .type = type_of(lock->l_type),
                             .needs_wal_lock = is_wal && lock->l_type != F_UNLCK,
                             .start = is_wal ? WAL_HOST_USERS_BYTE : (uint64_t)lock->l_start,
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
