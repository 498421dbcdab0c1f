#include "providers/projects/refs.h"

#include "common/hash.h"

#define HEX_DIGITS "0123456789abcdef"

const char *refs_find(const struct sandbox_refs *refs, const char *name)
{
    const struct span *id = map_find(refs->ids, span_of(name));
    return id ? id->data : NULL;
}

/* The id that `text` starts with, or NULL. A reflog writes zeros where there is none. */
static char *id_at(struct sandbox_refs *refs, const char *text)
{
    const size_t len = strspn(text, HEX_DIGITS);
    if (!refs->id_len && (len == 40 || len == 64))
        refs->id_len = len;
    bool is_id = len == refs->id_len && strspn(text, "0") < len;
    return is_id ? xstrndup(text, refs->id_len) : NULL;
}

/* What git would refuse as a name is not a ref to git either, such as the lock file beside one. */
static bool is_ref_name(const char *name)
{
    static const char *const forbidden[] = { "..", "//", "/.", "./", ".lock/", "@{" };
    cleanup_free char *closed = xasprintf("%s/", name);
    for_each_row (text, forbidden)
        if (strstr(closed, *text))
            return false;
    for (const unsigned char *byte = (const void *)name; *byte; byte++)
        if (*byte <= ' ' || strchr("\x7f~^:?*[\\", *byte))
            return false;
    return after_prefix(name, "refs/") != NULL;
}

/* The first id that a name gets is its own, since a loose ref overrides a packed one. */
static void add_ref(struct sandbox_refs *refs, const char *name, const char *text)
{
    cleanup_free char *id = id_at(refs, text);
    if (!id || !is_ref_name(name) || refs_find(refs, name))
        return;
    map_add(&refs->ids, span_of(name), span_of(id));
    words_add(&refs->names, name);
}

static void take_head(struct sandbox_refs *refs, const char *line)
{
    const char *branch = after_prefix(line, "ref: ");
    const char *text = branch ? refs_find(refs, branch) : line;
    free(refs->head);
    refs->head = text ? id_at(refs, text) : NULL;
    if (refs->head)
        words_add(&refs->visited, refs->head);
}

/* `from_end` counts the lines that follow, which in a reflog makes it the N of stash@{N}. */
static void take_line(struct sandbox_refs *refs, const char *path, const char *line,
                      size_t from_end)
{
    const char *space = strchr(line, ' '), *second = space ? space + 1 : "";
    const char *worktree = after_prefix(path, "worktrees/");
    const bool is_log =
        after_prefix(worktree ? strchrnul(worktree, '/') : path, worktree ? "/logs/" : "logs/");
    cleanup_free char *id = id_at(refs, is_log ? second : line);
    if (streq(path, "HEAD")) {
        take_head(refs, line);
    } else if (!id) {
        return;
    } else if (worktree || streq(path, "logs/HEAD")) {
        words_add(&refs->visited, id);
    } else if (streq(path, "logs/refs/stash")) {
        cleanup_free char *name = xasprintf("refs/stashes/%zu", from_end);
        add_ref(refs, name, id);
    } else if (streq(path, "shallow")) {
        buf_printf(&refs->shallow, "%s\n", id);
    } else {
        add_ref(refs, streq(path, "packed-refs") ? second : path, id);
    }
}

void refs_take_file(struct sandbox_refs *refs, const char *path, struct span text)
{
    if (after_prefix(path, "reftable/")) {
        refs->reftable += XXH3_64bits(text.data, text.len);
        return;
    }
    size_t left = 0;
    struct span line;
    for (struct span rest = text; text_next_line(&rest, &line);)
        left++;
    while (text_next_line(&text, &line)) {
        cleanup_free char *copy = xstrndup(line.data, line.len);
        take_line(refs, path, copy, --left);
    }
}

void refs_free(struct sandbox_refs *refs)
{
    map_free(&refs->ids);
    words_free(&refs->names);
    words_free(&refs->visited);
    free(refs->head);
    buf_free(&refs->shallow);
}
