/*
 * Copies of a symbolic link whose target is rewritten.
 *
 * No caller can be given the real target. The kernel sends the same request to follow a link as to
 * read it, and realpath follows what it reads, so either would lead to the host's files. What can
 * safely depend on the caller is whether it gets the rewritten target or an error, and the programs
 * that are known to be storing the link outside the mount get the error.
 */
#include "common/hash.h"
#include "fs/caller.h"
#include "fs/workspace/git.h"
#include "fs/workspace/links.h"

enum {
    STATS_KEPT = 64,
    TARGETS_KEPT = 65536,
};

/* A program calls lstat on a link before it copies it, and the kernel does not before it follows.
 */
static struct link_stat {
    pid_t thread;
    uint64_t number;
} recent_stats[STATS_KEPT];

/* A target that has been handed out and has the form of a rewritten one. */
static struct shown_target {
    uint64_t hash;
    bool was_rewritten;
    UT_hash_handle hh;
} * shown_targets;

static bool is_rewritten(const struct inode *link)
{
    cleanup_buf struct buf shown = { 0 };
    return link_shown(link, &shown) && !streq(buf_string(&shown), link->attr.link);
}

void link_note_stat(fuse_req_t req, const struct inode *link, struct stat *st)
{
    static size_t turn;
    if (!is_rewritten(link))
        return;
    recent_stats[turn++ % STATS_KEPT] = (struct link_stat){ fuse_req_ctx(req)->pid, link->number };
    /* With the real size, git can find the link unchanged without reading it. */
    if (caller_is(req, "git"))
        st->st_size = (off_t)strlen(link->attr.link);
}

static bool has_called_stat(fuse_req_t req, const struct inode *link)
{
    for_each_row (stat, recent_stats)
        if (stat->thread == fuse_req_ctx(req)->pid && stat->number == link->number)
            return true;
    return false;
}

bool refuse_link_export(fuse_req_t req, const struct inode *link)
{
    cleanup_buf struct buf path = { 0 };
    /* One that is withheld from git is meant to be dead in a copy, too. */
    if (guarded_role(link) && !caller_is(req, "git"))
        return false;
    if (!has_called_stat(req, link) || !caller_copies_out(req))
        return false;
    inode_path(link, &path);
    sandbox_set_error(
        workspace_of(link)->sandbox,
        ERROR(EPERM,
              "the link %.200s leads out of the workspace, and a copy made through the "
              "mount would have another target: use sbxfs pull, or run git in the sandbox",
              buf_string(&path)));
    fuse_reply_err(req, EPERM);
    return true;
}

static struct shown_target *find_target(uint64_t hash)
{
    struct shown_target *target;
    HASH_FIND(hh, shown_targets, &hash, sizeof hash, target);
    return target;
}

void remember_target(const char *shown, bool was_rewritten)
{
    uint64_t hash = XXH3_64bits(shown, strlen(shown));
    struct shown_target *target = find_target(hash);
    if (!target && HASH_COUNT(shown_targets) == TARGETS_KEPT)
        target = shown_targets;
    if (target)
        HASH_DEL(shown_targets, target);
    else
        target = NEW(struct shown_target);
    *target = (struct shown_target){ hash, was_rewritten };
    HASH_ADD(hh, shown_targets, hash, sizeof hash, target);
}

bool was_target_rewritten(const char *shown, bool otherwise)
{
    const struct shown_target *target = find_target(XXH3_64bits(shown, strlen(shown)));
    return target ? target->was_rewritten : otherwise;
}
