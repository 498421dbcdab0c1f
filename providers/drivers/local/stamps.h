/*
 * A stamp is a hash of an entry's path, inode and change time, so an entry that has the stamp it
 * once had has not changed since. A base is kept with the stamps of the tree that it was made from.
 */
#pragma once

#include "common/file.h"

struct stamps {
    struct buf entries; /* of the whole tree, each as its stamp and its path */
    struct buf sorted;  /* the stamps of those that the base has */
    struct buf changed; /* the sorted hashes of the paths that lead to a change */
};

/* The top of the tree has the hash 0. */
uint64_t path_hash_below(uint64_t parent, struct span name);
uint64_t entry_stamp(uint64_t path_hash, const struct stat *st);

/* Not in memory, where a write through a mapping may leave the change time as it is. */
bool stamps_are_reliable(int tree);

/* `stamp` is 0 for an entry that must always count as changed. */
void stamps_add(struct stamps *stamps, const char *path, uint64_t stamp);
/* After the last has been added. */
void stamps_sort(struct stamps *stamps);
bool stamps_have(const struct stamps *stamps, uint64_t stamp);

/* For stamps that were loaded: looks at each known entry, on several processors. It needs root. */
int stamps_find_changes(struct stamps *stamps, int tree);
bool stamps_lead_to_change(const struct stamps *stamps, uint64_t path_hash);

/* These keep them in the base's directory. */
int stamps_save(const struct stamps *stamps, int dir);
int stamps_load(struct stamps *stamps, int dir);
void stamps_free(struct stamps *stamps);
#define cleanup_stamps __attribute__((cleanup(stamps_free)))
