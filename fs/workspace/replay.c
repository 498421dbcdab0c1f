/* A change waits in its sandbox's queue, where later changes to the same name are merged with it.
 * At a bounded rate, the guest is asked what has that name now. Once the kernel has taken the
 * invalidations, a replayer makes the system calls that would lead from the old state to the new.
 */
#include "fs/workspace/replay.h"

#include "fs/workspace/calls.h"
#include "fs/workspace/kernel.h"
#include "fs/workspace/links.h"
#include "fs/workspace/lookup.h"

#include <limits.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    REPLAYERS = 4,
    TICK_MS = 20,
    CHANGES_PER_TICK = 20,
    IN_FLIGHT_MAX = 200,
    WAITING_MAX = 16384,
    /* Nothing is replayed for a sandbox whose calls take this long, since they may be holding its
     * directories' locks. */
    STALLED_MS = 500,
};

static struct replayer replayers[REPLAYERS];
static struct change *ready;

static void change_free(struct change *change)
{
    change->dir->folder->replays -= (change->events & EVENTS_OF_NAME) != 0;
    inode_release(change->old);
    inode_release(change->dir);
    free(change->old_name);
    free(change);
}

static void end_in_flight(struct change *change)
{
    workspace_of(change->dir)->changes_in_flight--;
    change_free(change);
}

static unsigned steps_to_absence(const struct change *change)
{
    bool was_there = change->old || !(change->events & (EVENT_CREATED | EVENT_MOVED_HERE));
    if (change->old_name)
        replay_note(change->dir, change->old_name,
                    EVENT_DELETED | (change->events & EVENT_OF_FOLDER), "");
    return change->events & EVENT_DELETED && was_there && !change->has_moved_on ? 1U << STEP_REMOVE
                                                                                : 0;
}

static unsigned plan(const struct change *change)
{
    const struct inode *now = inode_named(change->dir, change->name);
    unsigned events = change->events, steps = 0;
    if (!now)
        return steps_to_absence(change);
    if (change->old_name && !inode_named(change->dir, change->old_name)) {
        steps = 1U << STEP_MOVE | 1U << STEP_LOOK;
    } else if (events & (EVENT_CREATED | EVENT_MOVED_HERE)) {
        steps = 1U << STEP_MAKE | (change->old && change->old != now ? 1U << STEP_REMOVE : 0);
        events |= events & EVENT_MOVED_HERE && S_ISREG(now->attr.mode) ? EVENTS_OF_DATA : 0;
    }
    return steps | (events & EVENT_MODIFIED ? 1U << STEP_MODIFY : 0) |
           (events & EVENT_CLOSED && S_ISREG(now->attr.mode) ? 1U << STEP_CLOSE : 0) |
           (events & EVENT_ATTRIB ? 1U << STEP_TOUCH : 0);
}

static mode_t mode_for(const struct change *change, enum replay_step step)
{
    const struct inode *inode =
        step == STEP_REMOVE ? change->old : inode_named(change->dir, change->name);
    return inode ? inode->attr.mode : change->events & EVENT_OF_FOLDER ? S_IFDIR : S_IFREG;
}

static bool is_about_open_file(const struct change *change)
{
    const struct inode *now = inode_named(change->dir, change->name);
    return (now && now->files) || (change->old && change->old->files);
}

static bool send_step(struct replayer *replayer)
{
    struct change *change = replayer->current;
    struct workspace *workspace = workspace_of(change->dir);
    cleanup_buf struct buf path = { 0 };
    cleanup_buf struct buf packet = { 0 };
    buf_printf(&path, "%s/%s/workspace/", the_mount.path, workspace->sandbox->path);
    if (!change->steps || !inode_path(change->dir, &path) || path.len >= PATH_MAX)
        return false;
    replayer->step = (enum replay_step)__builtin_ctz(change->steps);
    replayer->mode = mode_for(change, replayer->step);
    replayer->has_looked = replayer->has_source = false;
    change->steps &= change->steps - 1;
    put_u8(&packet, replayer->step);
    put_u32(&packet, replayer->mode);
    put_string(&packet, buf_string(&path));
    put_string(&packet, change->name);
    put_string(&packet, change->old_name);
    if (send(replayer->socket, packet.data, packet.len, MSG_NOSIGNAL | MSG_DONTWAIT) <= 0)
        return false;
    /* A step that began before a run's end and finished after it could leave the kernel with the
     * old size, so the end waits for it. */
    if (is_about_open_file(change))
        kernel_hold(workspace);
    return true;
}

static bool is_stalled(const struct workspace *workspace)
{
    return workspace->worker.calls &&
           monotonic_ms() - workspace->worker.calls->began_at > STALLED_MS;
}

static struct change *take_ready(void)
{
    struct change *change;
    DL_FOREACH (ready, change) {
        const struct workspace *workspace = workspace_of(change->dir);
        if (workspace->is_replaying || is_stalled(workspace))
            continue;
        DL_DELETE(ready, change);
        workspace_of(change->dir)->is_replaying = true;
        change->steps = plan(change);
        cache_stats.replayed += change->steps != 0;
        break;
    }
    return change;
}

static void end_change(struct replayer *replayer)
{
    if (!replayer->current)
        return;
    workspace_of(replayer->current->dir)->is_replaying = false;
    end_in_flight(steal(&replayer->current));
}

