/* changes/NAME: what has been added, modified or deleted since a checkpoint. */
#include "common/utf8.h"
#include "providers/guest/checkpoints/checkpoints.h"
#include "providers/guest/checkpoints/compare.h"

struct changes {
    const struct store *store;
    struct buf found; /* a list of paths, each behind its letter */
    size_t count;
};

static void note(struct changes *changes, char letter, const struct pair *pair)
{
    buf_putc(&changes->found, letter);
    folder_path(pair->folder, pair->folder->depth ? pair->name : ".", &changes->found);
    buf_putc(&changes->found, '\0');
    changes->count++;
}

static pair_fn compare_pair;

/* For a pair with a directory on either side. Gives whether the directory itself matches, or -1. */
static int compare_folder(struct changes *changes, const struct pair *pair, struct error *err)
{
    cleanup_folder struct folder folder = folder_at(pair->folder, pair->name);
    cleanup_spare struct buf listing = spare_take();
    if (is_live_folder(pair) && folder_open(&folder, ACCESS_READ, err) < 0 && err->code != ENOENT)
        return -1;
    if (load_listing(changes->store, pair->saved, &listing, err) < 0 ||
        walk_pairs(&folder, buf_span(&listing), compare_pair, changes, err) < 0)
        return -1;
    folder_restore_mode(&folder);
    return folder.fd >= 0 && pair->saved ? open_file_matches(changes->store, pair, folder.fd, err)
                                         : 0;
}

static int compare_pair(void *context, const struct pair *pair, struct error *err)
{
    struct changes *changes = context;
    bool has_folder = is_live_folder(pair) || (pair->saved && S_ISDIR(pair->saved->item.mode));
    int matches =
        has_folder ? compare_folder(changes, pair, err) : pair_matches(changes->store, pair, err);
    if (matches == 0)
        note(changes, !pair->saved ? 'A' : !pair->live ? 'D' : 'M', pair);
    return MIN(matches, 0);
}

/* As git does: in double quotes with C's escapes, if it could be misread without them. */
static void add_quoted(struct buf *out, const char *path)
{
    static const char plain[] = "\"\\\n\r\t", escaped[] = "\"\\nrt";
    cleanup_buf struct buf quoted = { 0 };
    struct span rest = span_of(path);
    const size_t len = rest.len;
    while (rest.len) {
        const char *special = strchr(plain, *rest.data);
        size_t step = utf8_printable(rest);
        if (special)
            buf_printf(&quoted, "\\%c", escaped[special - plain]);
        else if (step == 0)
            buf_printf(&quoted, "\\%03o", (unsigned char)*rest.data);
        else
            buf_add(&quoted, rest.data, step);
        rest = span_after(rest, MAX(step, 1));
    }
    const char *quote = quoted.len != len || path[0] == ' ' || path[len - 1] == ' ' ? "\"" : "";
    buf_printf(out, "%s%s%s", quote, buf_string(&quoted), quote);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a + 1, *(const char *const *)b + 1);
}

static int report(const struct changes *changes, int fd, struct error *err)
{
    cleanup_free const char **lines = xcalloc(changes->count, sizeof *lines);
    struct span found = buf_span(&changes->found);
    for (size_t i = 0; i < changes->count; i++)
        lines[i] = list_next(&found);
    qsort(lines, changes->count, sizeof *lines, compare_paths);

    cleanup_buf struct buf text = { 0 };
    for (size_t i = 0; i < changes->count; i++) {
        buf_printf(&text, "%c ", *lines[i]);
        add_quoted(&text, lines[i] + 1);
        buf_putc(&text, '\n');
    }
    return write_all(fd, buf_span(&text)) < 0 ? error_errno(err, "cannot send the changes") : 0;
}

static int find_changes(struct changes *changes, struct reader *args, struct error *err)
{
    cleanup_store struct store store = NO_STORE;
    cleanup_checkpoint struct checkpoint checkpoint = { 0 };
    const char *name = store_begin(&store, args, false, err);
    if (!name || checkpoint_load(&store, name, &checkpoint, err) < 0)
        return -1;
    struct stat st;
    bool exists = lstat(guest.workspace, &st) == 0;
    if (!exists && errno != ENOENT)
        return error_errno(err, "cannot examine %s", guest.workspace);
    struct pair top = { &store.origin, guest.workspace, exists ? &st : NULL, &checkpoint.root };
    changes->store = &store;
    int result = compare_pair(changes, &top, err);
    changes->store = NULL;
    return result;
}

int changes_worker(int fd, struct reader *args, struct buf *result, struct error *err)
{
    /* The store is closed before the report, so a slow reader holds up no other worker. */
    struct changes changes = { 0 };
    int outcome = find_changes(&changes, args, err) < 0 ? -1 : report(&changes, fd, err);
    buf_free(&changes.found);
    return outcome;
}
