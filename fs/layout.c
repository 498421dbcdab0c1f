/* The tree, from its leaves up. A new file is a row here and a function. */
#include "fs/checkpoints.h"
#include "fs/crawlers.h"
#include "fs/diffs.h"
#include "fs/tree.h"
#include "fs/workspace/workspace.h"
#include "providers/runs/follow.h"
#include "providers/runs/info.h"
#include "providers/runs/remove.h"
#include "providers/runs/roster.h"
#include "providers/runs/shells.h"
#include "providers/runs/start.h"
#include "providers/sandbox/lifecycle.h"
#include "providers/sandbox/part.h"

#include <utlist.h>

#define DIRECTORY (S_IFDIR | 0555)
#define CHANGING_DIRECTORY (S_IFDIR | 0755)
#define VALUE(function) .mode = S_IFREG | 0444, .type = &value_file, .render = (function)
#define PRIVATE_VALUE(function) .mode = S_IFREG | 0400, .type = &value_file, .render = (function)
#define LINK(function) .mode = S_IFLNK | 0777, .render = (function)
#define DRAFT(draft) .mode = S_IFREG | 0600, .type = &draft_file, .which = (draft)
#define VIEW(view) .mode = CHANGING_DIRECTORY, .is_view = true, .which = (view)
#define ERROR_FILE "error", PRIVATE_VALUE(render_error)
/* clang-format off */
#define JOURNAL(ready)                                                                             \
    { "journal", LINK(render_journal_link), .bind = bind_journal_link, .prepare = (ready) },       \
    { "journal", S_IFDIR | 0500, PRIVATE, bind_journal_dir, (ready), .changing = &journal_files }
/* clang-format on */

/* Whatever blocks or has no end is reached through a link, which crawlers do not follow. */
#define FIXED_LINK(function, target)                                                               \
    static void function(const struct place *place, struct buf *out)                               \
    {                                                                                              \
        buf_puts(out, target);                                                                     \
    }

FIXED_LINK(to_wait, ".wait")
FIXED_LINK(to_follow, ".follow")
FIXED_LINK(to_follow_stderr, ".follow-stderr")
FIXED_LINK(to_stdin, ".stdin")
FIXED_LINK(to_rootfs, ".rootfs")
FIXED_LINK(to_last_exit, "runs/last/exit")
FIXED_LINK(to_last_wait, "runs/last/wait")

/* runs/ID */

static void await_run(const struct place *place, struct op *op)
{
    run_await_facts(place->run, op);
}

static void await_main(const struct place *place, struct op *op)
{
    if (run_is_main(place->run))
        run_await_facts(place->run, op);
    else
        op_finish(op, NULL);
}

static void measure_run(const struct place *place, struct op *op)
{
    run_measure(place->run);
    run_await_facts(place->run, op);
}

static const struct entry run_files[] = {
    { "cmd", DRAFT(DRAFT_CMD) },
    { "argv", DRAFT(DRAFT_ARGV) },
    { "env", DRAFT(DRAFT_ENV) },
    { "options", DRAFT(DRAFT_OPTIONS) },
    { "status", VALUE(render_run_status), .prepare = await_run },
    { "exit", VALUE(render_run_exit), .prepare = await_main },
    { "info", PRIVATE_VALUE(render_run_info), .prepare = measure_run },
    { ERROR_FILE },
    { "diff", S_IFREG | 0400, .bind = bind_run_diff, .prepare = make_run_diff, .type = &diff_file },
    { "wait", LINK(to_wait) },
    { "follow", LINK(to_follow) },
    { "follow-stderr", LINK(to_follow_stderr) },
    { "stdin", LINK(to_stdin) },
    { ".wait", S_IFREG | 0444, UNLISTED, .type = &wait_file },
    { ".follow", S_IFREG | 0400, UNLISTED, .type = &follow_file, .which = STDOUT },
    { ".follow-stderr", S_IFREG | 0400, UNLISTED, .type = &follow_file, .which = STDERR },
    { ".stdin", S_IFREG | 0200, UNLISTED, .type = &stdin_file },
    JOURNAL(await_main),
    { "ctl", DIRECTORY, .children = run_verbs },
    { 0 },
};

