#include "providers/projects/history.h"

#include "common/json.h"
#include "providers/projects/facts.h"
#include "providers/projects/index.h"
#include "providers/projects/nested.h"
#include "providers/projects/subdirectory.h"

#include <utlist.h>

struct new_repository {
    const struct checkout *checkout;
    struct history_facts *facts;
    const char *path;
    struct git_call git; /* runs git in it, with the host's objects to read from */
    json_t *record;      /* for REPOSITORIES_FILE */
};

static int write_in(const char *dir, const char *name, struct span bytes, struct error *err)
{
    cleanup_free char *path = xasprintf("%s/%s", dir, name);
    cleanup_free char *parent = xstrndup(path, (size_t)(strrchr(path, '/') - path));
    if (make_dirs(AT_FDCWD, parent, 0755) < 0 || swap_file(AT_FDCWD, path, bytes, 0644) < 0)
        return error_errno(err, "cannot write %s", path);
    return 0;
}

static int run_with(const struct new_repository *repository, const char *const *args,
                    struct span input, struct buf *output, struct error *err)
{
    struct git_call call = repository->git;
    call.input = input;
    call.output = output;
    return git_run(&call, args, err);
}

static void add_tip(const struct new_repository *repository, const char *id)
{
    json_array_append_new(json_object_get(repository->record, "tips"), json_string(id));
}

static int copy_refs(const struct new_repository *repository, struct error *err)
{
    cleanup_buf struct buf packed = { 0 };
    for (char *rest = buf_string(&repository->facts->refs), *target;
         (target = strsep(&rest, "\n")) && *target;) {
        const char *id = strsep(&target, " "), *name = strsep(&target, " ");
        cleanup_free char *symbolic = target && *target ? xasprintf("ref: %s\n", target) : NULL;
        if (!symbolic)
            buf_printf(&packed, "%s %s\n", id, name);
        else if (write_in(repository->path, name, span_of(symbolic), err) < 0)
            return -1;
        add_tip(repository, id);
    }
    if (repository->checkout->head)
        add_tip(repository, repository->checkout->head);
    return write_in(repository->path, "packed-refs", buf_span(&packed), err);
}

static int rewrite_branch(const struct new_repository *repository, const char *branch,
                          struct error *err)
{
    cleanup_free char *shallow = xasprintf("%s/shallow", repository->path);
    cleanup_buf struct buf answer = { 0 };
    if (repository->checkout->head &&
        rewrite_for_subdirectory(repository->checkout, repository->git, branch, err) < 0)
        return -1;
    unlink(shallow); /* The first of the new commits has no parent. */
    if (run_with(repository, GIT_ARGS("for-each-ref", "--format=%(objectname)"), NO_BYTES, &answer,
                 err) < 0)
        return -1;
    cleanup_free char *tip = first_line(&answer);
    if (*tip)
        add_tip(repository, tip);
    return 0;
}

static int make_refs(const struct new_repository *repository, struct error *err)
{
    const struct checkout *checkout = repository->checkout;
    struct history_facts *facts = repository->facts;
    if (facts->shallow.len &&
        write_in(repository->path, "shallow", buf_span(&facts->shallow), err) < 0)
        return -1;
    const bool is_detached = !facts->branch.len && checkout->head && !*checkout->prefix;
    cleanup_free char *branch =
        facts->branch.len ? first_line(&facts->branch) : xstrdup("refs/heads/main");
    cleanup_free char *head =
        is_detached ? xasprintf("%s\n", checkout->head) : xasprintf("ref: %s\n", branch);
    if (write_in(repository->path, "HEAD", span_of(head), err) < 0)
        return -1;
    return *checkout->prefix ? rewrite_branch(repository, branch, err) : copy_refs(repository, err);
}

/* Deltas that the host has are used again, and with no window git looks for no new ones. */
static int make_pack(const struct new_repository *repository, struct error *err)
{
    const bool is_partial = repository->facts->settings.is_partial;
    cleanup_free char *stem = xasprintf("%s/objects/pack/pack", repository->path);
    cleanup_buf struct buf answer = { 0 };
    if (run_with(repository,
                 GIT_ARGS("-c", "core.fsync=none", "pack-objects", "-q", "--all",
                          "--indexed-objects", "--non-empty", "--window=0", "--compression=1",
                          "--delta-base-offset",
                          is_partial ? "--missing=allow-any" : "--missing=error", stem),
                 NO_BYTES, &answer, err) < 0)
        return -1;
    cleanup_free char *hash = first_line(&answer);
    cleanup_free char *promise = xasprintf("objects/pack/pack-%s.promisor", hash);
    json_object_set_new(repository->record, "pack", json_string(hash));
    return *hash && is_partial ? write_in(repository->path, promise, NO_BYTES, err) : 0;
}

