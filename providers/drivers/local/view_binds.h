/* The sandbox's own directories, its volumes and its tools, as mounts in its view. */
#pragma once

#include "providers/drivers/local/toolchains.h"
#include "providers/drivers/local/view.h"

/* A directory that the sandbox may have written in, or a volume. */
struct bind {
    char *source, *inside;
    const char *reached;
    bool is_volume, is_read_only;
    bool is_for_tools; /* it has no source: see add_tools */
};

struct box_view {
    struct jail *jail;
    const struct box *box;
    bool has_image;
    struct toolchains tools;
    struct bind *binds; /* parents first; never freed, since an exec follows */
    size_t count;
};

char *view_reach_own(const struct box_view *view, const char *dir);
int view_check_upper_for_links(const struct box_view *view, const char *inside, struct error *err);
/* Whether a bind will hide `inside`, or a part of it. */
bool view_covers(const struct box_view *view, const char *inside);
int view_add_binds(struct box_view *view, struct error *err);
int view_show_binds(struct box_view *view, struct error *err);
int view_check_volumes(const struct box_view *view, struct error *err);