/* False if there is nothing to do. */
static bool advance(struct replayer *replayer)
{
    while (!replayer->current || !send_step(replayer)) {
        end_change(replayer);
        if (!(replayer->current = take_ready()))
            return false;
    }
    return true;
}

static void start_idle_replayers(void)
{
    for_each_row (replayer, replayers)
        if (replayer->socket >= 0 && !replayer->current && !advance(replayer))
            return;
}

static void on_step_taken(struct watch *watch, int events)
{
    struct replayer *replayer = container_of(watch, struct replayer, watch);
    char byte;
    ssize_t got = recv(replayer->socket, &byte, 1, MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN)
        return;
    if (replayer->current)
        kernel_release(workspace_of(replayer->current->dir));
    if (got > 0) {
        advance(replayer);
    } else {
        watch_stop(watch);
        close_at(&replayer->socket);
        end_change(replayer);
    }
}

static void on_invalidated(void *context, const struct error *err, struct span result)
{
    struct change *change = context;
    DL_APPEND(ready, change);
    for_each_row (replayer, replayers)
        if (replayer->socket >= 0 && !replayer->watch.handle)
            watch_start(&replayer->watch, replayer->socket, UV_READABLE, on_step_taken);
    if (!workspace_of(change->dir)->is_replaying)
        start_idle_replayers();
}

static bool has_replayer(void)
{
    for_each_row (replayer, replayers)
        if (replayer->pid && replayer->socket >= 0)
            return true;
    return false;
}

static void on_known(struct call *call, struct reader *result)
{
    take_name(call, result);
    kernel_wait(call->workspace, op_then(on_invalidated, call->context));
}

static void on_unknown(struct call *call, int code)
{
    end_in_flight(call->context);
}

static struct change *dequeue(struct workspace *workspace)
{
    struct change *change = workspace->changes;
    DL_DELETE(workspace->changes, change);
    HASH_DEL(change->dir->folder->changes, change);
    workspace->change_count--;
    return change;
}

static void on_tick(struct timer *timer)
{
    static const struct call_kind lookup_call = { FILE_LOOKUP, .done = on_known,
                                                  .failed = on_unknown };
    struct workspace *workspace = container_of(timer, struct workspace, replay);
    for (int count = 0; count < CHANGES_PER_TICK; count++) {
        if (!workspace->changes || workspace->changes_in_flight >= IN_FLIGHT_MAX)
            break;
        struct change *change = dequeue(workspace);
        workspace->changes_in_flight++;
        ask_name(&lookup_call, NULL, change->dir, change->name)->context = change;
    }
    if (workspace->changes || workspace->changes_in_flight)
        timer_start(timer, TICK_MS, on_tick);
    start_idle_replayers();
}

static struct change *find_change(const struct inode *dir, const char *name)
{
    struct change *change;
    HASH_FIND_STR(dir->folder->changes, name, change);
    return change;
}

static struct change *add_change(struct inode *dir, const char *name)
{
    struct workspace *workspace = workspace_of(dir);
    size_t size = strlen(name) + 1;
    struct change *change = xcalloc(1, sizeof *change + size);
    memcpy(change->name, name, size);
    change->dir = inode_hold(dir);
    change->old = inode_hold(inode_named(dir, name));
    HASH_ADD_STR(dir->folder->changes, name, change);
    DL_APPEND(workspace->changes, change);
    workspace->change_count++;
    if (!workspace->replay.handle)
        timer_start(&workspace->replay, TICK_MS, on_tick);
    return change;
}

void replay_note(struct inode *dir, const char *name, unsigned events, const char *old_name)
{
    struct workspace *workspace = workspace_of(dir);
    struct change *change = find_change(dir, name), *source = find_change(dir, old_name);
    /* Nobody can be watching a directory that the kernel does not have. */
    if (!dir->lookups || !has_replayer() || !workspace->worker.channel ||
        (!change && workspace->change_count >= WAITING_MAX))
        return;
    if (is_reserved_name(dir, name)) /* the replayer would leave it in the kernel's cache */
        return;
    if (!change)
        change = add_change(dir, name);
    dir->folder->replays += events & EVENTS_OF_NAME && !(change->events & EVENTS_OF_NAME);
    change->events |= events;
    if (source && source != change && !change->old_name) {
        source->has_moved_on = true;
        change->old_name = xstrdup(old_name);
        /* It goes last, so that the guest is asked about the old name first. */
        DL_DELETE(workspace->changes, change);
        DL_APPEND(workspace->changes, change);
    }
}

void replay_drop(struct workspace *workspace)
{
    while (workspace->changes)
        change_free(dequeue(workspace));
}

struct replayer *replayer_of(fuse_req_t req)
{
    for_each_row (replayer, replayers)
        if (replayer->pid && replayer->pid == fuse_req_ctx(req)->pid)
            return replayer;
    return NULL;
}

int replay_prepare(struct error *err)
{
    for_each_row (replayer, replayers) {
        pid_t pid = replayer_start(&replayer->socket, err);
        if (pid < 0) {
            replay_finish();
            return -1;
        }
        replayer->pid = pid;
    }
    return 0;
}

void replay_finish(void)
{
    for_each_row (replayer, replayers) {
        watch_stop(&replayer->watch);
        if (replayer->pid) {
            close_at(&replayer->socket);
            kill(replayer->pid, SIGKILL);
            waitpid(replayer->pid, NULL, 0);
        }
        replayer->pid = 0;
        replayer->socket = -1;
    }
}
