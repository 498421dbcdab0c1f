/* The tree outside sandboxes' own files. layout.c has it as tables; the rest walks them. */
#pragma once

#include "fs/node.h"
#include "providers/runs/run.h"

/* What a node is about. A node holds a reference to each. */
struct place {
    struct provider *provider;
    struct sandbox *sandbox;
    struct run *run;
    const struct driver_verb *own_verb;
    char *name; /* a shell, a checkpoint, or a path below the state directory */
};

struct command;
struct handle;
struct listing;

/* Gives -1 to refuse the command at once. Otherwise it finishes command->op, now or later. */
typedef int verb_fn(struct command *command, struct error *err);

enum trait {
    UNLISTED = 1 << 0,
    PRIVATE = 1 << 1, /* closed to other users */
};

/* A row of the tree. A table of them ends with an empty one. */
struct entry {
    const char *name;
    mode_t mode;
    unsigned traits;
    /* Whether it is there; may narrow the place, to what a link leads to, say. */
    bool (*bind)(struct place *place);
    /* Before an open, a listing or a readlink. */
    void (*prepare)(const struct place *place, struct op *op);
    /* Whether its directory lists it now; NULL for always. */
    bool (*is_listed)(const struct place *place);

    /* A file; a link has only `render`. */
    const struct file_type *type;
    void (*render)(const struct place *place, struct buf *out);
    int which; /* for a type that serves several rows */

    /* A control file. */
    const char *usage;
    verb_fn *verb;

    /* A directory. */
    const struct entry *children;
    const struct changing_children *changing;
    bool is_view; /* of the sandbox's files; `which` says which */
};

/* Children that come and go. */
struct changing_children {
    /* The row for `name`, with the place narrowed to it; or NULL. From memory. */
    const struct entry *(*find)(struct place *place, const char *name);
    void (*list)(const struct place *place, struct listing *listing);
    int (*make)(const struct place *place, const char *name, struct error *err);
    void (*remove)(const struct place *child, struct op *op);
    bool is_fixed; /* for as long as the mount lasts */
    /* For children that the helper keeps: before a lookup, brings memory up to date about one. */
    void (*confirm)(const struct place *place, const char *name, struct op *op);
};

struct tree_node {
    struct node node;
    struct tree_key {
        const struct entry *entry;
        const void *sandbox, *run;
        uint64_t ino, serial;
    } key;
    struct place place;
    uint64_t references; /* the kernel's lookups, and the sweep's */
    struct passing_name *passing;
    bool is_sandbox;              /* it is PROVIDER/NAME */
    const struct entry *siblings; /* if it is in such a directory, that directory's rows */
    UT_hash_handle hh;
};

struct handle {
    const struct tree_node *node;
    int flags;
    bool has_read;
    struct buf text; /* what reads are served from */
    void *state;     /* its type's */
    struct handle *prev, *next;
};

struct io {
    fuse_req_t req;
    struct handle *handle;
    size_t size;
    uint64_t offset;
    uint64_t owner; /* of the descriptor table that it came through */
    bool is_nonblocking;
};

struct file_type {
    bool is_never_shared; /* each lookup gets a node, so a parked write locks out no other */
    uint64_t (*size)(const struct tree_node *node);
    int (*open)(struct handle *handle, struct span prepared, struct error *err);
    int (*truncate)(const struct tree_node *node, uint64_t size, struct error *err);
    /* Each of these answers io->req, at once or later. */
    void (*read)(const struct io *io);
    void (*write)(const struct io *io, struct span bytes);
    void (*flush)(const struct io *io);
    void (*poll)(const struct io *io, struct fuse_pollhandle *waker);
    void (*release)(struct handle *handle);
};

/* daemon.c */
void daemon_connected(void);
/* Bytes that are allocated and not yet freed. */
size_t daemon_heap(void);

/* node.c */
extern const struct fuse_lowlevel_ops routed_ops;

