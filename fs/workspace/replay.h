/*
 * Invalidations raise no inotify event, but a system call through the mount does. So a process of
 * the daemon's, the replayer, acts out each change that the sandbox makes, and its requests are
 * answered here and go no further.
 */
#pragma once

#include "fs/workspace/inode.h"

/* In the order in which they are taken. */
enum replay_step {
    STEP_REMOVE,
    STEP_MOVE,
    STEP_MAKE,
    STEP_MODIFY,
    STEP_CLOSE,
    STEP_TOUCH,
    /* This one puts the real inode back under the name, in place of a placeholder. */
    STEP_LOOK,
    STEPS,
};

struct change {
    struct inode *dir;
    struct inode *old; /* what the name was, if that is known */
    unsigned events;
    char *old_name;
    /* It was renamed, and the change for its new name will replay that. */
    bool has_moved_on;
    unsigned steps; /* a bit for each that is left */
    struct change *prev, *next;
    UT_hash_handle hh;
    char name[];
};

/* A step waits for any call in its directory, so each replayer acts for one sandbox at a time. */
struct replayer {
    pid_t pid;
    int socket;
    struct watch watch;
    struct change *current;
    enum replay_step step;
    mode_t mode;
    /* Whether the kernel has looked up the name, and the old name, during this step. Only then is
     * its entry the one that was given here. */
    bool has_looked, has_source;
};

/* statfs gives this to the replayer, and to nobody else, as the count of files. The replayer knows
 * the mount by it. */
#define REPLAY_MAGIC UINT64_C(0x79616c7065726273)

/*
 * replayer.c: forks one. Each packet on the socket is u8 step, u32 mode, string directory, string
 * name, string old name, and is answered with one byte. It ends when the socket does.
 */
pid_t replayer_start(int *socket, struct error *err);

/* replay.c */
int replay_prepare(struct error *err);
void replay_finish(void);
/* Call it before the name is invalidated. `old_name` is "" unless it was renamed in its directory.
 */
void replay_note(struct inode *dir, const char *name, unsigned events, const char *old_name);
void replay_drop(struct workspace *workspace);
/* NULL if the request is anyone else's. */
struct replayer *replayer_of(fuse_req_t req);

/* replay_replies.c */
bool is_replay(fuse_req_t req);
void replay_lookup(fuse_req_t req, struct inode *dir, const char *name);
void replay_attr(fuse_req_t req, struct inode *inode);
void replay_make(fuse_req_t req, struct inode *dir, const char *name);
/* For an unlink, an rmdir or a rename. */
void replay_remove(fuse_req_t req);
