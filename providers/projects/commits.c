#include "providers/projects/commits.h"

#include "common/hash.h"
#include "common/json.h"
#include "common/projects.h"
#include "journal/state.h"
#include "providers/projects/bundle.h"
#include "providers/projects/git_files.h"
#include "providers/projects/history.h"
#include "providers/projects/worker.h"

#include <inttypes.h>
#include <stdio.h>

#define DRAFT "bundle"

enum {
    COMMITS_TIMEOUT_MS = 600000
};

/* An entry of REPOSITORIES_FILE, and what the sandbox has there now. */
struct saved_repository {
    struct work *work;
    size_t number;
    struct buf place, host_objects;
    const char *pack;
    bool is_sha256;
    struct words base;
    struct sandbox_refs refs;
};

static void add_if_new(struct buf *news, struct map *base, const char *name, const char *id)
{
    if (!map_find(base, span_of(id)))
        buf_printf(news, "%s %s\n", id, name);
}

/* A hash of all that the bundle depends on, or 0 if every ref is where one was at the start. */
static uint64_t fingerprint(const struct saved_repository *repository)
{
    const struct sandbox_refs *refs = &repository->refs;
    cleanup_buf struct buf news = { 0 };
    struct map *base = NULL;
    for (size_t i = 0; i < repository->base.count; i++)
        if (!map_find(base, span_of(repository->base.word[i])))
            map_add(&base, span_of(repository->base.word[i]), NO_BYTES);
    for (size_t i = 0; i < refs->names.count; i++)
        if (is_own_ref(refs->names.word[i]))
            add_if_new(&news, base, refs->names.word[i], refs_find(refs, refs->names.word[i]));
    for (size_t i = 0; i < refs->visited.count; i++)
        add_if_new(&news, base, "HEAD", refs->visited.word[i]);
    map_free(&base);
    return news.len ? XXH3_64bits(news.data, news.len) | 1 : 0;
}

/* Lends the repository the host's objects. 1 if they still have all of the base, 0 if not, or -1.
 */
static int borrow_from_host(struct saved_repository *repository, const char *git_dir,
                            struct error *err)
{
    cleanup_buf struct buf asked = { 0 };
    cleanup_buf struct buf answer = { 0 };
    if (!repository->host_objects.len)
        return 0;
    for (size_t i = 0; i < repository->base.count; i++)
        buf_printf(&asked, "%s\n", repository->base.word[i]);
    cleanup_free char *objects = xasprintf("%s/objects", git_dir);
    if (borrow_objects(objects, buf_string(&repository->host_objects), err) < 0 ||
        git_run(
            &(struct git_call){ .git_dir = git_dir, .input = buf_span(&asked), .output = &answer },
            GIT_ARGS("cat-file", "--batch-check"), err) < 0)
        return -1;
    return !strstr(buf_string(&answer), "missing");
}

/* The history that the sandbox started with crosses the link again only if the host lacks it. */
static int bundle_commits(struct saved_repository *repository, struct error *err)
{
    cleanup_free char *git_dir = xasprintf("%zu.git", repository->number);
    if (git_make_repository(git_dir, repository->is_sha256, err) < 0)
        return -1;
    const int is_thin = borrow_from_host(repository, git_dir, err);
    if (is_thin < 0 || fetch_objects(&repository->work->wire, buf_string(&repository->place),
                                     is_thin ? repository->pack : "", git_dir, err) < 0)
        return -1;
    return make_bundle(
        &(struct bundle_spec){ git_dir, &repository->refs, &repository->base, is_thin, DRAFT },
        err);
}

/* As in a URL, %2F stands for a slash in the place, and %25 for a percent sign. */
static char *bundle_path(struct saved_repository *repository)
{
    const char *place = buf_string(&repository->place);
    cleanup_buf struct buf path = { 0 };
    buf_printf(&path, "%s/%s/commits%s", state_path(), (const char *)repository->work->argument,
               *place ? "." : "");
    for (; *place && place[1]; place++)
        buf_printf(&path, *place == '/' || *place == '%' ? "%%%02X" : "%c", *place);
    return xstrdup(buf_string(&path));
}

static int save_repository(struct saved_repository *repository, struct error *err)
{
    if (fetch_refs(&repository->work->wire, buf_string(&repository->place), &repository->refs,
                   err) < 0)
        return -1;
    const uint64_t now = fingerprint(repository);
    if (!now)
        return 0;
    cleanup_free char *path = bundle_path(repository);
    cleanup_free char *memo =
        xasprintf("%s/bundled-%zu", repository->work->kept, repository->number);
    cleanup_free char *mark = xasprintf("%016" PRIx64, now);
    cleanup_buf struct buf last = { 0 };
    read_file(AT_FDCWD, memo, KIB, &last);
    if (streq(buf_string(&last), mark) && access(path, F_OK) == 0)
        return 0;

    int made = bundle_commits(repository, err);
    if (made <= 0)
        return made;
    cleanup_close int draft = open(DRAFT, O_RDONLY | O_CLOEXEC);
    if (draft < 0 || fchmod(draft, 0600) < 0 || fdatasync(draft) < 0 || rename(DRAFT, path) < 0)
        return error_errno(err, "cannot write %s", path);
    swap_file(AT_FDCWD, memo, span_of(mark), 0600); /* Without it, the next save does this again. */
    return 0;
}

static int save_entry(struct work *work, size_t number, const json_t *entry, struct error *err)
{
    struct saved_repository repository = { work, number, .pack = dig_text(entry, "pack"),
                                           .is_sha256 = dig_flag(entry, "sha256") };
    size_t i;
    const json_t *tip;
    repository.refs.id_len = repository.is_sha256 ? 64 : 40;
    json_to_bytes(dig(entry, "place"), &repository.place);
    json_to_bytes(dig(entry, "objects"), &repository.host_objects);
    json_array_foreach (dig(entry, "tips"), i, tip)
        words_add(&repository.base, dig_text(tip, ""));

    int result = save_repository(&repository, err);
    if (result < 0)
        error_format_prefix(err, "cannot save the commits of %s.git",
                            buf_string(&repository.place));
    buf_free(&repository.place);
    buf_free(&repository.host_objects);
    words_free(&repository.base);
    refs_free(&repository.refs);
    return result;
}

static int save_all(struct work *work, struct error *err)
{
    cleanup_free char *path = xasprintf("%s/" REPOSITORIES_FILE, work->kept);
    cleanup_json json_t *entries = json_load_file(path, 0, NULL);
    if (!json_is_array(entries))
        return error_set(err, EUCLEAN, "%s is damaged", path);
    size_t number;
    const json_t *entry;
    json_array_foreach (entries, number, entry)
        if (save_entry(work, number, entry, err) < 0)
            return -1;
    return 0;
}

void commits_save(struct sandbox *sandbox, const char *dir, struct op *op)
{
    const struct worker_spec spec = { SERVICE_READ_FILES,
                                      NO_BYTES,
                                      save_all,
                                      dir,
                                      .what = "saving the commits",
                                      .timeout_ms = COMMITS_TIMEOUT_MS };
    worker_run(sandbox, &spec, op);
}
