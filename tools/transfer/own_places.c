#include "tools/transfer/own_places.h"

#include "common/file.h"
#include "common/protocol.h"
#include "common/transfer/map.h"
#include "tools/sbxfs/mount_table.h"

#include <fnmatch.h>

#define MOUNT "it is an sbxfs mount, which holds other sandboxes"
#define STATE "it is a state directory of sbxfs, which holds other sandboxes"
#define GUESTS "it holds the files of sandboxes that the command provider made here"
#define SECRETS "it holds the configuration and secrets of sbxfs"

static struct map *places; /* each with its sentence */
static struct buf paths;

struct place_search {
    const char *top; /* resolved */
    bool is_directory;
    const char *refusal;
};

static void note_place(struct place_search *search, const char *path, const char *why)
{
    const char *below = path_within(path, search->top);
    if (!below || !*below || map_find(places, span_of(below)))
        return;
    map_add(&places, span_of(below), span_of(why));
    list_add(&paths, below);
}

static void note_mount(const struct mount_line *mount, bool is_whole, void *context)
{
    struct place_search *search = context;
    note_place(search, mount->path, MOUNT);
    note_place(search, mount->state_dir, STATE);
    /* What lies below a sandbox's own directory, such as its workspace, may be named. */
    const char *in_mount = is_whole ? path_within(search->top, mount->path) : NULL;
    if (in_mount && search->is_directory && fnmatch("*/*/*", in_mount, 0) != 0)
        search->refusal = "it is a part of the mount above any workspace";
    if (streq(search->top, mount->state_dir))
        search->refusal = STATE;
}

static void note_resolved_place(struct place_search *search, const char *path, const char *why)
{
    cleanup_free char *resolved = resolved_path(path);
    note_place(search, resolved ? resolved : path, why);
}

static void note_usual_place(struct place_search *search, const char *variable, const char *in_home,
                             const char *why)
{
    const char *base = getenv(variable), *home = getenv("HOME");
    cleanup_free char *path = base && *base == '/'
                                  ? xasprintf("%s/sbxfs", base)
                                  : xasprintf("%s/%s/sbxfs", home ? home : "", in_home);
    note_resolved_place(search, path, why);
}

int own_places_find(const char *top, struct error *err)
{
    struct stat st;
    cleanup_free char *resolved = resolved_path(top);
    if (!resolved || stat(resolved, &st) < 0)
        return 0;
    struct place_search search = { resolved, S_ISDIR(st.st_mode) };
    mount_visit_all(note_mount, &search);
    note_usual_place(&search, "XDG_STATE_HOME", ".local/state", STATE);
    note_usual_place(&search, "XDG_CONFIG_HOME", ".config", SECRETS);
    cleanup_free char *guests = xasprintf("%s/.sbxfs", getenv("HOME") ?: "");
    note_resolved_place(&search, guests, GUESTS);
    return search.refusal ? error_set(err, EINVAL, "cannot copy %s: %s", top, search.refusal) : 0;
}

const char *own_place_at(const char *path)
{
    const struct span *why = map_find(places, span_of(path));
    return why ? why->data : NULL;
}

struct span own_places(void)
{
    return buf_span(&paths);
}