static const struct entry *find_run(struct place *place, const char *name)
{
    static const struct entry row = { .mode = DIRECTORY, .children = run_files };
    place->run = streq(name, "main") ? roster_main(place->sandbox) : run_find(place->sandbox, name);
    return place->run ? &row : NULL;
}

static void list_runs(const struct place *place, struct listing *listing)
{
    roster_main(place->sandbox);
    for (struct run *run = roster_of(place->sandbox)->runs; run; run = run->hh.next)
        listing_add(listing, run->id, S_IFDIR);
}

static int make_run(const struct place *place, const char *name, struct error *err)
{
    return run_make(place->sandbox, name, err) ? 0 : -1;
}

/* The sandbox's copy goes later, so that a broken link cannot hold the directory's lock. */
static void remove_run(const struct place *child, struct op *op)
{
    struct error err;
    op_finish(op, run_remove(child->run, op_then(NULL, NULL), &err) < 0 ? &err : NULL);
}

static bool bind_last(struct place *place)
{
    roster_main(place->sandbox);
    return (place->run = roster_of(place->sandbox)->last) != NULL;
}

static void to_run(const struct place *place, struct buf *out)
{
    buf_puts(out, place->run->id);
}

static const struct changing_children runs = { find_run, list_runs, make_run, remove_run };
static const struct entry runs_files[] = {
    { "last", LINK(to_run), .bind = bind_last },
    { ERROR_FILE, .traits = UNLISTED },
    { 0 },
};

/* shells/NAME */

static const struct entry shell_files[] = {
    { "cwd", PRIVATE_VALUE(render_shell_cwd) },    { "env", PRIVATE_VALUE(render_shell_env) },
    { "status", VALUE(render_shell_status) },      { ERROR_FILE, .traits = UNLISTED },
    { "ctl", DIRECTORY, .children = shell_verbs }, { 0 },
};

static const struct entry *find_shell(struct place *place, const char *name)
{
    static const struct entry row = { .mode = DIRECTORY, .children = shell_files };
    set_string(&place->name, name);
    return shell_find(place->sandbox, name) ? &row : NULL;
}

static void list_shells(const struct place *place, struct listing *listing)
{
    for (struct shell *shell = roster_of(place->sandbox)->shells; shell; shell = shell->hh.next)
        listing_add(listing, shell->name, S_IFDIR);
}

static const struct changing_children shells = { find_shell, list_shells };

/* PROVIDER/NAME */

static const struct entry only_error[] = { { ERROR_FILE, .traits = UNLISTED }, { 0 } };

static void refresh_provider(const struct place *place, struct op *op)
{
    provider_refresh(place->provider, op);
}

/* A link that is up, or a verb that is under way, is fresher than any listing. */
static void refresh_sandbox(const struct place *place, struct op *op)
{
    if (link_is_up(place->sandbox->link) || place->sandbox->transitions ||
        !place->sandbox->is_listed)
        op_finish(op, NULL);
    else
        provider_refresh(place->provider, op);
}

static void flush_workspace(const struct place *place, struct op *op)
{
    sandbox_flush(place->sandbox, op);
}

