#include "providers/guest/checkpoints/selection.h"

#include "common/transfer/map.h"
#include "providers/guest/checkpoints/restore.h"
#include "providers/guest/guest.h"

struct selection_walk {
    const struct store *store;
    struct map *chosen, *parents;
    bool is_dry;
    pair_fn *visit;
    void *context;
};

static int add_plain_path(const char *typed, struct buf *out, struct error *err)
{
    const char *rest = typed;
    if (*typed == '/' && !streq(guest.workspace, "/")) {
        rest = after_prefix(typed, guest.workspace);
        if (!rest || (*rest && *rest != '/'))
            return error_set(err, EINVAL, "%.200s is not in the workspace, %.200s", typed,
                             guest.workspace);
    }
    if (!*typed)
        return error_set(err, EINVAL, "a path is empty: write . for the whole workspace");
    for (size_t len; *(rest += strspn(rest, "/")); rest += len) {
        len = strcspn(rest, "/");
        if (len == 2 && after_prefix(rest, ".."))
            return error_set(err, EINVAL,
                             "%.200s has '..' in it: give paths from the top of the workspace",
                             typed);
        if (len != 1 || *rest != '.')
            buf_printf(out, "%s%.*s", out->len ? "/" : "", (int)len, rest);
    }
    return 0;
}

int selection_parse(struct span typed, struct buf *paths, struct error *err)
{
    bool has_top = false;
    for (const char *each; (each = list_next(&typed));) {
        cleanup_buf struct buf path = { 0 };
        if (add_plain_path(each, &path, err) < 0)
            return -1;
        has_top |= !path.len;
        list_add(paths, buf_string(&path));
    }
    if (has_top)
        buf_clear(paths);
    return 0;
}

static void add_once(struct map **set, struct span key)
{
    if (!map_find(*set, key))
        map_add(set, key, NO_BYTES);
}

static pair_fn choose_pair;

static int walk_parent(struct selection_walk *walk, const struct pair *pair, struct error *err)
{
    cleanup_folder struct folder folder = folder_at(pair->folder, pair->name);
    cleanup_spare struct buf listing = spare_take();
    bool was_folder = pair->saved && S_ISDIR(pair->saved->item.mode);
    bool makes = was_folder && !pair->live && !walk->is_dry;
    if (was_folder && pair->live && !is_live_folder(pair)) {
        cleanup_buf struct buf path = { 0 };
        folder_path(pair->folder, pair->name, &path);
        return error_set(err, ENOTDIR, "%.300s is no longer a directory: restore all of it",
                         buf_string(&path));
    }
    if (load_listing(walk->store, pair->saved, &listing, err) < 0 ||
        (makes && folder_make(&folder, err) < 0) ||
        (is_live_folder(pair) &&
         folder_open(&folder, walk->is_dry ? ACCESS_READ : ACCESS_WRITE, err) < 0) ||
        walk_pairs(&folder, buf_span(&listing), choose_pair, walk, err) < 0)
        return -1;
    if (!pair->saved && !walk->is_dry)
        unlinkat(pair->folder->fd, pair->name, AT_REMOVEDIR); /* this fails unless it is empty */
    return makes ? restore_folder_attributes(&folder, pair, err) : 0;
}

static int choose_pair(void *context, const struct pair *pair, struct error *err)
{
    struct selection_walk *walk = context;
    cleanup_buf struct buf path = { 0 };
    folder_path(pair->folder, pair->name, &path);
    bool is_chosen = map_find(walk->chosen, buf_span(&path));
    if (is_chosen && walk->visit(walk->context, pair, err) < 0)
        return -1;
    if (!map_find(walk->parents, buf_span(&path)) || (is_chosen && !walk->is_dry))
        return 0;
    /* Below a path that is restored whole, it does not matter what the workspace has now. */
    struct pair saved_only = { pair->folder, pair->name, NULL, pair->saved };
    return walk_parent(walk, is_chosen && !is_live_folder(pair) ? &saved_only : pair, err);
}

static int walk_paths(struct selection_walk *walk, const struct pair *top, struct span paths,
                      struct error *err)
{
    for (const char *path; (path = list_next(&paths));) {
        add_once(&walk->chosen, span_of(path));
        for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
            add_once(&walk->parents, (struct span){ path, (size_t)(slash - path) });
    }
    int result = walk_parent(walk, top, err);
    map_free(&walk->chosen);
    map_free(&walk->parents);
    return result;
}

int walk_selection(const struct store *store, const struct pair *top, struct span paths,
                   pair_fn *visit, void *context, struct error *err)
{
    struct selection_walk walk = { .store = store, .visit = visit, .context = context };
    return paths.len ? walk_paths(&walk, top, paths, err) : visit(context, top, err);
}

static int note_found(void *found, const struct pair *pair, struct error *err)
{
    cleanup_buf struct buf path = { 0 };
    folder_path(pair->folder, pair->name, &path);
    add_once(found, buf_span(&path));
    return 0;
}

int selection_check(const struct store *store, const struct pair *top, struct span paths,
                    struct error *err)
{
    struct map *found = NULL;
    struct selection_walk walk = { store, .is_dry = true, .visit = note_found, .context = &found };
    int result = paths.len ? walk_paths(&walk, top, paths, err) : 0;
    for (const char *path; result == 0 && (path = list_next(&paths));)
        if (!map_find(found, span_of(path)))
            result = error_set(err, ENOENT,
                               "%.300s is neither in the checkpoint nor among the workspace's own "
                               "files, which do not include volumes",
                               path);
    map_free(&found);
    return result;
}
