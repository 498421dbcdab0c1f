#include "providers/projects/index.h"

#include "common/protocol.h"
#include "common/transfer/map.h"

/* Each is a list. */
struct index_plan {
    struct buf entries; /* for git update-index --index-info */
    struct buf present; /* the paths that git inside is to look at, unless a filter has them */
    /* Those that it is not: `git commit -a` would delete a file that was left out, and would commit
     * the file of a filter unfiltered. */
    struct buf set_aside;
    struct map *left_out;
    bool has_attributes;
};

static void plan_entries(struct index_plan *plan, const struct selection *selection,
                         const struct checkout *checkout)
{
    plan->has_attributes = *checkout->prefix; /* A directory above may have them. */
    struct span rest = buf_span(&checkout->index);
    for (struct index_line line; index_next(&rest, &line);) {
        cleanup_free char *path =
            xasprintf("%s%s%s", checkout->place, line.path, line.is_submodule ? "/" : "");
        plan->has_attributes |= streq(basename(line.path), ".gitattributes");
        if (!selection_has(selection, path)) {
            if (!map_find(plan->left_out, span_of(line.path)))
                map_add(&plan->left_out, span_of(line.path), NO_BYTES);
            continue;
        }
        list_add(&plan->entries, line.info);
        if (!line.is_unmerged)
            list_add(line.is_set_aside ? &plan->set_aside : &plan->present, line.path);
    }
}

/* A file that was left out gets its entry from HEAD, so that what was only staged stays behind. */
static int plan_left_out(struct index_plan *plan, struct git_call repository, struct error *err)
{
    cleanup_buf struct buf tree = { 0 };
    repository.worst_status = 1;
    int has_no_head = git_run(&repository, GIT_ARGS("rev-parse", "-q", "--verify", "HEAD"), err);
    if (has_no_head)
        return MIN(has_no_head, 0);
    repository.output = &tree;
    repository.worst_status = 0;
    if (git_run(&repository, GIT_ARGS("ls-tree", "-r", "-z", "HEAD"), err) < 0)
        return -1;
    struct span rest = buf_span(&tree);
    for (const char *line, *tab; (line = list_next(&rest)) && (tab = strchr(line, '\t'));) {
        if (map_find(plan->left_out, span_of(tab + 1))) {
            list_add(&plan->entries, line);
            list_add(&plan->set_aside, tab + 1);
        }
    }
    return 0;
}

static void plan_free(struct index_plan *plan)
{
    buf_free(&plan->entries);
    buf_free(&plan->present);
    buf_free(&plan->set_aside);
    map_free(&plan->left_out);
}

#define cleanup_plan __attribute__((cleanup(plan_free)))

int list_filtered(const struct selection *selection, const struct checkout *checkout,
                  struct buf *filtered, struct error *err)
{
    cleanup_plan struct index_plan plan = { 0 };
    cleanup_buf struct buf answer = { 0 };
    plan_entries(&plan, selection, checkout);
    if (!plan.has_attributes)
        return 0;
    const struct git_call call = { checkout->dir, .is_users = true,
                                   .input = buf_span(&plan.present), .output = &answer };
    if (git_run(&call, GIT_ARGS("check-attr", "-z", "--stdin", "filter"), err) < 0)
        return -1;
    struct span rest = buf_span(&answer);
    for (const char *path, *value;
         (path = list_next(&rest)) && list_next(&rest) && (value = list_next(&rest));)
        if (!streq(value, "unspecified") && !streq(value, "unset"))
            list_add(filtered, path);
    return 0;
}

static int update_index(struct git_call repository, const struct buf *input, const char *how,
                        const char *more, struct error *err)
{
    repository.input = buf_span(input);
    if (!input->len)
        return 0;
    return git_run(&repository,
                   GIT_ARGS("-c", "core.protectNTFS=false", "-c", "core.fsync=none", "update-index",
                            "-z", how, more),
                   err);
}

int make_index(const struct selection *selection, const struct checkout *checkout,
               struct git_call repository, struct span filtered, struct error *err)
{
    cleanup_plan struct index_plan plan = { 0 };
    plan_entries(&plan, selection, checkout);
    buf_add_span(&plan.set_aside, filtered);
    if ((plan.left_out && plan_left_out(&plan, repository, err) < 0) ||
        update_index(repository, &plan.entries, "--index-info", NULL, err) < 0)
        return -1;
    return update_index(repository, &plan.set_aside, "--skip-worktree", "--stdin", err);
}
