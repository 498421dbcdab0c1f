#include "providers/projects/bundle.h"

#include "common/git/git.h"

/* The base's ids get names here, so that one argument can stand for all of them. */
#define BASE_REFS "refs/sbxfs-base/"

struct bundler {
    const struct bundle_spec *spec;
    struct map *present; /* the ids whose objects the repository has */
    struct map *base;
    struct map *named;  /* the ids that the bundle has a name for */
    struct buf packed;  /* the text of packed-refs */
    struct buf commits; /* the new ones, a line each, with their children */
};

bool is_own_ref(const char *name)
{
    return !after_prefix(name, "refs/remotes/") && !after_prefix(name, "refs/prefetch/") &&
           !after_prefix(name, BASE_REFS);
}

static int run_git(const struct bundler *bundler, const char *const *args, struct span input,
                   struct buf *output, struct error *err)
{
    /* A few bytes of a hostile object can claim any size. */
    const struct git_call call = { .git_dir = bundler->spec->git_dir,
                                   .env = GIT_ARGS("GIT_ALLOC_LIMIT=2g"),
                                   .input = input,
                                   .output = output };
    return git_run(&call, args, err);
}

static int write_file(const struct bundler *bundler, const char *name, struct span text,
                      struct error *err)
{
    cleanup_free char *path = xasprintf("%s/%s", bundler->spec->git_dir, name);
    if (swap_file(AT_FDCWD, path, text, 0600) < 0)
        return error_errno(err, "cannot write in the state directory");
    return 0;
}

static bool has(struct map *set, const char *id)
{
    return map_find(set, span_of(id)) != NULL;
}

static void add_lines(struct buf *out, const struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        buf_printf(out, "%s\n", words->word[i]);
}

static int find_present(struct bundler *bundler, struct error *err)
{
    cleanup_buf struct buf asked = { 0 };
    cleanup_buf struct buf answer = { 0 };
    add_lines(&asked, bundler->spec->base);
    add_lines(&asked, &bundler->spec->refs->visited);
    if (run_git(bundler, GIT_ARGS("cat-file", "--batch-check=%(objectname)"), buf_span(&asked),
                &answer, err) < 0)
        return -1;
    /* The line for any other is "ID missing", which matches no id. */
    for (struct span rest = buf_span(&answer), line; text_next_line(&rest, &line);)
        if (!map_find(bundler->present, line))
            map_add(&bundler->present, line, NO_BYTES);
    return 0;
}

static void name_base(struct bundler *bundler, struct buf *revisions)
{
    const struct words *base = bundler->spec->base;
    for (size_t i = 0; i < base->count; i++) {
        const char *id = base->word[i];
        if (has(bundler->base, id))
            continue;
        map_add(&bundler->base, span_of(id), NO_BYTES);
        if (has(bundler->present, id)) {
            buf_printf(revisions, "^%s\n", id);
            buf_printf(&bundler->packed, "%s " BASE_REFS "%zu\n", id, i);
        }
    }
}

/* Refs that are where one was at the start lead to nothing new, and are left out. */
static void name_refs(struct bundler *bundler, struct buf *revisions)
{
    const struct sandbox_refs *refs = bundler->spec->refs;
    for (size_t i = 0; i < refs->names.count; i++) {
        const char *name = refs->names.word[i], *id = refs_find(refs, name);
        if (!is_own_ref(name) || has(bundler->base, id))
            continue;
        buf_printf(revisions, "%s\n", id);
        buf_printf(&bundler->packed, "%s %s\n", id, name);
        if (!has(bundler->named, id))
            map_add(&bundler->named, span_of(id), NO_BYTES);
    }
    for (size_t i = 0; i < refs->visited.count; i++)
        if (has(bundler->present, refs->visited.word[i]))
            buf_printf(revisions, "%s\n", refs->visited.word[i]);
}

/* A new commit with no child and no name was made on a detached HEAD or a deleted branch. */
static void name_strays(struct bundler *bundler)
{
    for (struct span rest = buf_span(&bundler->commits), line; text_next_line(&rest, &line);)
        if (line.len == bundler->spec->refs->id_len && !map_find(bundler->named, line))
            buf_printf(&bundler->packed, "%.*s refs/unnamed/%.12s\n", (int)line.len, line.data,
                       line.data);
}

/* With no HEAD of the sandbox's, it must name a branch that the bundle is sure not to have. */
static int write_refs(const struct bundler *bundler, struct error *err)
{
    const struct sandbox_refs *refs = bundler->spec->refs;
    cleanup_free char *head = refs->head && has(bundler->present, refs->head)
                                  ? xasprintf("%s\n", refs->head)
                                  : xstrdup("ref: " BASE_REFS "none\n");
    if (write_file(bundler, "HEAD", span_of(head), err) < 0)
        return -1;
    return write_file(bundler, "packed-refs", buf_span(&bundler->packed), err);
}

static int bundle(struct bundler *bundler, struct error *err)
{
    const struct bundle_spec *spec = bundler->spec;
    cleanup_buf struct buf revisions = { 0 };
    if ((spec->refs->shallow.len &&
         write_file(bundler, "shallow", buf_span(&spec->refs->shallow), err) < 0) ||
        find_present(bundler, err) < 0)
        return -1;
    name_base(bundler, &revisions);
    name_refs(bundler, &revisions);
    if (run_git(bundler, GIT_ARGS("rev-list", "--children", "--stdin"), buf_span(&revisions),
                &bundler->commits, err) < 0)
        return -1;
    if (!bundler->commits.len)
        return 0;
    name_strays(bundler);
    if (write_refs(bundler, err) < 0 ||
        run_git(bundler,
                GIT_ARGS("bundle", "create", "-q", spec->path, "--exclude=" BASE_REFS "*", "--all",
                         spec->is_thin ? "--not" : NULL, "--glob=" BASE_REFS "*"),
                NO_BYTES, NULL, err) < 0)
        return -1;
    return 1;
}

int make_bundle(const struct bundle_spec *spec, struct error *err)
{
    struct bundler bundler = { spec };
    int result = bundle(&bundler, err);
    map_free(&bundler.present);
    map_free(&bundler.base);
    map_free(&bundler.named);
    buf_free(&bundler.packed);
    buf_free(&bundler.commits);
    return result;
}
