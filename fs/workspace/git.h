/*
 * Applies the rules of common/git/guard.h to a sandbox's files, unless it has trust=git.
 *
 * An inode gets its role from the name under which it is first found, and keeps it. Hard links with
 * different roles are different inodes here, and a rename that would change a role retires the
 * inode.
 */
#pragma once

#include "fs/workspace/calls.h"

/* git_guard.c */

extern const struct option_def git_options[];
bool trusts_git(const struct workspace *workspace);
/* The role whose rules apply to it now. */
enum git_role guarded_role(const struct inode *inode);
/* Says in `error` why the file is kept from the host. */
void explain_withheld(const struct inode *inode, const struct error *why);
/* Answers with EACCES if a file that starts with these bytes must not be read. */
bool refuse_file_start(fuse_req_t req, const struct inode *inode, struct span start);
/* After a write, whose bytes the kernel would otherwise hand to readers unchecked. */
void recheck_file_start(struct inode *inode, struct span written, uint64_t offset);

/* From now on it gives ESTALE, on which the kernel looks its name up again. So do all below it. */
void inode_retire(struct inode *inode);
bool rename_changes_role(const struct inode *dir, const char *name, const struct inode *new_dir,
                         const char *new_name);

/* git_show and git_restore, for a file of that sandbox. */
int show_git_text(const struct inode *inode, struct span text, struct buf *out, struct error *err);
void restore_git_text(const struct tree *tree, enum git_role role, struct span text,
                      struct buf *out);

/* git_remotes.c */

/* For each write to a file that has a copy. */
void note_chosen_remote(fuse_req_t req, const struct inode *config, struct span written);
void load_chosen_remotes(struct sandbox *sandbox, const json_t *record);
void save_chosen_remotes(const struct sandbox *sandbox, json_t *record);

/*
 * git_copies.c and git_writes.c. A function named git_X answers the request in place of do_X.
 */

/* What one descriptor sees of a file that is filtered. It is made when the file is opened. */
struct git_copy {
    struct buf text;
    bool is_altered; /* it differs, or has differed, from the sandbox's file */
};

void git_copy_free(struct git_copy *copy);
/* reply_open, once the file has its copy if it needs one. */
void git_reply_open(fuse_req_t req, struct file *file, struct dentry *created);
void git_rename(fuse_req_t req, struct inode *dir, const char *name, struct inode *new_dir,
                const char *new_name, unsigned flags);

/* For a file whose role is rewritten. */
void git_getattr(fuse_req_t req, struct inode *inode);
void git_truncate(fuse_req_t req, struct inode *inode, const struct stat *st, int to_set,
                  struct file *file);

/* For a file that has a copy. */
void git_read(fuse_req_t req, struct file *file, size_t size, uint64_t offset);
void git_seek(fuse_req_t req, struct file *file, off_t offset, int whence);
void git_write(fuse_req_t req, struct file *file, struct span data, uint64_t offset, bool appends);

/* Opens, reads and closes a small file. `kind` is a FILE_OPEN, whose `done` calls end_peek. */
struct call *begin_peek(const struct call_kind *kind, fuse_req_t req, struct inode *inode);
/* Gives the file's bytes, or none if it is not small. */
struct span end_peek(struct call *call, struct reader *result);
bool is_same_text(struct span a, struct span b);
