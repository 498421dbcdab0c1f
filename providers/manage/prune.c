/* Removes what has ended, on the host and in the sandbox, and reports each decision. */
#include "providers/manage/prune.h"
#include "common/file.h"
#include "journal/journal.h"
#include "journal/state.h"
#include "providers/runs/info.h"
#include "providers/runs/quota.h"
#include "providers/runs/remove.h"
#include "providers/runs/roster.h"
#include "providers/sandbox/expiry.h"
#include "providers/sandbox/lifecycle.h"
#include "providers/sandbox/records.h"
#include "providers/sandbox/trash.h"

#include <utlist.h>

#define EVENTS_MAX (64 * MIB)

int sandbox_forget(struct sandbox *sandbox, bool force, struct error *err)
{
    if (sandbox->state != SB_GONE && !force)
        return error_set(err, EBUSY,
                         "%s is %s: destroy it, or write 'force' to drop only the record",
                         sandbox->path, sandbox_status(sandbox));
    if (!sandbox->is_listed)
        return 0;
    cleanup_free char *journal = xasprintf("journal/%s", sandbox->path);
    struct provider *provider = sandbox->provider;
    sandbox_ref(sandbox);
    lifecycle_abandon(sandbox, ERROR(ENODEV, "%s has been forgotten", sandbox->path));
    sandbox_retire(sandbox);
    sandbox_unref(sandbox);
    provider->listed_at = 0;
    int result = journal_discard(journal, err);
    empty_trash_soon();
    return result;
}

struct pass {
    struct pruning how;
    struct op *op;
    struct gather *gather;
    size_t failures;
};

/* One line of the report, which is written when the thing's fate is known. */
struct prune_item {
    struct pass *pass;
    struct provider *provider;
    char *path;
    struct op *part;
};

static void keep(struct pass *pass, const char *path, const char *why)
{
    buf_printf(&pass->op->result, "kept %s: %s\n", path, why);
}

static void report(void *context, const struct error *err, struct span result)
{
    cleanup_free struct prune_item *item = context;
    struct pass *pass = item->pass;
    pass->failures += err != NULL;
    if (err)
        buf_printf(&pass->op->result, "failed %s: %s\n", item->path, err->text);
    else
        buf_printf(&pass->op->result, "deleted %s\n", item->path);
    free(item->path);
    op_finish(item->part, err);
}

static struct prune_item *item_new(struct pass *pass, const char *path)
{
    struct prune_item *item = NEW(struct prune_item);
    *item = (struct prune_item){ .pass = pass,
                                 .path = xstrdup(path),
                                 .part = gather_part(pass->gather) };
    return item;
}

/* The op for deleting something that ended at `ended_at`, or NULL if it is to stay for now. */
static struct op *plan_deletion(struct pass *pass, const char *path, int64_t ended_at)
{
    if (pass->how.older_than_ms &&
        realtime_ns() - ended_at < (int64_t)pass->how.older_than_ms * 1000000)
        keep(pass, path, "too recent");
    else if (pass->how.is_dry_run)
        buf_printf(&pass->op->result, "would delete %s\n", path);
    else
        return op_then(report, item_new(pass, path));
    return NULL;
}

static int64_t last_written(const char *journal)
{
    cleanup_free char *events = xasprintf("%s/events", journal);
    struct stat st = { 0 };
    fstatat(state_dir(), events, &st, 0);
    return st.st_mtim.tv_sec * INT64_C(1000000000) + st.st_mtim.tv_nsec;
}

static void prune_runs(struct pass *pass, struct sandbox *sandbox)
{
    struct run *run, *next;
    HASH_ITER (hh, roster_of(sandbox)->runs, run, next) {
        cleanup_free char *path = xasprintf("%s/runs/%s", sandbox->path, run->id);
        struct op *op;
        if (run_is_main(run))
            continue;
        if (run->phase != RUN_DONE)
            keep(pass, path, run_has_ended(run) ? "it has processes left" : run_status(run));
        else if ((op = plan_deletion(pass, path, run->ended_here_at)))
            run_remove_in_turn(run, op);
    }
}