/* tree.c */
struct node *tree_root(void);
struct tree_node *tree_node_of(fuse_ino_t id);
void tree_node_drop(struct tree_node *node, uint64_t references);
bool tree_has_child(const struct tree_node *parent, const char *name);
void place_copy(struct place *to, const struct place *from);
void place_free(struct place *place);
/* Puts the sentence in the `error` file of that level and those above. */
void place_set_error(const struct place *place, const struct error *err);
void reply_failure(fuse_req_t req, const struct place *place, const struct error *err);
bool is_allowed(fuse_req_t req, const struct entry *entry);

/* times.c */
struct timespec node_time(const struct tree_node *node);

/* sweep.c */

/* The kernel has learnt a name that may not last. */
void sweep_note(struct tree_node *node, struct tree_node *parent, const char *text);
void sweep_forget(struct tree_node *node);
/* While requests are still served. */
void sweep_wind_down(void);

/* listing.c */
void listing_add(struct listing *listing, const char *name, mode_t mode);
uint64_t child_ino(uint64_t parent, const char *name);
void tree_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi);
void tree_readdir(fuse_req_t req, fuse_ino_t id, size_t size, off_t at, struct fuse_file_info *fi);
void tree_readdirplus(fuse_req_t req, fuse_ino_t id, size_t size, off_t at,
                      struct fuse_file_info *fi);
void tree_releasedir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi);

/* handle.c */
void tree_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi);
void tree_read(fuse_req_t req, fuse_ino_t id, size_t size, off_t at, struct fuse_file_info *fi);
void tree_write(fuse_req_t req, fuse_ino_t id, const char *bytes, size_t size, off_t at,
                struct fuse_file_info *fi);
void tree_flush(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi);
void tree_poll(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi,
               struct fuse_pollhandle *waker);
void tree_release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi);
void reply_slice(const struct io *io, struct span text, uint64_t offset);
void reply_always_ready(fuse_req_t req, struct fuse_pollhandle *waker);
/* A rendered file, and one that `prepare` fetches. */
extern const struct file_type value_file, fetched_file;

/* parked.c */

/* A request that waits. It is answered once: by `resume`, or by an interrupt. */
struct parked {
    struct op op;
    struct io io;
    const struct tree_node *node;
    int flags;  /* of an open */
    char *name; /* of a lookup */
    void (*resume)(struct parked *parked, const struct error *err);
    /* If set, answers an interrupt in place of EINTR. */
    void (*interrupted)(struct parked *parked);
    /* Its wait is bounded, so it sits out signals that only bring news, such as SIGCHLD. */
    bool is_brief;
    struct op **list;
    struct timer second_look;
};

/* Give its op to whatever it waits for. */
struct parked *park(const struct io *io, void (*resume)(struct parked *, const struct error *));
struct parked *park_on(struct op **list, const struct io *io,
                       void (*resume)(struct parked *, const struct error *));
/* Runs the node's `prepare`, if it has one, and then `resume`. */
void park_to_prepare(fuse_req_t req, const struct tree_node *node, int flags,
                     void (*resume)(struct parked *, const struct error *));

/* layout.c */
extern const struct entry root_entry;

/* values.c: the renderers of the rows. */
typedef void render_fn(const struct place *place, struct buf *out);
render_fn render_providers, render_stats, render_error, render_status, render_info, render_forwards,
    render_reaches, render_run_status, render_run_exit, render_run_info, render_shell_cwd,
    render_shell_env, render_shell_status;

/* verbs/ */
extern const struct entry root_verbs[], sandbox_verbs[], run_verbs[], shell_verbs[];
extern const struct changing_children own_verbs;
render_fn render_capabilities;

/* runfiles.c */
extern const struct file_type draft_file, wait_file, follow_file, stdin_file;

/* journals.c */
extern const struct changing_children journal_files;
bool bind_journal_link(struct place *place);
bool bind_journal_dir(struct place *place);
render_fn render_journal_link;
void reply_from_state(const struct io *io, const char *path);

/* applied.c */
extern const struct changing_children applied_files;

/* transfer.c */
extern const struct file_type transfer_file;
