/*
 * Where in a container the helper may live. Every mount tries the places in the same order, and so
 * finds the same supervisor.
 */
#include "providers/drivers/docker/docker.h"

static void add_place(struct helper_places *places, const char *parent, bool needs_shell,
                      bool outlives_container)
{
    places->at = xrealloc(places->at, (places->count + 1) * sizeof *places->at);
    places->at[places->count++] = (struct helper_place){
        .parent = xstrdup(parent),
        .dir = xasprintf("%s/%s", streq(parent, "/") ? "" : parent, places->name),
        .needs_shell = needs_shell,
        .outlives_container = outlives_container,
    };
}

/* Docker lists mounts in no fixed order, so they are added by their paths' order. */
static void add_mounts(struct helper_places *places, const json_t *container, const char *type,
                       bool needs_shell)
{
    for (const char *last = "", *next = NULL;; last = steal(&next)) {
        json_t *mount;
        size_t i;
        json_array_foreach (dig(container, "Mounts"), i, mount) {
            const char *path = dig_text(mount, "Destination");
            if (streq(dig_text(mount, "Type"), type) && dig_flag(mount, "RW") &&
                strcmp(path, last) > 0 && (!next || strcmp(path, next) < 0))
                next = path;
        }
        if (!next)
            return;
        add_place(places, next, needs_shell, !streq(type, "tmpfs"));
    }
}

/* The places that go with the container come before those that outlive it. */
void helper_places_find(struct helper_places *places, const json_t *container, bool is_podman)
{
    if (is_made_by_sbxfs(container)) {
        places->name = xstrdup(GUEST_SUBDIR);
        add_place(places, GUEST_VOLUME, false, false);
        return;
    }
    places->name = xasprintf(".sbxfs-%.12s", dig_text(container, "Id"));
    if (!dig_flag(container, "HostConfig.ReadonlyRootfs"))
        add_place(places, "/", false, false);
    /* Docker's upload lands beneath a tmpfs, out of sight, so there the shell has to write. */
    json_t *flags;
    const char *path;
    json_object_foreach (dig(container, "HostConfig.Tmpfs"), path, flags)
        add_place(places, path, !is_podman, false);
    add_mounts(places, container, "tmpfs", !is_podman);
    add_mounts(places, container, "volume", false);
    add_mounts(places, container, "bind", false);
}

void helper_places_free(struct helper_places *places)
{
    for (size_t i = 0; i < places->count; i++) {
        free(places->at[i].parent);
        free(places->at[i].dir);
    }
    free(places->at);
    free(places->name);
}
