/* Whole-file operations, each in a directory of its own. */
#include "common/file.h"

#include <criterion/criterion.h>

static char scratch[] = "/tmp/sbxt.XXXXXX";

static void enter(void)
{
    cr_assert(mkdtemp(scratch) && chdir(scratch) == 0);
}

static void leave(void)
{
    remove_tree(AT_FDCWD, scratch);
}

TestSuite(file, .init = enter, .fini = leave);

Test(file, reading_stops_at_the_limit)
{
    cleanup_buf struct buf text = { 0 };
    cr_assert_eq(replace_file(AT_FDCWD, "file", span_of("12345"), 0600), 0);
    cr_assert_eq(read_file(AT_FDCWD, "file", 5, &text), 0);
    cr_assert_str_eq(buf_string(&text), "12345");
    cr_assert(read_file(AT_FDCWD, "file", 4, &text) < 0 && errno == EFBIG);
    cr_assert(read_file(AT_FDCWD, "/dev/zero", MIB, &text) < 0 && errno == EFBIG);
}

Test(file, a_reader_keeps_the_contents_that_it_opened)
{
    cleanup_buf struct buf text = { 0 };
    cr_assert_eq(replace_file(AT_FDCWD, "file", span_of("old"), 0600), 0);
    cleanup_close int fd = open("file", O_RDONLY | O_CLOEXEC);
    cr_assert_eq(replace_file(AT_FDCWD, "file", span_of("new"), 0600), 0);
    cr_assert(read_all(fd, KIB, &text) == 0 && read_file(AT_FDCWD, "file", KIB, &text) == 0);
    cr_assert_str_eq(buf_string(&text), "oldnew");
}

Test(file, removal_follows_no_link)
{
    cr_assert(make_dirs(AT_FDCWD, "kept/inner", 0700) == 0 && mkdir("tree", 0700) == 0);
    cr_assert(symlink("../kept", "tree/link") == 0 && symlink("kept", "link") == 0);
    cr_assert(remove_tree(AT_FDCWD, "tree") == 0 && remove_tree(AT_FDCWD, "link") == 0);
    cr_assert(access("tree", F_OK) < 0 && access("link", F_OK) < 0);
    cr_assert_eq(access("kept/inner", F_OK), 0);
    cr_assert_eq(remove_tree(AT_FDCWD, "tree"), 0);
}

Test(file, removal_minds_neither_depth_nor_modes)
{
    for (int depth = 0; depth < 1000; depth++)
        cr_assert(mkdir("deep", 0700) == 0 && chdir("deep") == 0 &&
                  (depth == 0 || chmod("..", 0) == 0));
    cr_assert(chdir(scratch) == 0 && remove_tree(AT_FDCWD, "deep") == 0);
    cr_assert(access("deep", F_OK) < 0 && errno == ENOENT);
}
