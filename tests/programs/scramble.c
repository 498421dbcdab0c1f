/*
 * usage: scramble SEED STEPS DIR
 * Makes that many random edits to a tree. The same seed and tree always give the same result.
 */
#include "tests/support/dice.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#define PICK(table) ((table)[below(ARRAY_LEN(table))])

enum {
    CONTENTS_MAX = 1 << 16,
    PATH_SIZE = 256
};

static struct dice dice;

static size_t below(size_t limit)
{
    return roll(&dice, limit);
}

/* There are few names, so that one edit often meets what an earlier one made. */
static void pick_path(char path[PATH_SIZE])
{
    static const char *const names[] = {
        "a",         "A",         "b.c",        "two words", " padded ", "-dash",
        "new\nline", "tab\there", "\"quoted\"", "b\\s",      "\xff\xfe", "caf\xc3\xa9",
        ":(glob)*",  "cr\r",      "dev",        "null",
    };
    *path = '\0';
    for (size_t depth = 1 + below(3), len = 0; depth > 0; depth--)
        len += (size_t)snprintf(path + len, PATH_SIZE - len, "%s%s", len ? "/" : "",
                                depth > 1 ? names[below(4) * 3] : PICK(names));
}

static int remove_one(const char *path, const struct stat *st, int type, struct FTW *place)
{
    return remove(path);
}

static void remove_all(const char *path)
{
    nftw(path, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

/* Whatever stands where a parent should be is replaced, so no path leads through a link. */
static void make_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        unlink(path);
        mkdir(path, 0755);
    }
}

static size_t add_lines(char *into, size_t count)
{
    static const char *const lines[] = {
        "one",          "two",        "",
        "  indented\t", "-- a/x",     "++ b/x",
        "@@ -1 +1 @@",  "diff --git", "\x1b[2J",
        "\xef\xbb\xbf", "\xe9",       "\\ No newline at end of file",
    };
    const char *end = below(4) ? "\n" : "\r\n";
    size_t len = 0;
    while (count--)
        len += (size_t)sprintf(into + len, "%s%s", PICK(lines), count || below(4) ? end : "");
    return len;
}

static void write_file(const char *path, const char *bytes, size_t len)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0644);
    if (fd < 0 || write(fd, bytes, len) != (ssize_t)len || close(fd) < 0) {
        perror(path);
        exit(1);
    }
}

static char contents[2 * CONTENTS_MAX];

static void make_text(const char *path)
{
    remove_all(path);
    write_file(path, contents, add_lines(contents, below(40)));
}

static void make_binary(const char *path)
{
    size_t len = below(3000);
    roll_bytes(&dice, contents, len);
    remove_all(path);
    write_file(path, contents, len);
}

/* No link leads into the tree, since `git apply` trips over one that a directory replaces. */
static void make_link(const char *path)
{
    char target[2 * PATH_SIZE] = "nowhere/";
    pick_path(target + strlen(target));
    remove_all(path);
    if (symlink(below(2) ? target : "/etc", path) < 0)
        exit(1);
}

/* Gives the length of a regular file, or -1 for anything else. */
static ssize_t read_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_NOFOLLOW);
    ssize_t len = fd < 0 ? -1 : read(fd, contents, CONTENTS_MAX);
    if (fd >= 0)
        close(fd);
    return len;
}

static void insert_lines(const char *path)
{
    char lines[256];
    ssize_t len = read_file(path);
    if (len < 0)
        return;
    size_t at = below((size_t)len + 1), added = add_lines(lines, 1 + below(3));
    memmove(contents + at + added, contents + at, (size_t)len - at);
    memcpy(contents + at, lines, added);
    write_file(path, contents, (size_t)len + added);
}

static void change_byte_but_not_time(const char *path)
{
    struct stat st;
    ssize_t len = read_file(path);
    if (len <= 0 || stat(path, &st) < 0)
        return;
    contents[below((size_t)len)] ^= 1;
    write_file(path, contents, (size_t)len);
    utimensat(AT_FDCWD, path, (struct timespec[]){ st.st_atim, st.st_mtim }, 0);
}

static void change_mode(const char *path)
{
    struct stat st;
    if (lstat(path, &st) == 0 && S_ISREG(st.st_mode))
        chmod(path, (st.st_mode ^ 0111) & 0777);
}

static void move(const char *path)
{
    char to[PATH_SIZE];
    pick_path(to);
    make_parents(to);
    rename(path, to);
}

int main(int argc, char **argv)
{
    static void (*const edits[])(const char *) = {
        make_text,    make_text,    make_text,   make_binary, make_link,  insert_lines,
        insert_lines, insert_lines, change_mode, move,        remove_all, change_byte_but_not_time,
    };
    if (argc != 4 || chdir(argv[3]) < 0) {
        fputs("usage: scramble SEED STEPS DIR\n", stderr);
        return 2;
    }
    umask(022);
    dice.state = strtoull(argv[1], NULL, 10);
    for (long steps = strtol(argv[2], NULL, 10); steps > 0; steps--) {
        char path[PATH_SIZE];
        pick_path(path);
        make_parents(path);
        PICK(edits)(path);
    }
    return 0;
}
