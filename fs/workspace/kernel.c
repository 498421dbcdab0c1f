/*
 * Invalidations. The kernel makes one wait for requests that only the loop can answer, so each
 * sandbox's are sent in batches from a thread of their own.
 *
 * The kernel may take in a reply after an invalidation that was sent later. So whatever it was told
 * just now is invalidated again, twice, after a while.
 *
 * But not an open file. The kernel disregards a size that an invalidation of the inode overtakes,
 * and a read would then stop early or run on in zeros. Nor is there need: since Linux 5.8 it knows
 * a late answer to LOOKUP or GETATTR for stale, and other answers about a file have no timeout.
 */
#include "fs/workspace/kernel.h"

#include "fs/workspace/open.h"

#include <linux/fuse.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/uio.h>

enum {
    REPEAT_MS = 50,
    LATE_REPEAT_MS = 1000,
    RETRY_MS = 10,
    EXPIRE_ONLY = 1, /* kernels before 6.2 ignore it, and drop the entry */
};

enum notice {
    EXPIRE_ATTR,
    DROP_PAGES,
    EXPIRE_ENTRY,
    DROP_ENTRY,
};

struct batch {
    struct workspace *workspace;
    struct buf notices;
    struct op *waiters;
    pthread_t thread;
    atomic_bool is_done;
    struct batch *prev, *next;
};

static struct batch *batches;
static uv_async_t batch_done;
static bool is_winding_down;

/* This writes the message itself, since libfuse's function for EXPIRE_ONLY is new and has changed
 * between versions. */
static void send_entry_notice(fuse_ino_t parent, const char *name, uint32_t flags)
{
    struct {
        struct fuse_out_header header;
        uint64_t parent;
        uint32_t name_len, flags;
    } notice = { { .error = FUSE_NOTIFY_INVAL_ENTRY }, parent, (uint32_t)strlen(name), flags };
    struct iovec parts[] = { { &notice, sizeof notice }, { (char *)name, notice.name_len + 1 } };
    notice.header.len = (uint32_t)(parts[0].iov_len + parts[1].iov_len);
    while (writev(fuse_session_fd(the_mount.session), parts, 2) < 0 && errno == EINTR)
        continue;
}

/* A notice fails only if the kernel does not have the thing, so failures are ignored. */
static void *send_batch(void *argument)
{
    struct batch *batch = argument;
    for (struct reader in = { buf_span(&batch->notices) }; in.rest.len;) {
        enum notice notice = get_u8(&in);
        fuse_ino_t node = get_u64(&in);
        const char *name = get_string(&in);
        if (notice == EXPIRE_ENTRY || notice == DROP_ENTRY)
            send_entry_notice(node, name, notice == EXPIRE_ENTRY ? EXPIRE_ONLY : 0);
        else if (fuse_lowlevel_notify_inval_inode(the_mount.session, node,
                                                  notice == DROP_PAGES ? 0 : -1, 0) == -EINVAL)
            break; /* it has been unmounted, and libfuse would log each further notice */
    }
    batch->is_done = true;
    uv_async_send(&batch_done);
    return NULL;
}

static void start_batch(struct soon *soon);

static void end_batch(struct batch *batch)
{
    struct notifier *notifier = &batch->workspace->notifier;
    pthread_join(batch->thread, NULL);
    DL_DELETE(batches, batch);
    notifier->batch = NULL;
    if (notifier->queue.len)
        soon_start(&notifier->start, start_batch);
    if (notifier->is_held)
        DL_CONCAT(notifier->held, batch->waiters);
    else
        op_finish_all(&batch->waiters, NULL);
    workspace_unref(batch->workspace);
    buf_free(&batch->notices);
    free(batch);
}

static void on_batch_done(uv_async_t *handle)
{
    struct batch *batch, *next;
    DL_FOREACH_SAFE (batches, batch, next)
        if (batch->is_done)
            end_batch(batch);
}

static void on_retry(struct timer *timer)
{
    soon_start(&container_of(timer, struct notifier, retry)->start, start_batch);
}

static void start_batch(struct soon *soon)
{
    struct notifier *notifier = container_of(soon, struct notifier, start);
    if (notifier->batch || !notifier->queue.len || is_winding_down)
        return;
    if (!batch_done.loop)
        uv_async_init(uv_default_loop(), &batch_done, on_batch_done);
    struct batch *batch = NEW(struct batch);
    batch->notices = notifier->queue;
    if (pthread_create(&batch->thread, NULL, send_batch, batch) != 0) {
        free(batch);
        timer_start(&notifier->retry, RETRY_MS, on_retry);
        return;
    }
    notifier->queue = (struct buf){ 0 };
    notifier->batch = batch;
    batch->waiters = steal(&notifier->waiters);
    batch->workspace = workspace_ref(container_of(notifier, struct workspace, notifier));
    DL_APPEND(batches, batch);
}

static void put_notice(struct buf *out, enum notice notice, fuse_ino_t node, const char *name)
{
    put_u8(out, notice);
    put_u64(out, node);
    put_string(out, name);
}