static int write_settings(const struct new_repository *repository, struct error *err)
{
    cleanup_free char *path = xasprintf("%s/config", repository->path);
    cleanup_close int config = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (config < 0 || write_all(config, buf_span(&repository->facts->settings.config)) < 0)
        return error_errno(err, "cannot write %s", path);
    return write_in(repository->path, "info/exclude",
                    buf_span(&repository->facts->settings.exclude), err);
}

int borrow_objects(const char *objects, const char *lender, struct error *err)
{
    cleanup_buf struct buf alternates = { 0 };
    cleanup_free char *packs = xasprintf("%s/pack", objects);
    git_quote(&alternates, lender);
    buf_putc(&alternates, '\n');
    if (make_dirs(AT_FDCWD, packs, 0700) < 0)
        return error_errno(err, "cannot make %s", packs);
    return write_in(objects, "info/alternates", buf_span(&alternates), err);
}

static int stage_history(const struct selection *selection, const struct checkout *checkout,
                         const char *stage, json_t *records, struct fingerprint *fingerprint,
                         struct error *err)
{
    cleanup_free char *path = xasprintf("%s/%s.git", stage, checkout->place);
    /* Git keeps temporary files among its objects, so it gets a directory that borrows the host's.
     */
    cleanup_free char *objects = xasprintf("%s.objects/%zu", stage, json_array_size(records));
    cleanup_free char *variable = xasprintf("GIT_OBJECT_DIRECTORY=%s", objects);
    cleanup_facts struct history_facts facts = { 0 };
    struct new_repository repository = {
        checkout,
        &facts,
        .path = path,
        .git = { .git_dir = path, .env = GIT_ARGS(variable) },
        .record = json_pack("{s:o, s:o*, s:b, s:[]}", "place",
                            json_from_bytes(span_of(checkout->place)), "objects",
                            *checkout->prefix ? NULL : json_from_bytes(span_of(checkout->objects)),
                            "sha256", checkout->is_sha256, "tips"),
    };
    json_array_append_new(records, repository.record);
    bool is_made =
        facts_read(&facts, selection, checkout, fingerprint, err) == 0 &&
        git_make_repository(path, checkout->is_sha256, err) == 0 &&
        borrow_objects(objects, checkout->objects, err) == 0 && make_refs(&repository, err) == 0 &&
        make_index(selection, checkout, repository.git, buf_span(&facts.filtered), err) == 0 &&
        make_pack(&repository, err) == 0 && write_settings(&repository, err) == 0;
    return is_made ? 0 : error_prefix(err, "cannot copy the history of %s", checkout->dir);
}

int stage_histories(const struct selection *selection, const char *source, const char *stage,
                    const char *kept, struct fingerprint *fingerprint, struct error *err)
{
    cleanup_json json_t *records = json_array();
    cleanup_buf struct buf text = { 0 };
    const struct checkout *checkout;
    if (make_dirs(AT_FDCWD, stage, 0755) < 0)
        return error_errno(err, "cannot make %s", stage);
    LL_FOREACH (selection->checkouts, checkout)
        if (stage_history(selection, checkout, stage, records, fingerprint, err) < 0)
            return -1;
    /* A project that starts with no repository may be given one inside. */
    if (!selection->checkouts || *selection->checkouts->place)
        json_array_append_new(records, json_pack("{s:s}", "place", ""));
    nested_record_copied(selection, source, records);
    buf_add_json(&text, records, false);
    return write_in(kept, REPOSITORIES_FILE, buf_span(&text), err);
}

int fingerprint_histories(const struct selection *selection, struct fingerprint *fingerprint,
                          struct error *err)
{
    const struct checkout *checkout;
    LL_FOREACH (selection->checkouts, checkout) {
        cleanup_facts struct history_facts facts = { 0 };
        if (facts_read(&facts, selection, checkout, fingerprint, err) < 0)
            return -1;
    }
    return 0;
}
