/* Whole-file operations. Each gives 0, or -1 with errno set. `dir` may be AT_FDCWD. */
#pragma once

#include "common/buf.h"

#include <fcntl.h>
#include <sys/stat.h>

int write_all(int fd, struct span bytes);
int pwrite_all(int fd, struct span bytes, uint64_t offset);
/* These add to `out`; EFBIG past `limit`. */
int read_all(int fd, size_t limit, struct buf *out);
int read_file(int dir, const char *path, size_t limit, struct buf *out);
/* Readers see the old contents or the new, never a mixture. */
int replace_file(int dir, const char *path, struct span bytes, mode_t mode);
/* The same, but it leaves to the caller when the bytes reach the disk: a rename over a file makes
 * ext4 write it out at once, which takes a hundred times as long. */
int swap_file(int dir, const char *path, struct span bytes, mode_t mode);
/* Makes the missing parents too. */
int make_dirs(int dir, const char *path, mode_t mode);
/* Follows no link, at any depth and whatever the modes. A missing path is success. */
int remove_tree(int dir, const char *path);

DIR *open_dir(int dir, const char *path);
/* readdir without "." and "..". */
struct dirent *next_entry(DIR *dir);

int set_nonblocking(int fd);
/* Closes every descriptor above standard error but those in `keep`. */
void close_others(const int *keep, size_t count);
