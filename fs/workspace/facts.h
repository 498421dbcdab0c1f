/* Putting what the guest says into the cache, and invalidating it when it may have changed. */
#pragma once

#include "fs/workspace/inode.h"

bool attr_is_fresh(const struct inode *inode);
bool entry_is_fresh(const struct dentry *entry);
bool listing_is_fresh(const struct inode *dir);

/* With `is_own` the kernel is not told of a difference, since it asked for the change itself. */
void learn_attr(struct inode *inode, const struct attr *attr, bool is_own);
/* The same, for the attr that comes next in a call's result. */
void take_attr(struct inode *inode, struct reader *result, bool is_own);
/* Gives the name's inode, or NULL if attr says that there is no such file. */
struct inode *learn_name(struct inode *dir, const char *name, const struct attr *attr);
/* Ends a listing: removes the names that have not been confirmed since `began_at`. */
void learn_listing(struct inode *dir, uint64_t began_at);

/* After any of these, both the daemon and the kernel ask again. */
void invalidate_attr(struct inode *inode);
void invalidate_data(struct inode *inode); /* and its attr */
void invalidate_name(struct inode *dir, const char *name);
void invalidate_inode(struct inode *inode); /* all of it, and the files that its watch covers */
void invalidate_tree(struct tree *tree);