/* The journals of runs whose names others have taken. */
static void prune_archives(struct pass *pass, struct sandbox *sandbox)
{
    cleanup_words struct words names = { 0 };
    if (!roster_of(sandbox)->archives)
        return;
    roster_find_archives(sandbox, &names);
    for (size_t i = 0; i < names.count; i++) {
        cleanup_free char *journal = xasprintf("journal/%s/runs/%s", sandbox->path, names.word[i]);
        struct op *op = plan_deletion(pass, journal, last_written(journal));
        struct error err;
        if (op)
            op_finish(op, journal_discard(journal, &err) < 0 ? &err : NULL);
    }
    roster_weigh_archives(sandbox);
}

static void prune_sandbox(struct pass *pass, struct sandbox *sandbox)
{
    cleanup_free char *journal = xasprintf("journal/%s", sandbox->path);
    int64_t expires_at = sandbox_expires_at(sandbox);
    struct error err;
    struct op *op;
    if (sandbox->state == SB_GONE) {
        if ((op = plan_deletion(pass, sandbox->path, last_written(journal))))
            op_finish(op, sandbox_forget(sandbox, false, &err) < 0 ? &err : NULL);
    } else if (expires_at && expires_at <= realtime_ns()) {
        if ((op = plan_deletion(pass, sandbox->path, expires_at)))
            lifecycle_order(sandbox, &(struct order){ VERB_DESTROY, .persists = true }, op);
    } else if (sandbox->is_recorded) {
        keep(pass, sandbox->path, sandbox_status(sandbox));
        prune_runs(pass, sandbox);
        prune_archives(pass, sandbox);
    }
}

/* The journals of destroyed sandboxes. */
static void prune_journals(struct pass *pass, struct provider *provider)
{
    cleanup_free char *top = xasprintf("journal/%s", provider->name);
    cleanup_dir DIR *entries = open_dir(state_dir(), top);
    for (struct dirent *entry; entries && (entry = next_entry(entries));) {
        cleanup_free char *journal = xasprintf("%s/%s", top, entry->d_name);
        cleanup_free char *records = sandbox_record_dir(provider, entry->d_name);
        struct error err;
        struct op *op;
        if (!sandbox_find(provider, entry->d_name) &&
            faccessat(state_dir(), records, F_OK, 0) < 0 &&
            (op = plan_deletion(pass, journal, last_written(journal))))
            op_finish(op, journal_discard(journal, &err) < 0 ? &err : NULL);
    }
}

static void prune_provider(void *context, const struct error *unlisted, struct span result)
{
    struct prune_item *item = context;
    if (unlisted) {
        report(item, unlisted, NO_BYTES);
        return;
    }
    prune_journals(item->pass, item->provider);
    struct sandbox *sandbox, *next;
    HASH_ITER (hh, item->provider->sandboxes, sandbox, next)
        prune_sandbox(item->pass, sandbox);
    op_finish(item->part, NULL);
    free(item->path);
    free(item);
}

static void on_pruned(void *context, const struct error *err, struct span result)
{
    cleanup_free struct pass *pass = context;
    if (!pass->how.is_dry_run) {
        events_rotate(EVENTS_MAX);
        empty_trash_soon();
    }
    op_finish(pass->op, err ? ERROR(err->code, "%zu could not be pruned; the first: %s",
                                    pass->failures, err->text)
                            : NULL);
}

void prune(struct pruning how, struct op *op)
{
    struct pass *pass = NEW(struct pass);
    *pass = (struct pass){ how, op, gather_begin(op_then(on_pruned, pass)) };
    struct provider *provider;
    DL_FOREACH (providers, provider) {
        struct prune_item *item = item_new(pass, provider->name);
        item->provider = provider;
        if (how.is_routine) {
            prune_provider(item, provider->trouble.code ? &provider->trouble : NULL, NO_BYTES);
            continue;
        }
        provider->listed_at = 0;
        provider_refresh(provider, op_then(prune_provider, item));
    }
    gather_end(pass->gather);
}
