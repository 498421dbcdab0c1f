/*
 * usage: borrow-mount PID INSIDE HERE
 * Mounts at HERE what that process has mounted at INSIDE, in its own mount namespace.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: borrow-mount PID INSIDE HERE");
    int ours = open("/proc/self/ns/mnt", O_RDONLY), here = open(argv[3], O_PATH);
    int process = (int)syscall(SYS_pidfd_open, strtol(argv[1], NULL, 10), 0);
    if (ours < 0 || here < 0 || process < 0 || setns(process, CLONE_NEWNS) < 0)
        err(1, "cannot begin");
    int tree = (int)syscall(SYS_open_tree, AT_FDCWD, argv[2], OPEN_TREE_CLONE);
    if (tree < 0 || setns(ours, CLONE_NEWNS) < 0 ||
        syscall(SYS_move_mount, tree, "", here, "",
                MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        err(1, "cannot mount %s at %s", argv[2], argv[3]);
    return 0;
}
