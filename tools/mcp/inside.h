/* Paths as a sandbox's own processes understand them. */
#pragma once

/*
 * Opens `path` as if `root`, the sandbox's rootfs/, were /. O_CREAT also makes the missing
 * directories. Gives a descriptor, or -1 and errno.
 */
int open_inside(int root, const char *path, int flags);
