#include "providers/projects/commits.h"

#include "common/hash.h"
#include "common/json.h"
#include "common/projects.h"
#include "journal/state.h"
#include "providers/projects/bundle.h"
#include "providers/projects/git_files.h"
#include "providers/projects/history.h"
#include "providers/projects/nested.h"
#include "providers/projects/worker.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#define DRAFT "bundle"
#define DRAFT_REPOSITORY "objects.git"
/* A sandbox can make repositories without end, so their bundles share this much of a journal. */
#define FOUND_BYTES_MAX (8 * GIB)

enum {
    COMMITS_TIMEOUT_MS = 600000
};

/* An entry of REPOSITORIES_FILE or FOUND_FILE, and what the sandbox has there now. */
struct saved_repository {
    struct work *work;
    size_t number;
    bool is_found; /* and so its base is what its remote-tracking branches have now */
    char *git_dir;
    struct buf place, host_objects;
    const char *pack;
    uint64_t reftable;
    bool is_fetching; /* After a failure in the middle of an answer, the wire is of no more use. */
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
    remove_tree(AT_FDCWD, DRAFT_REPOSITORY);
    if (git_make_repository(DRAFT_REPOSITORY, repository->refs.id_len == 64, err) < 0)
        return -1;
    const int is_lent = borrow_from_host(repository, DRAFT_REPOSITORY, err);
    if (is_lent < 0)
        return -1;
    repository->is_fetching = true;
    if (fetch_objects(&repository->work->wire, repository->git_dir, is_lent ? repository->pack : "",
                      DRAFT_REPOSITORY, err) < 0)
        return -1;
    repository->is_fetching = false;
    return make_bundle(&(struct bundle_spec){ DRAFT_REPOSITORY, &repository->refs,
                                              &repository->base, is_lent || repository->is_found,
                                              DRAFT },
                       err);
}

/* As in a URL, %2F stands for a slash in the place, and so on for "%" and control characters. */
static char *bundle_name(struct saved_repository *repository)
{
    const char *place = buf_string(&repository->place);
    cleanup_buf struct buf name = { 0 };
    buf_puts(&name, *place ? "commits." : "commits");
    for (const unsigned char *byte = (const void *)place; *byte && byte[1]; byte++)
        buf_printf(&name, *byte < ' ' || strchr("/%\x7f", *byte) ? "%%%02X" : "%c", *byte);
    if (name.len <= NAME_MAX)
        return xstrdup(buf_string(&name));
    return xasprintf("%.200s~%016" PRIx64, name.data, (uint64_t)XXH3_64bits(name.data, name.len));
}

/* Bundles stay when their repositories go, so the journal is what must be counted. */
static int check_room(const struct saved_repository *repository, const char *journal,
                      const char *name, struct error *err)
{
    struct stat st;
    cleanup_dir DIR *dir = open_dir(AT_FDCWD, journal);
    if (!dir || stat(DRAFT, &st) < 0)
        return error_errno(err, "cannot write in %s", journal);
    uint64_t bytes = (uint64_t)st.st_size;
    size_t count = 1;
    for (struct dirent *entry; (entry = next_entry(dir));)
        if (after_prefix(entry->d_name, "commits.") && !streq(entry->d_name, name) &&
            fstatat(dirfd(dir), entry->d_name, &st, 0) == 0) {
            bytes += (uint64_t)st.st_size;
            count++;
        }
    if (count > FOUND_MAX || bytes > FOUND_BYTES_MAX)
        return error_set(err, EFBIG,
                         "the journal would have over %d bundles, or over %zu GiB of them: pull "
                         "that repository, and then remove or ignore it",
                         FOUND_MAX, (size_t)(FOUND_BYTES_MAX / GIB));
    return 0;
}

static void take_remotes_as_base(struct saved_repository *repository)
{
    const struct sandbox_refs *refs = &repository->refs;
    for (size_t i = 0; i < refs->names.count; i++)
        if (after_prefix(refs->names.word[i], "refs/remotes/"))
            words_add(&repository->base, refs_find(refs, refs->names.word[i]));
}