static void enqueue(struct notifier *notifier, enum notice notice, fuse_ino_t node,
                    const char *name)
{
    put_notice(&notifier->queue, notice, node, name);
    soon_start(&notifier->start, start_batch);
}

static void send_repeats(struct notifier *notifier, const struct buf *repeats)
{
    const struct workspace *workspace = container_of(notifier, struct workspace, notifier);
    for (struct reader in = { buf_span(repeats) }; in.rest.len;) {
        enum notice notice = get_u8(&in);
        fuse_ino_t node = get_u64(&in);
        const char *name = get_string(&in);
        if (!is_open(workspace, node))
            enqueue(notifier, notice, node, name);
    }
}

static void on_late_repeat(struct timer *timer)
{
    struct notifier *notifier = container_of(timer, struct notifier, late_repeat);
    send_repeats(notifier, &notifier->late_repeats);
    buf_free(&notifier->late_repeats);
}

static void on_repeat(struct timer *timer)
{
    struct notifier *notifier = container_of(timer, struct notifier, repeat);
    send_repeats(notifier, &notifier->repeats);
    if (!notifier->late_repeats.len)
        timer_start(&notifier->late_repeat, LATE_REPEAT_MS, on_late_repeat);
    buf_add_span(&notifier->late_repeats, buf_span(&notifier->repeats));
    buf_free(&notifier->repeats);
}

static void notify(enum notice notice, const struct inode *inode, const char *name)
{
    enqueue(&workspace_of(inode)->notifier, notice, node_id(&inode->node), name);
    cache_stats.invalidations++;
}

static void repeat_later(enum notice notice, const struct inode *inode, const char *name)
{
    struct notifier *notifier = &workspace_of(inode)->notifier;
    if (!notifier->repeats.len)
        timer_start(&notifier->repeat, REPEAT_MS, on_repeat);
    put_notice(&notifier->repeats, notice, node_id(&inode->node), name);
}

void kernel_expire_attr(struct inode *inode)
{
    if (inode->told_at && inode->lookups) {
        notify(EXPIRE_ATTR, inode, NULL);
        if (is_recent(inode->told_at, LATE_REPEAT_MS) && !inode->files) {
            repeat_later(EXPIRE_ATTR, inode, NULL);
            inode->has_repeats = true;
        }
    }
    inode->told_at = 0;
}

/* This is sent from the loop. It cannot block, since it drops no page and the opener holds the
 * inode. */
void kernel_repeat_now(struct inode *inode)
{
    if (inode->has_repeats)
        fuse_lowlevel_notify_inval_inode(the_mount.session, node_id(&inode->node), -1, 0);
    inode->has_repeats = false;
}

void kernel_drop_pages(struct inode *inode)
{
    if (inode->has_pages && inode->lookups) {
        notify(DROP_PAGES, inode, NULL);
        /* The kernel locks a file's pages while they are read, but not a directory's, so an older
         * listing may arrive after the invalidation. */
        if (inode->folder)
            repeat_later(DROP_PAGES, inode, NULL);
    }
    inode->has_pages = false;
}

static void notify_about_entry(struct dentry *entry, enum notice notice)
{
    if (entry->parent->lookups) {
        notify(notice, entry->parent, entry->name);
        if (is_recent(entry->told_at, LATE_REPEAT_MS))
            repeat_later(EXPIRE_ENTRY, entry->parent, entry->name);
    }
    entry->told_at = 0;
}

void kernel_expire_entry(struct dentry *entry)
{
    if (entry->told_at)
        notify_about_entry(entry, EXPIRE_ENTRY);
}

void kernel_drop_entry(struct dentry *entry)
{
    if (entry->told_at || (entry->inode && entry->inode->lookups))
        notify_about_entry(entry, DROP_ENTRY);
}

void kernel_wait(struct workspace *workspace, struct op *op)
{
    struct notifier *notifier = &workspace->notifier;
    send_repeats(notifier, &notifier->repeats);
    if (notifier->queue.len)
        op_wait(&notifier->waiters, op);
    else if (notifier->batch)
        op_wait(&notifier->batch->waiters, op);
    else if (notifier->is_held)
        op_wait(&notifier->held, op);
    else
        op->done(op, NULL);
}

void kernel_hold(struct workspace *workspace)
{
    workspace->notifier.is_held = true;
}

void kernel_release(struct workspace *workspace)
{
    workspace->notifier.is_held = false;
    op_finish_all(&workspace->notifier.held, NULL);
}

void notifier_stop(struct notifier *notifier)
{
    soon_stop(&notifier->start);
    timer_stop(&notifier->retry);
    timer_stop(&notifier->repeat);
    timer_stop(&notifier->late_repeat);
    buf_free(&notifier->queue);
    buf_free(&notifier->repeats);
    buf_free(&notifier->late_repeats);
    op_finish_all(&notifier->waiters, NULL);
    op_finish_all(&notifier->held, NULL);
}

void kernel_wind_down(void)
{
    is_winding_down = true;
    while (batches)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
}
