/*
 * There are two kinds of program to recognise.
 *
 * One deletes as it reads, and holds a directory open all the while: rm, mv, find, Python's rmtree.
 * It meets the sandbox's own files before the workspace, since they are listed first, and is
 * refused. A `find -name '*.o' -delete` passes them by, and so may go on.
 *
 * The other reads whole directories first and deletes in an order of its own: rsync, Node, Java. It
 * calls stat on every one of the sandbox's own files, and has no directory open when it deletes.
 */
#include "fs/walks.h"

#include "fs/caller.h"

#include <utlist.h>

enum {
    /* A process that has no directory open has ended its walk after a pause of this length. */
    PAUSE_MS = 2000,
    /* One that goes on after so many refusals is deleting all that it is given, as under xargs. */
    MANY_REFUSALS = 3,
    LONG_PAUSE_MS = 30000,
};

/* One process's way through one sandbox. */
struct deletion_walk {
    uint64_t token;
    pid_t process;
    const struct sandbox *sandbox; /* only ever compared */
    uint64_t active_at;
    unsigned open_dirs, refusals;
    uint64_t statted; /* a bit for each of the sandbox's own files */
    bool has_listed_sandbox, has_statted_all, has_listed_rootfs;
    bool has_entered;             /* since it was refused, or since it statted all */
    bool was_refused_with_no_dir; /* so closing its directories does not end it */
    struct deletion_walk *prev, *next;
};

static struct deletion_walk *walks;

static void end_walk(struct deletion_walk *walk)
{
    DL_DELETE(walks, walk);
    free(walk);
}

static bool is_over(const struct deletion_walk *walk, uint64_t now)
{
    uint64_t pause = walk->refusals >= MANY_REFUSALS ? LONG_PAUSE_MS : PAUSE_MS;
    return !walk->open_dirs && now - walk->active_at > pause;
}

static struct deletion_walk *find_walk(fuse_req_t req, const struct sandbox *sandbox,
                                       bool may_begin)
{
    static uint64_t last_token;
    struct deletion_walk *walk, *next;
    uint64_t now = monotonic_ms();
    pid_t process = -1; /* finding it is costly, and as a rule there is no walk */
    DL_FOREACH_SAFE (walks, walk, next) {
        if (is_over(walk, now)) {
            end_walk(walk);
        } else if (walk->sandbox == sandbox) {
            process = process < 0 ? caller_process(req) : process;
            if (walk->process == process)
                return walk;
        }
    }
    if (!sandbox || !may_begin)
        return NULL;
    walk = NEW(struct deletion_walk);
    *walk = (struct deletion_walk){ ++last_token, process < 0 ? caller_process(req) : process,
                                    sandbox, now };
    DL_PREPEND(walks, walk);
    return walk;
}

void walk_note(fuse_req_t req, struct sandbox *sandbox, enum walk_step step)
{
    struct deletion_walk *walk = find_walk(req, sandbox, step != WALK_ENTERS);
    if (!walk)
        return;
    walk->active_at = monotonic_ms();
    walk->has_listed_sandbox |= step == WALK_LISTS_SANDBOX;
    walk->has_listed_rootfs |= step == WALK_LISTS_ROOTFS;
    walk->has_entered |= step == WALK_ENTERS && (walk->refusals || walk->has_statted_all);
    walk->refusals += step == WALK_IS_REFUSED;
    walk->was_refused_with_no_dir |= step == WALK_IS_REFUSED && !walk->open_dirs;
}

void walk_note_stat(fuse_req_t req, struct sandbox *sandbox, uint64_t file, uint64_t all)
{
    struct deletion_walk *walk = find_walk(req, sandbox, false);
    if (walk && walk->has_listed_sandbox)
        walk->has_statted_all |= (walk->statted |= file) == all;
}

void walk_note_wait(const struct sandbox *sandbox, uint64_t ms)
{
    struct deletion_walk *walk;
    uint64_t now = monotonic_ms();
    DL_FOREACH (walks, walk)
        if (walk->sandbox == sandbox && ms > PAUSE_MS / 4)
            walk->active_at = MIN(walk->active_at + ms, now);
}

uint64_t walk_open_dir(fuse_req_t req, struct sandbox *sandbox, bool may_begin)
{
    struct deletion_walk *walk = find_walk(req, sandbox, may_begin);
    if (!walk)
        return 0;
    walk->open_dirs++;
    return walk->token;
}

void walk_close_dir(uint64_t token)
{
    struct deletion_walk *walk;
    DL_SEARCH_SCALAR(walks, walk, token, token);
    if (!walk)
        return;
    walk->active_at = monotonic_ms();
    if (!--walk->open_dirs && walk->refusals && !walk->was_refused_with_no_dir)
        end_walk(walk);
}

static bool is_deleting_all(const struct deletion_walk *walk, bool is_in_rootfs)
{
    if (walk->refusals >= MANY_REFUSALS || (is_in_rootfs && walk->has_listed_rootfs))
        return true;
    return walk->has_entered && (walk->refusals || !walk->open_dirs);
}

bool walk_refuse_deletion(fuse_req_t req, struct sandbox *sandbox, bool is_in_rootfs)
{
    struct deletion_walk *walk = find_walk(req, sandbox, false);
    if (!walk || !is_deleting_all(walk, is_in_rootfs))
        return false;
    walk->active_at = monotonic_ms();
    sandbox_set_error(sandbox, ERROR(EPERM, WALK_REFUSAL, sandbox->path));
    fuse_reply_err(req, EPERM);
    return true;
}