/* The memo says what the last bundle was made from, or that those refs gave no bundle. */
static int update_bundle(struct saved_repository *repository, uint64_t now, struct error *err)
{
    const struct work *work = repository->work;
    cleanup_free char *journal = xasprintf("%s/%s", state_path(), (const char *)work->argument);
    cleanup_free char *name = bundle_name(repository);
    cleanup_free char *path = xasprintf("%s/%s", journal, name);
    cleanup_free char *memo = xasprintf("%s/bundled-%s%zu", work->kept,
                                        repository->is_found ? "found-" : "", repository->number);
    /* Another repository may have had the number of one that was found. */
    if (repository->is_found)
        now ^= XXH3_64bits(name, strlen(name));
    cleanup_free char *mark = xasprintf("%016" PRIx64, now);
    cleanup_free char *empty_mark = xasprintf("%s nothing", mark);
    cleanup_buf struct buf last = { 0 };
    read_file(AT_FDCWD, memo, KIB, &last);
    if (streq(buf_string(&last), empty_mark) ||
        (streq(buf_string(&last), mark) && access(path, F_OK) == 0))
        return 0;

    const int made = bundle_commits(repository, err);
    if (made < 0 ||
        (made && repository->is_found && check_room(repository, journal, name, err) < 0))
        return -1;
    cleanup_close int draft = made ? open(DRAFT, O_RDONLY | O_CLOEXEC) : -1;
    if (made &&
        (draft < 0 || fchmod(draft, 0600) < 0 || fdatasync(draft) < 0 || rename(DRAFT, path) < 0))
        return error_errno(err, "cannot write %s", path);
    /* Without it, the next save does this again. */
    swap_file(AT_FDCWD, memo, span_of(made ? mark : empty_mark), 0600);
    return 0;
}

static int save_repository(struct saved_repository *repository, struct error *err)
{
    repository->is_fetching = true;
    if (fetch_refs(&repository->work->wire, repository->git_dir, &repository->refs, err) < 0)
        return -1;
    repository->is_fetching = false;
    if (repository->refs.reftable && repository->refs.reftable != repository->reftable)
        return error_set(err, EOPNOTSUPP, "its refs are in the reftable format");
    if (repository->is_found)
        take_remotes_as_base(repository);
    const uint64_t now = fingerprint(repository);
    return now ? update_bundle(repository, now, err) : 0;
}

static int save_entry(struct work *work, size_t number, const json_t *entry, bool is_found,
                      bool *can_go_on, struct error *err)
{
    struct saved_repository repository = {
        work,
        number,
        is_found,
        entry_git_dir(entry),
        .pack = dig_text(entry, "pack"),
        .reftable = strtoull(dig_text(entry, "reftable"), NULL, 16),
    };
    size_t i;
    const json_t *tip;
    json_to_bytes(dig(entry, "place"), &repository.place);
    json_to_bytes(dig(entry, "objects"), &repository.host_objects);
    json_array_foreach (dig(entry, "tips"), i, tip)
        words_add(&repository.base, dig_text(tip, ""));
    if (repository.base.count)
        repository.refs.id_len = dig_flag(entry, "sha256") ? 64 : 40;

    int result = save_repository(&repository, err);
    if (result < 0)
        error_format_prefix(err, "cannot save the commits of %s", repository.git_dir);
    *can_go_on = !repository.is_fetching;
    free(repository.git_dir);
    buf_free(&repository.place);
    buf_free(&repository.host_objects);
    words_free(&repository.base);
    refs_free(&repository.refs);
    return result;
}

/* One repository that cannot be saved must not cost a forced destroy the others. */
static int save_entries(struct work *work, bool are_found, struct error *err)
{
    cleanup_free char *path =
        xasprintf("%s/%s", work->kept, are_found ? FOUND_FILE : REPOSITORIES_FILE);
    cleanup_json json_t *entries = json_load_file(path, 0, NULL);
    if (!json_is_array(entries))
        return error_set(err, EUCLEAN, "%s is damaged", path);
    int result = 0;
    bool can_go_on = true;
    for (size_t number = 0; can_go_on && number < json_array_size(entries); number++) {
        if (are_found && number == FOUND_MAX)
            return error_set(err, EFBIG,
                             "over %d repositories were made in the workspace: remove or ignore "
                             "some of them",
                             FOUND_MAX);
        struct error later;
        if (save_entry(work, number, json_array_get(entries, number), are_found, &can_go_on,
                       result < 0 ? &later : err) < 0)
            result = -1;
    }
    return result;
}

static int save_known(struct work *work, struct error *err)
{
    return save_entries(work, false, err);
}

static int save_found(struct work *work, struct error *err)
{
    return save_entries(work, true, err);
}

static void run_save(struct sandbox *sandbox, int (*save)(struct work *, struct error *),
                     const char *dir, struct op *op)
{
    const struct worker_spec spec = { SERVICE_READ_FILES,
                                      NO_BYTES,
                                      save,
                                      dir,
                                      .what = "saving the commits",
                                      .timeout_ms = COMMITS_TIMEOUT_MS };
    worker_run(sandbox, &spec, op);
}

void commits_save(struct sandbox *sandbox, const char *dir, struct op *op)
{
    run_save(sandbox, save_known, dir, op);
}

void commits_save_found(struct sandbox *sandbox, const char *dir, struct op *op)
{
    cleanup_free char *kept = project_dir(sandbox);
    cleanup_free char *path = xasprintf("%s/" FOUND_FILE, kept);
    if (faccessat(state_dir(), path, F_OK, 0) == 0)
        run_save(sandbox, save_found, dir, op);
    else
        op_finish(op, NULL);
}
