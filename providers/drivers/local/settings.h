/*
 * What a sandbox without an image sees of the host's /etc and /var. Every mount slows its start, so
 * most of /etc is one copy, which all sandboxes share. Being a copy, it also keeps out a password
 * that is later written into one of the host's files.
 */
#pragma once

#include "providers/drivers/local/view.h"

#include <limits.h>

/* The copy's `hosts` and `resolv.conf` are links into this directory, which the caller fills. */
#define INSIDE_OWN_SETTINGS INSIDE_OURS "/etc"

/*
 * settings.c. `taken` has the paths at which the caller will put something else. With
 * `has_real_names`, the caller puts `hosts` and `resolv.conf` in /etc itself: as files if anything
 * in /etc is taken, and otherwise as mounts.
 */
int settings_show(struct jail *jail, struct words *taken, bool has_real_names, struct error *err);

/* settings_copy.c: brings `copy` up to date, with a directory for each path in `mounted`. */
int settings_copy_refresh(const char *copy, const struct words *mounted, bool has_real_names,
                          struct error *err);
/* Whether `path` is a link. The copy may be mounted elsewhere, so the target is made absolute. */
bool link_target(const char *path, char target[PATH_MAX]);
/* These three follow no link in the copy. They give -1 or NULL, with errno. */
int put_link(int dir, const char *name, const char *target);
DIR *put_directory(int dir, const char *name);
/* Makes and opens the directory of the copy that is to hold the host's `path`. */
DIR *put_parents(int copy, const char *path);

/*
 * shipped.c: the files that are still as their packages shipped them. Anyone can download those, so
 * they hold no secret of this machine. No path in `reserved` is touched.
 */
#define PACKAGE_DATABASE "/var/lib/dpkg/status"
int shipped_settings_copy(int copy, const struct words *reserved);
/* Whether every user may read `path`, and each directory on the way to it. */
bool is_open_to_all(const char *path);

/* generated.c: adds the paths of the generated settings that are copied, and not mounted. */
void generated_settings_find(struct words *paths);
/* Adds bytes that differ whenever something at or below `path` has changed. */
void generated_setting_describe(const char *path, struct buf *out);
/* Copies as much of it as every user may read. */
int generated_setting_copy(int copy, const char *path);
/* Adds the paths that match a pattern of glob(3), which may have braces. */
void add_matches(struct words *paths, const char *pattern);
