/* DEST: the directory on the host that `sbxfs apply` changes. No link in it is ever followed. */
#pragma once

#include "common/file.h"
#include "tools/apply/changes.h"

/* Holds an apply's files while it is under way, at the top of DEST. */
#define STAGING_NAME ".sbxfs-apply"

struct work_tree {
    char *path; /* resolved */
    int fd;     /* locked against other applies */
};

/* Refuses a git directory, and sbxfs's own places. */
int work_tree_open(struct work_tree *tree, const char *path, struct error *err);
void work_tree_close(struct work_tree *tree);
#define cleanup_work_tree __attribute__((cleanup(work_tree_close)))

/* Text that names this very directory, and neither a copy nor a later one at the same path. */
char *directory_identity(int fd);

/*
 * Opens the directory that holds `path`, and points *name at the path's last name. With `makes`, it
 * makes what is missing. Gives -1 and errno. `reached`, unless NULL, counts the directories found.
 */
int open_parent(int top, const char *path, bool makes, const char **name, unsigned *reached);

/* What DEST has at a path. */
struct present_file {
    struct version version; /* absent for all but a regular file or a link */
    struct stat st;         /* all zeros if nothing is there */
    unsigned parents;       /* how many of the directories above it exist */
    bool is_blocked;        /* the next of those is a file or a link */
};

/* The contents go into `owner`. */
int work_tree_read(const struct work_tree *tree, const char *path, struct present_file *file,
                   struct change_list *owner, struct error *err);

/*
 * Whether the directory `name` holds nothing but directories and, unless it is NULL, files that
 * `deleted` says are to go. `path` is its path in the tree. One that cannot be read holds more.
 */
bool holds_only(int parent, const char *name, const char *path, const struct change_list *deleted);
