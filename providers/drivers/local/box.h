/*
 * A box is a local sandbox's directory on the host, STATE/local/PROVIDER/NAME, which says all there
 * is to know of it. Nothing is kept in the daemon's memory, so a crash at any point loses nothing.
 * Unless it says otherwise, a function here may block, and belongs in a worker.
 */
#pragma once

#include "common/file.h"
#include "common/options.h"
#include "providers/kit/containers/containers.h"

/* The sandbox can write these, so nothing in them is trusted. They belong to its user. */
#define BOX_FILES "files"
#define BOX_WORKSPACE BOX_FILES "/workspace"
#define BOX_HOME BOX_FILES "/home"
#define BOX_TMP BOX_FILES "/tmp"
#define BOX_GUEST BOX_FILES "/guest"
#define BOX_UPPER BOX_FILES "/upper" /* what it has changed in its image */
#define BOX_WORK BOX_FILES "/work"
#define BOX_CHANGES BOX_FILES "/changes" /* these two: see overlay.h */
#define BOX_CHANGES_WORK BOX_FILES "/changes-work"
#define IN_FILES(path) (&(path)[sizeof BOX_FILES])

/* The sandbox cannot see these. */
#define BOX_SOCKET "socket"
#define BOX_LOG "log"               /* standard error of everything that is started for it */
#define BOX_SUPERVISOR "supervisor" /* a process; absent while a start is under way */
#define BOX_SLIRP "slirp"           /* a process */
#define BOX_CGROUPS "cgroups"       /* a list of directories, each noted before it is made */
#define BOX_LIMITS "limits"         /* the amounts in force since its last start, as JSON */
#define BOX_SUSPENDED "suspended"   /* the processes that SIGSTOP held before a pause began */
#define BOX_SOURCES "sources"       /* a list of the real paths of its volumes, as first found */
#define BOX_TOOLS "tools"           /* what tools= found: see toolchains.h */
#define BOX_BASES "bases"           /* see bases.h */
#define BOX_IMAGE "image"           /* a link to the root directory under its overlay */
#define BOX_IMAGE_NAME "image-name"
#define BOX_IMAGE_HOLD "image-hold"
#define BOX_STOPPED "stopped" /* these three are empty marks */
#define BOX_PAUSED "paused"
#define BOX_FREEZING "freezing" /* it may be frozen, and is not meant to stay so */
#define BOX_RENEWING "renewing" /* it may be down for a moment: see renew.h */

/* These lie beside a provider's boxes, under names that no sandbox can have. */
#define BASES_DIR ".bases"
#define IMAGES_DIR ".images"
#define SNAPSHOTS_DIR ".snapshots"

struct box {
    const char *name;
    const struct options *options;
    char *provider_dir; /* STATE/local/PROVIDER */
    char *path;
    int dir; /* -1 until it is opened */
};

#define cleanup_box __attribute__((cleanup(box_free)))

/* box.c. Those in this first group do not block. */
char *provider_directory(const char *provider);
struct box box_named(const char *provider, const char *name, const struct options *options);
void box_free(struct box *box);
/* ENODEV if it has no directory. */
int box_open(struct box *box, struct error *err);
bool box_has(const struct box *box, const char *file);
/* Whether its supervisor exists, paused or not. */
bool box_is_alive(const struct box *box);
/* The end of its log, or "". */
const char *box_log_tail(const struct box *box, struct buf *out);

/* Opens it, and waits for its turn: a worker may have outlived the daemon that started it. */
int box_lock(struct box *box, struct error *err);
/* Makes and locks its directory. */
int box_claim(struct box *box, struct error *err);
int box_mark(const struct box *box, const char *mark, struct error *err);
/* Makes its missing directories, and restores the modes of any that it has closed to itself. */
int box_make_directories(const struct box *box, struct error *err);
/* A connection on which the supervisor will greet, or -1; `flags` are those of socket(2). */
int box_connect(const struct box *box, int flags, struct error *err);
int box_launch(struct box *box, struct error *err);
/* Returns once every process is gone. The supervisor has `grace_ms` to end its runs itself. */
int box_halt(struct box *box, int grace_ms, struct error *err);
/* Halts and removes whatever there is of it; it must be locked if it has a directory. */
int box_erase(struct box *box, struct error *err);

/* freeze.c */
int box_freeze(const struct box *box, struct error *err);
int box_thaw(const struct box *box, struct error *err);
/* Moves every process of it into `group`, of the hierarchy that has `controller`. */
int box_gather(const struct box *box, const char *controller, const char *group, struct error *err);

/* image.c */
int image_attach(const struct box *box, const char *image, struct error *err);
/* Gives `to` the image that `from` has, if any. */
int image_share(const struct box *from, const struct box *to, struct error *err);
/* Removes the unpacked images that nothing holds. */
int images_remove_unused(const char *provider_dir, struct error *err);

/* network.c */
int network_begin(const struct box *box, struct error *err);
int network_up(const struct box *box, struct error *err);
int network_down(const struct box *box, struct error *err);
void network_resolver(const struct box *box, struct buf *out);

/* snapshot.c. `from` is locked, and `to` claimed. */
int box_copy(const struct box *from, const struct box *to, struct error *err);
int snapshot_take(const struct box *box, const char *name, struct error *err);
int snapshot_copy(const char *name, const struct box *to, struct error *err);
int snapshot_delete(const char *provider_dir, const char *name, struct error *err);
/* Removes those whose making was cut short. */
void snapshots_remove_unfinished(const char *provider_dir);
int snapshots_list(const char *provider_dir, struct buf *out, struct error *err);

static inline bool box_option_is(const struct box *box, const char *key, const char *text)
{
    return streq(options_text(box->options, key, ""), text);
}
