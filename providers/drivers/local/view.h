/* What a sandbox sees, and what it may do. */
#pragma once

#include "providers/drivers/local/jail.h"

#define INSIDE_ID "1000"
#define INSIDE_WORKSPACE "/workspace"
#define INSIDE_HOME "/home/sandbox"
#define INSIDE_OURS "/.sbxfs"
#define INSIDE_HELPER INSIDE_OURS "/sbxfs-guest"
#define INSIDE_GUEST INSIDE_OURS "/guest"
#define INSIDE_CGROUP INSIDE_OURS "/cgroup"
#define INSIDE_GROUPS "/sys/fs/cgroup"

/* view.c: everything but the command. Seals the jail. */
int view_build(struct jail *jail, const struct box *box, struct error *err);
/* Where the workspace directory is mounted. */
const char *view_workspace(const struct options *options);

/* volume.c */
struct volume {
    char *source, *inside;
    bool is_read_only;
};

#define cleanup_volume __attribute__((cleanup(volume_free)))
int volume_parse(const char *text, struct volume *volume, struct error *err);
void volume_free(struct volume *volume);
/* Refuses a snapshot or fork of a sandbox with these options, if it would not be a true copy of
 * the workspace. `workspace` is that directory's real path inside, or NULL if that is not known. */
int check_copy(const struct options *options, const char *workspace, bool is_fork,
               struct error *err);
/* A copy without final slashes. */
char *trim_slashes(const char *path);
/* Refuses a path in the sandbox at which nothing can be mounted. */
int check_mount_point(const char *inside, struct error *err);
/* Whether it is in, or holds, the state directory, the secrets or a mount of sbxfs. */
bool is_ours(const char *real);
bool holds_ours(const char *real);
/* The real path of something to show; NULL if that would give the sandbox power over sbxfs. */
char *resolve_source(const char *path, bool may_hold_ours, struct error *err);
/* The same for a path that was real once. A sandbox may since have put a link in its place. */
char *resolve_again(const char *real, bool may_hold_ours, struct error *err);
/* Under root, unmounts sbxfs's mounts below `source` in the jail's own namespace, since FUSE would
 * refuse the jail's user and bubblewrap would fail on them. */
void unmount_ours(const char *source);
/* Covers the host's `path` if it is below `source`, which is shown at `inside`. */
void hide(struct jail *jail, const char *path, const char *source, const char *inside);
/* The same for the state directory and the mounts of sbxfs. */
void hide_ours(struct jail *jail, const char *source, const char *inside);

/* filter.c */
enum filter_part {
    FILTER_STANDARD = 1 << 0,
    FILTER_MAXIMUM = 1 << 1,
    FILTER_SET_ID = 1 << 2, /* no file of the host can be given a privilege */
    FILTERS = 1 << 3,
};

/* The parts depend on the effective uid, so call this before jail_seal. */
unsigned filter_parts(const struct options *options);
/* The program for seccomp(2), which is cached. Once the daemon has asked, each worker inherits it.
 */
int filter_program(unsigned parts, struct span *program, struct error *err);
