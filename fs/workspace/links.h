/* Symbolic links, whose targets are rewritten so that they stay inside their sandbox. */
#pragma once

#include "fs/workspace/inode.h"

/* symlink.c */

/* Adds the target as the mount shows it. False if the link has no place in its view. */
bool link_shown(const struct inode *link, struct buf *out);
/* Adds the target that the sandbox is to have, for a new link in `dir`. */
void link_meant(const struct inode *dir, const char *shown, struct buf *out);
void do_readlink(fuse_req_t req, const struct inode *link);
/* Whether rewritten targets use the name, so that no file of the sandbox's may be shown under it.
 */
bool is_reserved_name(const struct inode *dir, const char *name);
void lookup_reserved_name(fuse_req_t req, const struct inode *dir, const char *name);

/* link_copies.c */

/* Before a GETATTR of a link is answered with `st`, which it may change. */
void link_note_stat(fuse_req_t req, const struct inode *link, struct stat *st);
/* Answers with EPERM if the caller would store the rewritten target outside the mount. */
bool refuse_link_export(fuse_req_t req, const struct inode *link);
/*
 * "../rootfs/x" is a rewritten target at the top of a workspace and an ordinary one further down,
 * so a copy to another depth needs to know which it was when it was read.
 */
void remember_target(const char *shown, bool was_rewritten);
bool was_target_rewritten(const char *shown, bool otherwise);
