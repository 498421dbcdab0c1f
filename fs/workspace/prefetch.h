/* Fetching ahead of a program that walks the tree. */
#pragma once

#include "fs/workspace/inode.h"

/* A program has used this directory or file. `is_miss` says that it was not in the cache. */
void prefetch_folders(struct inode *dir, bool is_miss);
void prefetch_files(struct inode *inode, bool is_miss);
