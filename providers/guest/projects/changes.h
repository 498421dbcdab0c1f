/* The files and links that differ between a checkpoint and a later tree, as git would see them. */
#pragma once

#include "providers/guest/projects/tracked.h"

/* A file on one side of a change. */
struct file_version {
    mode_t mode; /* from git_mode, or S_IFDIR for a new directory that was not entered */
    uint64_t size;
    char object[OBJECT_NAME_SIZE]; /* in a checkpoint */
    char *target;                  /* of a link in a checkpoint */
};

struct found_change {
    char *path;
    struct file_version old, new;
};

struct comparison {
    struct wire wire;
    struct store store;
    struct folder workspace; /* not open if the later tree is a checkpoint too */
    bool is_live, names_repositories;
    size_t repositories; /* how many it has named */
    struct tracked_tree old_tree, new_tree;
    struct buf changes; /* an array of struct found_change, in the order in which they were sent */
    struct buf path;    /* of the directory in hand, ending in a slash or empty */
    size_t allowance;   /* how many more changes may be sent before new directories are left shut */
};

static inline size_t change_count(const struct comparison *comparison)
{
    return comparison->changes.len / sizeof(struct found_change);
}

static inline struct found_change *change_at(const struct comparison *comparison, size_t number)
{
    return (struct found_change *)(void *)comparison->changes.data + number;
}

/* As much of a record as it takes to open the object. */
struct record record_of_version(const struct file_version *version, const char *path);

/* Each sends changes and ignore rules. `new_root` is NULL for the workspace. */
int send_changes(struct comparison *comparison, const struct record *old_root,
                 const struct record *new_root, struct error *err);
int send_new_directory(struct comparison *comparison, struct found_change directory,
                       struct error *err);
