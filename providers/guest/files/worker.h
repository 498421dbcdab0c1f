/* What the parts of the file worker share. Functions give -1 with errno set when they fail. */
#pragma once

#include "common/file.h"
#include "common/files/protocol.h"
#include "providers/guest/guest.h"

#include <limits.h>

struct open_file {
    uint64_t number;
    int fd;
    uint64_t id; /* of the file */
    bool is_appending;
    uint64_t unsynced; /* bytes */
    UT_hash_handle hh;
};

/* What a request is about. Every field suits the *at calls, with no link followed. */
struct target {
    int dir;          /* its own to close, unless negative */
    const char *name; /* "" if `dir` is the target itself */
    struct open_file *handle;
    bool is_watched; /* it is in the workspace, where changes are reported */
};

struct request {
    struct target target;
    struct reader args;
    struct buf result;
};

typedef int request_fn(struct request *request);

/* worker.c */
struct buf *answer_begin(enum file_answer type);
void answer_end(void);
/* Shows, now and then, that a long request is getting on. */
void answer_busy(void);
/* EPROTO if the arguments were short. */
int check_args(const struct request *request);

/* target.c */
enum target_kind {
    TARGET_NONE,
    TARGET_ANY,
    TARGET_FOLDER,
    TARGET_HANDLE,
};

int find_workspace(void);
int get_target(struct reader *in, enum target_kind kind, struct target *target);
int target_of_workspace(struct target *target);
void target_close(struct target *target);
/* The directory at `path` below `dir`, as O_PATH. */
int open_below(int dir, struct span path);
/* A descriptor of its own for a regular file. */
int target_open(const struct target *target, int flags);
int reopen(int fd, int flags);
/* Keeps a regular file readable for a moment, even if it is replaced, and describes that one. */
bool pin_file(int dir, const char *name, struct attr *attr);
/* Gives whether any pin is left. */
bool expire_pins(void);

/* describe.c. attr->link is good until the next call. */
int describe(int dir, const char *name, struct attr *attr);
/* Watches it first. `type` is a dirent's. */
int describe_watched(int dir, const char *name, unsigned type, struct attr *attr);
int describe_child(const struct target *folder, const char *name, struct attr *attr);
int describe_target(const struct target *target, struct attr *attr);
/* Ends a change to the target: reports the events that it caused, and gives the new attr. */
int finish_change(struct request *request);

/* watcher.c */
extern int watcher_fd;
void watcher_start(void);
uint32_t watch_add(int dir, const char *name, bool is_folder);
void collect_events(void);
bool has_events(void);
void report_events(bool are_own);
/* The same after the worker has closed a file, which it had not mapped. */
void report_own_close(void);
request_fn serve_unwatch;

/* listing.c */
request_fn serve_list, serve_lookup, serve_fetch;
/* Adds the whole of a small file, or nothing. */
bool add_content(int fd, const struct attr *attr, struct buf *out);

/* names.c */
request_fn serve_create, serve_make, serve_link, serve_remove, serve_rename;

/* metadata.c */
request_fn serve_stat, serve_statfs, serve_setattr;
request_fn serve_getxattr, serve_listxattr, serve_setxattr, serve_removexattr;

/* handles.c */
struct open_file *handle_find(uint64_t number);
/* Takes the descriptor. */
void handle_add(uint64_t number, int fd, uint64_t id);
int open_flags(uint32_t how);
request_fn serve_open, serve_close, serve_read, serve_write, serve_sync, serve_allocate;
request_fn serve_seek, serve_copy;

/* locks.c */
request_fn serve_flock, serve_lock, serve_test_lock;
void drop_locks(const struct open_file *handle);
