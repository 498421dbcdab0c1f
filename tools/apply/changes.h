/*
 * Changes to files, each with its contents before and after. A sandbox's diffs/.NAME has this form,
 * and so has the record of what has been applied.
 */
#pragma once

#include "common/pack.h"

/* The only modes that git knows for a file. */
enum {
    MODE_ABSENT = 0,
    MODE_FILE = 0100644,
    MODE_PROGRAM = 0100755,
    MODE_LINK = 0120000,
};

struct version {
    uint32_t mode;
    struct span bytes; /* of a link, its target */
};

#define NO_VERSION ((struct version){ MODE_ABSENT, NO_BYTES })

struct file_change {
    const char *path;
    struct version before, after;
};

/* All zeros is an empty list. It owns only the bytes that it was given to keep. */
struct change_list {
    struct file_change *change;
    size_t count, capacity;
    struct buf kept; /* pointers to free */
};

#define for_each_change(each, list)                                                                \
    for (struct file_change * (each) = (list)->change;                                             \
         (each) && (each) < (list)->change + (list)->count; (each)++)

bool span_equal(struct span a, struct span b);
bool version_equal(struct version a, struct version b);
bool is_regular(struct version version);
/* Whether git would take the bytes for binary. */
bool is_binary(struct span bytes);

void changes_add(struct change_list *list, struct file_change change);
/* Takes over the buffer's memory until the list is freed, and gives its bytes with a NUL after. */
struct span changes_keep(struct change_list *list, struct buf *bytes);
void changes_sort(struct change_list *list);
/* In a sorted list; NULL if the path is not there. */
struct file_change *changes_find(const struct change_list *list, const char *path);
void changes_free(struct change_list *list);
#define cleanup_changes __attribute__((cleanup(changes_free)))

/* Gives a sorted list that points into `text`. Paths that no tree could have are refused. */
int changes_decode(struct span text, struct change_list *list, struct error *err);
void changes_encode(const struct change_list *list, struct buf *out);
/* Whether it is relative, with no empty name, "." or "..". */
bool is_tree_path(const char *path);
