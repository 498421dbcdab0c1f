/* Receiving a tree from a hostile sender: nothing outside the target changes, and no set-id bit. */
#include "common/file.h"
#include "common/transfer/wire.h"
#include "tests/fuzz/fuzz.h"

#include <ftw.h>
#include <sys/socket.h>

static int check_entry(const char *path, const struct stat *st, int kind, struct FTW *where)
{
    check(type_travels(st->st_mode) && !(st->st_mode & (S_ISUID | S_ISGID)));
    check(where->level != 1 || streq(path + where->base, "in") || streq(path + where->base, "out"));
    return 0;
}

static void receive(struct span input, const char *target, unsigned flags)
{
    int pair[2];
    check(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    check(write_all(pair[1], input) == 0 && shutdown(pair[1], SHUT_WR) == 0);
    cleanup_wire struct wire wire = { pair[0], .rules.flags = flags };
    struct error err;
    if (transfer_receive(&wire, target, "file", &err) < 0)
        check_error(&err);
    check(heap_growth() < 4 * MIB);
    close(pair[0]);
    close(pair[1]);
}

/* Twice, so that the second finds what the first left, such as a link to follow. */
void fuzz(struct span input)
{
    /* Should the receiver ever follow a link, it must not lead out of the scratch directory. */
    if (memmem(input.data, input.len, "\0/", 2) || memmem(input.data, input.len, "/..", 3))
        return;
    const char *top = empty_dir();
    cleanup_free char *target = xasprintf("%s/in", top), *outside = xasprintf("%s/out", top);
    struct stat before, after;
    check(swap_file(AT_FDCWD, outside, span_of("keep"), 0600) == 0 && stat(outside, &before) == 0);
    receive(input, target, 0);
    receive(input, target, TRANSFER_FORCE | TRANSFER_DELETE);
    check(nftw(top, check_entry, 8, FTW_PHYS) == 0);
    check(lstat(outside, &after) == 0 && after.st_ino == before.st_ino && after.st_nlink == 1);
    check(after.st_mode == before.st_mode && after.st_size == before.st_size);
    check(after.st_mtim.tv_sec == before.st_mtim.tv_sec &&
          after.st_mtim.tv_nsec == before.st_mtim.tv_nsec);
}

static void add(struct buf *out, enum transfer_message type, struct span body)
{
    size_t mark = message_begin(out, type);
    buf_add_span(out, body);
    message_end(out, mark);
}

/* For a symlink `other` is its target, and for a regular file its earlier name. */
static void add_item(struct buf *out, const char *name, mode_t mode, const char *other)
{
    bool is_link = S_ISREG(mode) && other;
    size_t mark = message_begin(out, is_link ? TRANSFER_LINK : TRANSFER_ITEM);
    put_item(out,
             &(struct item){ name, mode, S_ISREG(mode) ? 3 : 0, { 1 }, is_link ? NULL : other });
    if (is_link)
        put_string(out, other);
    message_end(out, mark);
}

static void add_file(struct buf *out, const char *name)
{
    add_item(out, name, S_IFREG | 04755, NULL);
    add(out, TRANSFER_DATA, (struct span){ "\1\0\0\0\0\0\0\0a", 9 });
    add(out, TRANSFER_END, (struct span){ "\3\0\0\0\0\0\0\0", 8 });
}

void sow(void)
{
    static const char totals[16];
    static const char *const earlier_names[] = { "f", "up/out", "../out", "l" };
    struct buf out = { 0 };
    for_each_row (earlier, earlier_names) {
        add(&out, TRANSFER_CONTENTS, (struct span){ totals, sizeof totals });
        add_item(&out, "top", S_IFDIR | 0755, NULL);
        add_file(&out, "f");
        add_item(&out, "l", S_IFLNK | 0777, "../out");
        add_item(&out, "up", S_IFLNK | 0777, "..");
        add_item(&out, "g", S_IFREG | 0644, *earlier);
        add_file(&out, "l");
        add_item(&out, "up", S_IFDIR | 0700, NULL);
        add_file(&out, "out");
        add(&out, TRANSFER_END, NO_BYTES);
        add(&out, TRANSFER_END, NO_BYTES);
        seed_buf(&out);
    }
    add(&out, TRANSFER_SURVEY, NO_BYTES);
    add_item(&out, "f", S_IFREG | 0755, NULL);
    add(&out, TRANSFER_CONTENTS, (struct span){ totals, sizeof totals });
    add_file(&out, "f");
    seed_buf(&out);
}
