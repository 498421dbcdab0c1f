/*
 * Walking a tree through open directories. Each step opens one name and follows no link, so no path
 * is too long, and nothing in the tree can lead the walk out of it.
 */
#pragma once

#include "common/error.h"
#include "common/file.h"
#include "common/transfer/spare.h"

#ifndef ALLPERMS /* musl lacks them */
#define ACCESSPERMS 0777
#define ALLPERMS 07777
#endif

enum {
    FOLDER_DEPTH_MAX = 4096 /* each level holds a descriptor and some stack */
};

/*
 * What the walk must be able to do in a folder. If the folder's mode forbids that, the missing bits
 * are added to the mode for as long as it is open.
 */
enum access {
    ACCESS_AS_IS = 0,
    ACCESS_READ = R_OK | X_OK,
    ACCESS_WRITE = R_OK | W_OK | X_OK,
};

struct folder {
    const struct folder *parent;
    const char *name;
    int fd;                    /* -1 for a folder that is not there, which scans as empty */
    unsigned depth;            /* 1 at the top of a tree */
    struct stat st;            /* as it was found */
    bool is_new;               /* this walk made it, so it need not be searched */
    bool has_added_rights;     /* bits have been added to its mode, and must be taken off again */
    const struct stat *helper; /* the guest helper's directory, or NULL */
};

/*
 * The parent of the top of a tree. A name in it is a whole path, and if that ends in a slash, a
 * link at its end is followed.
 */
#define FOLDER_ORIGIN(helper_dir)                                                                  \
    ((struct folder){ .name = "", .fd = AT_FDCWD, .helper = (helper_dir) })

/* Gives a folder that is not open yet. In a deep tree it also raises the process's limits. */
struct folder folder_at(const struct folder *parent, const char *name);
/* Gives the folder its own mode back, if bits were added. Closing it does so too. */
void folder_restore_mode(struct folder *folder);
void folder_close(struct folder *folder);
#define cleanup_folder __attribute__((cleanup(folder_close)))

int folder_open(struct folder *folder, enum access access, struct error *err);
/* Opens it for writing; if it is missing, or something else has its name, makes it first. */
int folder_make(struct folder *folder, struct error *err);
/* Gives it its mode and time, once nothing more will change in it. */
int folder_finish(struct folder *folder, mode_t mode, struct timespec mtime, struct error *err);

/* Opens a regular file to read, and gives its own mode in `st`. ENOENT if it is not one. */
int folder_open_file(const struct folder *folder, const char *name, enum access access,
                     struct stat *st);
/* Whether `name` is one of the helper's own files. Scans leave those out. */
bool folder_hides(const struct folder *folder, const char *name);

/* Adds the path of `name` from the top of the tree. */
void folder_path(const struct folder *folder, const char *name, struct buf *out);
/* Makes the error "cannot VERB PATH", with errno and its description. */
void folder_format_error(const struct folder *folder, const char *name, const char *verb,
                         struct error *err);
#define folder_error(...) (folder_format_error(__VA_ARGS__), error_returned())

/* A folder's entries in the order of their bytes, less those that vanish meanwhile. */
struct scan {
    const char *name; /* NULL at the end */
    struct stat st;

    const struct folder *folder;
    struct buf text, order; /* the names, and pointers to them */
    size_t count, next;
};

/* Each moves to the next entry and fills in `name` and `st`, or else to the end. */
int scan_first(struct scan *scan, const struct folder *folder, struct error *err);
int scan_next(struct scan *scan, struct error *err);
/* The same in two steps, for a caller that must not even examine some names. */
int scan_names(struct scan *scan, const struct folder *folder, struct error *err);
const char *scan_next_name(struct scan *scan);
/* Fills scan->st. Gives 1, or 0 if the entry has vanished, or -1. */
int scan_examine(struct scan *scan, struct error *err);
void scan_free(struct scan *scan);
#define cleanup_scan __attribute__((cleanup(scan_free)))

static inline bool same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static inline bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}
