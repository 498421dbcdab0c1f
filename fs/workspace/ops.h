/*
 * The FUSE operations on a sandbox's files. Each checks and unpacks its arguments, and passes the
 * request to a function named do_OPERATION, which answers it at once or later.
 */
#pragma once

#include "fs/node.h"

extern const struct fuse_lowlevel_ops inode_ops;
