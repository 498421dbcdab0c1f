/*
 * tools=: the toolchains on a PATH, shown read-only at their own paths. They are found once, at the
 * first start, so that a link which a sandbox later puts in a volume cannot bring in more. What
 * must be left out of them is decided again at every start.
 */
#pragma once

#include "providers/drivers/local/jail.h"

enum tool_kind {
    TOOL_INSTALLATION = 'I', /* a toolchain's own directory */
    TOOL_PROGRAMS = 'P',     /* a directory of which only the programs are shown */
    TOOL_WHOLE = 'W',        /* a library directory, or a single program */
    TOOL_LINK = 'L',         /* a symbolic link on the way to one of those */
    TOOL_VARIABLE = 'V',     /* `path` is its name */
};

struct tool {
    enum tool_kind kind;
    char *path;
    char *value; /* a link's target, or a variable's value */
};

/* It is never freed, since an exec follows. */
struct toolchains {
    struct tool *tool;
    size_t count;
};

#define for_each_tool(each, all)                                                                   \
    for (const struct tool *(each) = (all)->tool; (each) && (each) < (all)->tool + (all)->count;   \
         (each)++)

/* toolchains.c. The first two do not block. */
int toolchains_check(const struct options *options, struct error *err);
/* Whether a sandbox with these options has the tools that `wanted` asks for. */
bool toolchains_match(const struct options *options, const char *wanted);
/* Leaves `all` empty if the box has no such option. */
int toolchains_load(const struct box *box, struct toolchains *all, struct error *err);
void toolchains_add(struct toolchains *all, enum tool_kind kind, const char *path,
                    const char *value);
/* Whether `path` is shown as a part of another of them. */
bool toolchains_cover(const struct toolchains *all, const char *path);

/* toolchains_find.c */
void toolchains_find(const char *search_path, struct toolchains *all);

/* toolchains_show.c: shows one that is no variable, without its credentials. */
int tool_show(struct jail *jail, const struct tool *tool, struct error *err);
