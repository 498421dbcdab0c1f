/* What the worker says besides results: listings, contents and events. */
#include "fs/workspace/events.h"

#include "fs/workspace/attrs.h"
#include "fs/workspace/barriers.h"
#include "fs/workspace/calls.h"
#include "fs/workspace/evict.h"
#include "fs/workspace/facts.h"
#include "fs/workspace/lookup.h"
#include "fs/workspace/replay.h"

/* What all listings may take beyond the cache: enough for a directory of a million files. */
#define LISTING_COST_MAX (600 * MIB)
/* A listing may always take this much, so that a huge one does not stop other sandboxes'. */
#define LISTING_COST_FREE (4 * MIB)
#define ENTRY_COST (sizeof(struct dentry) + sizeof(struct inode))

enum {
    /* What it costs to invalidate an entry that is cached already, in the units of ENTRY_COST. */
    INVALIDATION_COST = 16
};

void end_listing(struct call *call)
{
    if (call->listing)
        do_releasedir(steal(&call->listing));
}

static bool can_afford(const struct call *call)
{
    return call->listing_cost < LISTING_COST_FREE ||
           (call->listing_cost < LISTING_COST_MAX &&
            cache_stats.node_bytes < the_mount.options.cache_bytes + LISTING_COST_MAX);
}

static void spend_budget(struct call *call, struct reader *in)
{
    if (call->listing_budget)
        call->listing_budget--;
    else
        in->bad = true;
}

static struct inode *folder_below(struct inode *dir, struct span path)
{
    while (dir && path.len) {
        struct span part = path_next(&path);
        struct dentry *entry;
        HASH_FIND(hh, dir->folder->entries, part.data, part.len, entry);
        dir = entry && entry->inode && entry->inode->folder ? entry->inode : NULL;
    }
    return dir;
}

static void on_folder(struct workspace *workspace, struct call *call, struct reader *in)
{
    const char *path = get_string(in);
    struct attr attr;
    get_attr(in, &attr);
    spend_budget(call, in);
    in->bad |= !S_ISDIR(attr.mode);
    /* The listing of the directory that was asked about must come first. */
    in->bad |= !*path && call->listing_at;
    end_listing(call);
    call->listing_at = stamp();
    bool is_wanted = !in->bad && can_afford(call);
    struct inode *dir = is_wanted ? folder_below(call->inode, span_of(path)) : NULL;
    if (!dir || is_too_deep(dir) || (*path && dir->attr.id != attr.id))
        return;
    if (*path)
        call->listing_cost += ENTRY_COST * (1 + HASH_COUNT(dir->folder->entries));
    learn_attr(dir, &attr, false);
    call->listing = inode_hold(dir);
    dir->folder->readers++;
    /* Names are dropped from an evicted directory as the kernel forgets them, which would leave
     * this listing incomplete. */
    dir->folder->is_evicted = false;
}

static void on_entry(struct workspace *workspace, struct call *call, struct reader *in)
{
    const char *name = get_name(in);
    struct attr attr;
    get_attr(in, &attr);
    spend_budget(call, in);
    call->listing_cost += ENTRY_COST + strlen(name) + strlen(attr.link);
    if (call->listing && !can_afford(call)) {
        call->listing->folder->was_listed = false;
        call->listing->folder->listed_at = 0;
        end_listing(call);
    }
    const struct inode *inode =
        call->listing && !in->bad ? learn_name(call->listing, name, &attr) : NULL;
    if (inode && inode->folder)
        call->listing_cost += INVALIDATION_COST * HASH_COUNT(inode->folder->entries);
}

static void on_listed(struct workspace *workspace, struct call *call, struct reader *in)
{
    if (call->listing)
        learn_listing(call->listing, call->listing_at);
    end_listing(call);
}

static void on_content(struct workspace *workspace, struct call *call, struct reader *in)
{
    const char *name = get_name(in);
    struct attr attr;
    get_attr(in, &attr);
    in->bad |= call->kind->type != FILE_FETCH || !S_ISREG(attr.mode) || in->rest.len != attr.size ||
               attr.size > FILE_SMALL;
    const struct dentry *entry = in->bad ? NULL : entry_find(call->inode, name);
    struct inode *inode = entry ? entry->inode : NULL;
    if (!inode || inode->fetch != call || inode->changes || inode->attr.id != attr.id)
        return;
    learn_attr(inode, &attr, false);
    content_set(inode, in->rest);
    cache_stats.prefetched++;
}

