#include "fs/workspace/undelivered.h"

#include "fs/workspace/calls.h"
#include "journal/state.h"
#include "providers/sandbox/journal.h"
#include "providers/sandbox/records.h"

#include <fcntl.h>

bool refuse_undeliverable(fuse_req_t req, struct workspace *workspace)
{
    struct sandbox *sandbox = workspace->sandbox;
    struct error err;
    if (workspace->is_going_down)
        error_format(&err, EHOSTDOWN, "%s is being paused or stopped", sandbox->path);
    else if (lifecycle_reach(sandbox, &err) >= 0)
        return false;
    sandbox_set_error(sandbox, &err);
    fuse_reply_err(req, err.code);
    return true;
}

/* The verb delivers what is pending and then cuts the link, so nothing may be accepted in between.
 */
void workspace_hold_still(struct sandbox *sandbox, const struct order *order, struct op *op)
{
    bool cuts_link = order->verb == VERB_PAUSE || order->verb == VERB_STOP ||
                     sandbox->provider->driver->copying != COPY_LEAVES_IT_RUNNING;
    if (cuts_link)
        workspace_for(sandbox)->is_going_down = true;
    op_finish(op, NULL);
}

void workspace_verb_ended(struct sandbox *sandbox)
{
    if (sandbox->files)
        sandbox->files->is_going_down = false;
}

bool workspace_awaits_answer(const struct sandbox *sandbox)
{
    return sandbox->files && sandbox->files->worker.calls;
}

/* An empty file beside the sandbox's record. It exists while a crash would hide a loss. */
static char *mark_path(const struct sandbox *sandbox)
{
    cleanup_free char *dir = sandbox_record_dir(sandbox->provider, sandbox->name);
    return xasprintf("%s/undelivered", dir);
}

static void set_mark(struct workspace *workspace, bool is_wanted)
{
    struct sandbox *sandbox = workspace->sandbox;
    if (workspace->has_loss_mark == is_wanted || !sandbox->is_listed)
        return;
    cleanup_free char *path = mark_path(sandbox);
    struct error err;
    workspace->has_loss_mark = is_wanted;
    if (!is_wanted) {
        unlinkat(state_dir(), path, 0);
    } else if (mknodat(state_dir(), path, S_IFREG | 0600, 0) < 0 && errno != EEXIST) {
        error_format_errno(&err, "a crash now would lose writes unnoticed: cannot make %s/%s",
                           state_path(), path);
        sandbox_set_error(sandbox, &err);
    }
}

/* With sync=close a writer hears of a crash from its own `close`, so there is nothing to remember.
 */
void undelivered_add(struct call *call)
{
    if (!the_mount.options.is_sync_lazy)
        return;
    call->workspace->last_undelivered = call;
    set_mark(call->workspace, true);
}

/* Calls end in order, so once the last such change has ended, so have all the others. */
void undelivered_review(struct workspace *workspace, const struct call *ended)
{
    if (workspace->last_undelivered == ended)
        workspace->last_undelivered = NULL;
    set_mark(workspace, workspace->last_undelivered || workspace->lost.code);
}

void undelivered_load(struct sandbox *sandbox, const json_t *record)
{
    cleanup_free char *path = mark_path(sandbox);
    if (faccessat(state_dir(), path, F_OK, 0) < 0)
        return;
    struct workspace *workspace = workspace_for(sandbox);
    workspace->has_loss_mark = true;
    error_format(&workspace->lost, EIO,
                 "the last mount ended before all its writes had reached %s: files that were "
                 "written just before may be missing or incomplete",
                 sandbox->path);
    sandbox_set_error(sandbox, &workspace->lost);
    sandbox_event(sandbox, "sandbox.writes_lost",
                  json_pack("{s:s}", "reason", workspace->lost.text));
}