static const struct entry sandbox_files[] = {
    { "status", VALUE(render_status), .prepare = refresh_sandbox },
    { "info", PRIVATE_VALUE(render_info), .prepare = refresh_sandbox },
    { "forwards", VALUE(render_forwards) },
    { "reaches", VALUE(render_reaches) },
    { "capabilities", VALUE(render_capabilities) },
    { ERROR_FILE },
    { "exit", LINK(to_last_exit) },
    { "wait", LINK(to_last_wait) },
    { "ctl", DIRECTORY, .children = sandbox_verbs, .changing = &own_verbs },
    { "workspace", VIEW(VIEW_WORKSPACE), .is_listed = may_be_crawled },
    { "rootfs", LINK(to_rootfs) },
    { ".rootfs", VIEW(VIEW_ROOTFS), .traits = UNLISTED },
    { ".transfer", S_IFREG | 0600, UNLISTED, .prepare = flush_workspace, .type = &transfer_file },
    { ".applied", S_IFDIR | 0700, UNLISTED | PRIVATE, .children = only_error,
      .changing = &applied_files },
    JOURNAL(NULL),
    { "runs", CHANGING_DIRECTORY, .children = runs_files, .changing = &runs },
    { "shells", DIRECTORY, .children = only_error, .changing = &shells },
    { "checkpoints", CHANGING_DIRECTORY, .prepare = refresh_checkpoints, .children = only_error,
      .changing = &checkpoint_views, .is_listed = may_be_crawled },
    { "changes", DIRECTORY, .prepare = refresh_checkpoints, .children = only_error,
      .changing = &checkpoint_changes_files, .is_listed = may_be_crawled },
    { "diffs", DIRECTORY, .prepare = refresh_checkpoints, .children = only_error,
      .changing = &checkpoint_diffs, .is_listed = may_be_crawled },
    { 0 },
};

static const struct entry *find_sandbox(struct place *place, const char *name)
{
    static const struct entry row = { .mode = DIRECTORY, .children = sandbox_files };
    place->sandbox = sandbox_find(place->provider, name);
    if (!place->sandbox && place->provider->driver->list) /* so that the next look is right */
        provider_refresh(place->provider, op_then(NULL, NULL));
    return place->sandbox ? &row : NULL;
}

static void list_sandboxes(const struct place *place, struct listing *listing)
{
    for (struct sandbox *each = place->provider->sandboxes; each; each = each->hh.next)
        listing_add(listing, each->name, S_IFDIR);
}

static int make_sandbox(const struct place *place, const char *name, struct error *err)
{
    cleanup_options struct options options = { 0 };
    options_merge(&options, &place->provider->defaults);
    return lifecycle_create(place->provider, name, &options, NULL, NULL, err) ? 0 : -1;
}

static void refuse_rmdir(const struct place *child, struct op *op)
{
    op_finish(op, ERROR(EPERM, "rmdir never destroys a sandbox: write to %s/ctl/destroy",
                        child->sandbox->path));
}

static const struct changing_children sandboxes = { find_sandbox, list_sandboxes, make_sandbox,
                                                    refuse_rmdir };

/* The top. */

static const struct entry *find_provider(struct place *place, const char *name)
{
    static const struct entry row = { .mode = CHANGING_DIRECTORY,
                                      .prepare = refresh_provider,
                                      .children = only_error,
                                      .changing = &sandboxes };
    return (place->provider = provider_find(name)) ? &row : NULL;
}

static void list_providers(const struct place *place, struct listing *listing)
{
    struct provider *provider;
    DL_FOREACH (providers, provider)
        listing_add(listing, provider->name, S_IFDIR);
}

static void refresh_providers(const struct place *place, struct op *op)
{
    struct gather *gather = gather_begin(op);
    struct provider *provider;
    DL_FOREACH (providers, provider)
        if (provider->driver->list)
            provider_refresh(provider, gather_part(gather));
    gather_end(gather);
}

static const struct changing_children all_providers = { find_provider, list_providers,
                                                        .is_fixed = true };

static const struct entry root_files[] = {
    { "ctl", DIRECTORY, .children = root_verbs, .changing = &own_verbs },
    JOURNAL(NULL),
    { "providers", VALUE(render_providers), .prepare = refresh_providers },
    { "stats", VALUE(render_stats) },
    { ERROR_FILE },
    { 0 },
};

const struct entry root_entry = { .mode = DIRECTORY,
                                  .children = root_files,
                                  .changing = &all_providers };