/* The events on that name, or on the inode itself, that the call has caused. They need no
 * invalidation. */
static unsigned events_caused_by(const struct call *call, const struct inode *inode,
                                 const char *name)
{
    if (!call || call->is_abandoned)
        return 0;
    if ((inode == call->inode && call->name && streq(name, call->name)) ||
        (inode == call->other && call->other_name && streq(name, call->other_name)))
        return call->kind->own_events;
    const struct dentry *entry = *name ? entry_find(inode, name) : NULL;
    const struct inode *subject = entry ? entry->inode : *name ? NULL : inode;
    return subject == call->inode && !call->name ? call->kind->own_events : 0;
}

static void invalidate_for_events(struct inode *inode, unsigned events)
{
    if (events & EVENTS_OF_DATA)
        invalidate_data(inode);
    else
        invalidate_attr(inode);
}

static void lose_watch(struct inode *inode)
{
    inode_set_watch(inode, 0);
    inode->is_tracked = false;
    /* An open file that has been deleted may have no data left but what is here. */
    if (inode->files)
        invalidate_attr(inode);
    else
        invalidate_inode(inode);
}

static void on_named_event(struct inode *dir, const char *name, unsigned events,
                           const char *old_name)
{
    struct dentry *entry = entry_find(dir, name);
    replay_note(dir, name, events, old_name);
    if (events & EVENTS_OF_NAME)
        invalidate_name(dir, name);
    if (entry && entry->inode && events & (EVENTS_OF_DATA | EVENT_ATTRIB))
        invalidate_for_events(entry->inode, events);
}

static void on_event(struct workspace *workspace, struct call *call, struct reader *in)
{
    struct inode *inode = inode_by_watch(workspace, get_u32(in));
    const char *name = get_string(in);
    unsigned events = get_u32(in);
    const char *old_name = get_string(in);
    bool is_during_call = get_u8(in);
    in->bad |= (*name && !is_entry_name(span_of(name))) ||
               (*old_name && !is_entry_name(span_of(old_name)));
    if (!inode || in->bad || (*name && !inode->folder))
        return;
    if (is_during_call)
        events &= ~events_caused_by(call, inode, name) | (call ? call->events_not_caused : 0);
    if (!(events & ~EVENT_OF_FOLDER))
        return;
    workspace->changed_at = stamp();
    if (*name)
        on_named_event(inode, name, events, old_name);
    else if (events & EVENT_UNWATCHED)
        lose_watch(inode);
    else
        invalidate_for_events(inode, events);
    /* A GETATTR of a view's top is answered from memory, so it is refreshed here. */
    if (is_root(inode) && !inode->known_at)
        refresh_attr(inode);
}

static void invalidate_everything(struct soon *soon)
{
    struct workspace *workspace = container_of(soon, struct workspace, worker.overflow);
    struct tree *tree;
    soon_stop(soon);
    LL_FOREACH (workspace->trees, tree)
        if (tree->view != VIEW_CHECKPOINT)
            invalidate_tree(tree);
}

static void on_overflow(struct workspace *workspace, struct call *call, struct reader *in)
{
    soon_start(&workspace->worker.overflow, invalidate_everything);
}

void take_overflow(struct workspace *workspace)
{
    if (workspace->worker.overflow.run)
        invalidate_everything(&workspace->worker.overflow);
}

static const struct answer {
    void (*take)(struct workspace *workspace, struct call *call, struct reader *in);
    bool needs_call;
} answers[] = {
    [ANSWER_FOLDER] = { on_folder, true }, [ANSWER_ENTRY] = { on_entry, true },
    [ANSWER_LISTED] = { on_listed, true }, [ANSWER_CONTENT] = { on_content, true },
    [ANSWER_EVENT] = { on_event },         [ANSWER_OVERFLOW] = { on_overflow },
    [ANSWER_SETTLED] = { take_settled },
};

bool take_answer(struct workspace *workspace, struct call *call, struct message *answer)
{
    const struct answer *row = answer->type < ARRAY_LEN(answers) ? &answers[answer->type] : NULL;
    if (!row || !row->take)
        return true;
    if (row->needs_call && !call)
        return false;
    row->take(workspace, call, &answer->body);
    return !answer->body.bad;
}
