#include "providers/guest/projects/outline.h"

#include "providers/guest/projects/tracked.h"

/* A worker's process sends one outline, and these last as long as it does. */
static struct folder origin, searched;
static struct tracked_tree tree = { &searched };
static char *prefix; /* the way from `searched` to the top of the outline */

static int is_tracked(const char *name, struct error *err)
{
    cleanup_free char *path = xasprintf("%s%s", prefix, name);
    const ssize_t ignorable = ignorable_length(&tree, path, err);
    return ignorable < 0 ? -1 : (size_t)ignorable < strlen(path);
}

/* Repositories are looked for from the workspace down, or from `top` down if it lies elsewhere. */
void outline_note_tracked(struct wire *wire, const char *top)
{
    cleanup_free char *workspace = realpath(".", NULL), *resolved = realpath(top, NULL);
    if (!workspace || !resolved)
        return;
    const char *below = after_prefix(resolved, workspace);
    const bool is_below = below && *below == '/';
    prefix = is_below ? xasprintf("%s/", below + 1) : xstrdup("");
    origin = FOLDER_ORIGIN(wire->helper);
    searched = folder_at(&origin, is_below ? steal(&workspace) : steal(&resolved));
    /* If it cannot be opened, sending it says why. */
    if (folder_open(&searched, ACCESS_AS_IS, &(struct error){ 0 }) == 0)
        wire->is_tracked = is_tracked;
}
