/*
 * usage: churn SEED COUNT DIR
 *
 * Makes COUNT random changes of every kind under DIR. Names are few, so that they collide, and a
 * change that makes no sense where it lands simply fails. No symlink that it makes leads anywhere.
 */
#include "common/file.h"
#include "tests/support/dice.h"

#include <err.h>
#include <stdio.h>
#include <sys/xattr.h>

static struct dice dice;

static size_t below(size_t limit)
{
    return roll(&dice, limit);
}

#define ANY(table) ((table)[below(ARRAY_LEN(table))])

static char *any_path(void)
{
    static const char *const names[] = { "a", "a.b", "b c", "-", "new\nline", "\xff\"" };
    char *path = xstrdup(ANY(names));
    for (size_t depth = below(3); depth > 0; depth--) {
        cleanup_free char *parent = path;
        path = xasprintf("%s/%s", parent, ANY(names));
    }
    return path;
}

static int scribble(const char *path, int flags, size_t offset)
{
    static const size_t sizes[] = { 0, 1, 100, 5000, 300000 };
    size_t len = ANY(sizes);
    cleanup_free char *bytes = memset(xcalloc(len, 1), (int)below(256), len);
    cleanup_close int fd = open(path, O_WRONLY | O_NONBLOCK | O_NOFOLLOW | flags, 0644);
    return fd < 0 ? -1 : pwrite_all(fd, (struct span){ bytes, len }, offset);
}

static int write_anew(const char *path)
{
    return scribble(path, O_CREAT | O_TRUNC, 0);
}

static int write_past_hole(const char *path)
{
    return scribble(path, O_CREAT, MIB + below(9000));
}

static int write_unseen(const char *path)
{
    struct stat st;
    cleanup_close int fd = open(path, O_WRONLY | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0 || fstat(fd, &st) < 0 || st.st_size == 0 ||
        pwrite(fd, &(char){ (char)below(128) }, 1, (off_t)below((size_t)st.st_size)) < 0)
        return -1;
    return futimens(fd, (struct timespec[]){ st.st_atim, st.st_mtim });
}

static int resize(const char *path)
{
    return truncate(path, (off_t)below(200000));
}

static int make_folder(const char *path)
{
    return make_dirs(AT_FDCWD, path, 0755);
}

static int make_fifo(const char *path)
{
    return mkfifo(path, 0640);
}

static int make_symlink(const char *path)
{
    return symlink(below(2) ? "nowhere" : "no/where", path);
}

static int make_links(const char *path)
{
    int made = -1;
    for (int tries = 0; tries < 10; tries++) {
        cleanup_free char *other = any_path();
        made = MAX(made, link(path, other));
    }
    return made;
}

static int move(const char *path)
{
    cleanup_free char *other = any_path();
    return rename(path, other);
}

static int remove_all(const char *path)
{
    return remove_tree(AT_FDCWD, path);
}

static int set_mode(const char *path)
{
    static const mode_t modes[] = { 0, 0100, 0400, 0555, 0644, 0755, 0755, 01777 };
    return chmod(path, ANY(modes));
}

static int set_time(const char *path)
{
    struct timespec time = { (time_t)below(2000000000) - 100000000, (long)below(1000000000) };
    return utimensat(AT_FDCWD, path, (struct timespec[]){ time, time }, AT_SYMLINK_NOFOLLOW);
}

static int set_attribute(const char *path)
{
    const char *name = below(2) ? "user.one" : "user.two";
    return below(3) ? lsetxattr(path, name, "v\0lue", below(6), 0) : lremovexattr(path, name);
}

int main(int argc, char **argv)
{
    static int (*const changes[])(const char *) = {
        write_anew,  write_anew,  write_anew, write_past_hole, write_unseen,  resize,
        make_folder, make_folder, make_fifo,  make_symlink,    make_links,    move,
        remove_all,  set_mode,    set_time,   set_attribute,   set_attribute,
    };
    if (argc != 4 || chdir(argv[3]) < 0)
        errx(2, "usage: churn SEED COUNT DIR");
    dice.state = strtoul(argv[1], NULL, 10);
    for (unsigned long left = strtoul(argv[2], NULL, 10); left > 0;) {
        cleanup_free char *path = any_path();
        left -= ANY(changes)(path) == 0;
    }
    return 0;
}
