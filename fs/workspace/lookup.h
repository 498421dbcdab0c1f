/* Looking names up, and listing them. */
#pragma once

#include "fs/workspace/calls.h"

/* Asks the guest about a name, and for the whole directory when that looks worth it. */
struct call *ask_name(const struct call_kind *kind, fuse_req_t req, struct inode *dir,
                      const char *name);
/* Takes the attr of the directory and that of call->name from a result. Gives the name's inode. */
struct inode *take_name(struct call *call, struct reader *result);
/* Fetches a listing that nobody has asked for yet. */
void list_ahead(struct inode *dir);

void do_lookup(fuse_req_t req, struct inode *dir, const char *name);
void do_opendir(fuse_req_t req, struct inode *dir, struct fuse_file_info *info);
void do_readdir(fuse_req_t req, struct inode *dir, size_t size, uint64_t offset, bool is_plus);
void do_releasedir(struct inode *dir);
