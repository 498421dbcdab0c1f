/* The two ends of a transfer against a peer that lies. */
#include "common/transfer/wire.h"
#include "tests/support/dice.h"

#include <criterion/criterion.h>
#include <ftw.h>

#define TAKEN "a/b/dest"

static char scratch[] = "/tmp/sbxfs-transfer-XXXXXX";
static struct buf lie, outside;
static unsigned flags = TRANSFER_FORCE; /* which leaves a hostile sender the most room */

static int note_outside(const char *path, const struct stat *st, int type, struct FTW *place)
{
    if (after_prefix(path, "./" TAKEN) && !S_ISLNK(st->st_mode)) {
        cr_assert(type_travels(st->st_mode), "%s has the mode %o", path, st->st_mode);
        cr_assert(!(st->st_mode & (S_ISUID | S_ISGID)) || strstr(path, "/set-id"), "%s", path);
        cr_assert_null(strstr(path, ".sbxfs-draft"), "%s was left behind", path);
    }
    if (!after_prefix(path, "./" TAKEN))
        buf_printf(&outside, "%s %o %ld %ld.%ld\n", path, st->st_mode, st->st_size,
                   st->st_ctim.tv_sec, st->st_ctim.tv_nsec);
    return 0;
}

static char *describe_outside(void)
{
    buf_clear(&outside);
    cr_assert_eq(nftw(".", note_outside, 16, FTW_PHYS), 0);
    return xstrdup(buf_string(&outside));
}

/* Links of both kinds already lead from the destination to what must not change. */
static void set_up(void)
{
    cr_assert(mkdtemp(scratch) && chdir(scratch) == 0);
    cr_assert_eq(make_dirs(AT_FDCWD, TAKEN, 0755) | mkdir("a/b/out", 0755), 0);
    cr_assert_eq(replace_file(AT_FDCWD, "a/b/out/secret", span_of("secret"), 0644), 0);
    cr_assert_eq(symlink("../out", TAKEN "/door") | symlink("../out/secret", TAKEN "/window"), 0);
}

static void tear_down(void)
{
    remove_tree(AT_FDCWD, scratch);
    buf_free(&lie);
    buf_free(&outside);
}

TestSuite(transfer, .init = set_up, .fini = tear_down, .timeout = 60);

static void say(uint8_t type, uint64_t number, const char *bytes)
{
    size_t mark = message_begin(&lie, type);
    put_u64(&lie, number);
    buf_puts(&lie, bytes);
    message_end(&lie, mark);
}

static void say_item(uint8_t type, const char *name, mode_t mode, const char *target)
{
    size_t mark = message_begin(&lie, type);
    put_item(&lie, &(struct item){ name, mode, 4, { 1, 2 }, type == TRANSFER_LINK ? "" : target });
    put_string(&lie, target);
    message_end(&lie, mark);
}

static void say_end(void)
{
    say(TRANSFER_END, 4, "");
}

static void say_file(const char *name, mode_t mode)
{
    say_item(TRANSFER_ITEM, name, S_IFREG | mode, "");
    say(TRANSFER_DATA, 0, "evil");
    say_end();
}

static void say_folder(const char *name)
{
    say_item(TRANSFER_ITEM, name, S_IFDIR | 0777, "");
}

static void begin(void)
{
    buf_clear(&lie);
    say(TRANSFER_CONTENTS, 0, "8 bytes.");
}

static void begin_tree(void)
{
    begin();
    say_folder("top");
}

/* Opens `wire` on the lie. What the near end says goes unheard, after it in the same file. */
static void listen_to_lie(struct wire *wire)
{
    *wire = (struct wire){ .fd = open(".", O_TMPFILE | O_RDWR | O_APPEND | O_CLOEXEC, 0600) };
    cr_assert_geq(wire->fd, 0);
    wire->rules.flags = flags;
    buf_add_span(&wire->in, buf_span(&lie));
}

/* Gives the error's code. Whatever it is, nothing outside may have changed. */
static int receive_lie(void)
{
    cleanup_free char *before = describe_outside();
    cleanup_wire struct wire wire;
    struct error err;
    listen_to_lie(&wire);
    int code = transfer_receive(&wire, TAKEN, "asked", &err) < 0 ? err.code : 0;
    close(wire.fd);
    cleanup_free char *after = describe_outside();
    cr_assert_str_eq(after, before);
    return code;
}

static mode_t mode_of(const char *path)
{
    struct stat st;
    return lstat(path, &st) == 0 ? st.st_mode : 0;
}

Test(transfer, a_name_is_one_step_down)
{
    cleanup_free char *absolute = xasprintf("%s/a/b/out/new", scratch);
    const char *const names[] = { "..", ".", "", "../new", "door/new", "door/", absolute };
    for_each_row (name, names) {
        begin_tree();
        say_file(*name, 0644);
        cr_assert_eq(receive_lie(), EPROTO, "%s", *name);
        begin_tree();
        say_folder(*name);
        say_file("new", 0644);
        cr_assert_eq(receive_lie(), EPROTO, "%s", *name);
    }
}

Test(transfer, links_are_replaced_and_never_written_through)
{
    begin_tree();
    say_file("window", 0600);
    say_folder("door");
    say_file("secret", 0600);
    say_end();
    say_item(TRANSFER_ITEM, "planted", S_IFLNK | 0777, "../out");
    say_folder("planted");
    say_file("secret", 0600);
    say_end();
    say_end();
    cr_assert_eq(receive_lie(), 0);
    cr_assert_eq(mode_of(TAKEN "/window"), S_IFREG | 0600);
    cr_assert_eq(mode_of(TAKEN "/door"), S_IFDIR | 0777);
    cr_assert_eq(mode_of(TAKEN "/planted/secret"), S_IFREG | 0600);

    begin_tree();
    say_folder("new");
    say_item(TRANSFER_ITEM, "planted", S_IFLNK | 0777, "../../out");
    say_folder("planted");
    say_file("secret", 0600);
    cr_assert_eq(receive_lie(), ENOTDIR);
}

Test(transfer, a_hard_link_reaches_only_plain_files_inside)
{
    cleanup_free char *absolute = xasprintf("%s/a/b/out/secret", scratch);
    cr_assert_eq(mknod(TAKEN "/set-id", S_IFREG, 0) | chmod(TAKEN "/set-id", 04644), 0);
    const char *const paths[] = {
        "../out/secret", "door/secret", "window", "set-id", absolute, ""
    };
    for_each_row (path, paths) {
        begin_tree();
        say_item(TRANSFER_LINK, "new", S_IFREG | 04644, *path);
        say_end();
        cr_assert_neq(receive_lie(), 0, "%s", *path);
        cr_assert_eq(mode_of(TAKEN "/new"), 0, "%s", *path);
    }
}

Test(transfer, no_device_or_set_id_bit_is_made)
{
    begin_tree();
    say_file("program", 06755);
    say_item(TRANSFER_ITEM, "character", S_IFCHR | 0666, "");
    say_item(TRANSFER_ITEM, "block", S_IFBLK | 0666, "");
    say_item(TRANSFER_ITEM, "typeless", 0666, "");
    say_item(TRANSFER_ITEM, "group", S_IFDIR | 02775, "");
    say_end();
    say_end();
    cr_assert_eq(receive_lie(), 0);
    cr_assert_eq(mode_of(TAKEN "/program"), S_IFREG | 0755);
    cr_assert_eq(mode_of(TAKEN "/group"), S_IFDIR | 0775);
    cr_assert_not(mode_of(TAKEN "/character") | mode_of(TAKEN "/block") |
                  mode_of(TAKEN "/typeless"));
}

Test(transfer, the_top_is_not_the_senders_to_name_or_open_up)
{
    mode_t mode = mode_of(TAKEN);
    begin();
    say_file(".profile", 0644);
    cr_assert_eq(receive_lie(), 0);
    cr_assert(mode_of(TAKEN "/asked") && !mode_of(TAKEN "/.profile"));
    begin();
    say_item(TRANSFER_ITEM, "top", S_IFLNK | 0777, "out");
    cr_assert_eq(receive_lie(), EPROTO);
    begin_tree();
    say_end();
    cr_assert_eq(receive_lie(), 0);
    cr_assert_eq(mode_of(TAKEN), mode);
}

Test(transfer, a_harmless_survey_admits_nothing_else)
{
    cr_assert_eq(mkdir(TAKEN "/.git", 0755), 0);
    flags = 0;
    for (int is_in_git = 0; is_in_git < 2; is_in_git++) {
        buf_clear(&lie);
        say(TRANSFER_SURVEY, 0, "");
        say_folder("top");
        say_end();
        say(TRANSFER_CONTENTS, 0, "8 bytes.");
        say_folder("top");
        if (is_in_git)
            say_folder(".git");
        say_file("window", 0644);
        cr_assert_eq(receive_lie(), EEXIST);
    }
    cr_assert(S_ISLNK(mode_of(TAKEN "/window")) && !mode_of(TAKEN "/.git/window"));
}

Test(transfer, globs_match_as_in_gitignore)
{
    static const struct {
        const char *glob, *path;
        bool matches;
    } rows[] = {
        { "*.o", "a/b.o", true },  { "*.o", "a.o/b", false }, { "/a", "a", true },
        { "/a", "b/a", false },    { "./a", "a", true },      { "a/*", "a/b", true },
        { "a/*", "a/b/c", false }, { "a/**", "a/b/c", true }, { "a/**", "a", false },
        { "**/b", "b", true },     { "a/**/c", "a/c", true }, { "a/**/c", "a/x/y/c", true },
        { "a/b", "x/a/b", false }, { "*", ".hidden", true },  { "a/", "a", false },
    };
    for_each_row (row, rows)
        cr_assert_eq(glob_matches(row->glob, row->path, false), row->matches, "%s", row->glob);
    cr_assert(glob_matches("a/", "x/a", true) && glob_matches("x/a/", "x/a", true));
}

Test(transfer, lengths_and_depth_are_bounded)
{
    static const uint64_t offsets[] = { 1, 5, UINT64_MAX - 1 };
    for_each_row (offset, offsets) {
        begin_tree();
        say_item(TRANSFER_ITEM, "new", S_IFREG | 0644, "");
        say(TRANSFER_DATA, *offset, "evil");
        cr_assert_eq(receive_lie(), EPROTO);
    }
    begin_tree();
    buf_add(&lie, "\xff\xff\xff\x7f", MESSAGE_HEADER);
    cr_assert_eq(receive_lie(), EPROTO);

    buf_clear(&lie);
    say(TRANSFER_SURVEY, 0, "");
    for (int depth = 0; depth < 100000; depth++)
        say_folder("d");
    cr_assert_eq(receive_lie(), EPROTO);
}

Test(transfer, a_cut_at_any_byte_leaves_a_file_whole_or_absent)
{
    begin_tree();
    say_file("new", 0644);
    const size_t whole = lie.len;
    for (size_t len = 0; len <= whole; len++) {
        lie.len = len;
        cr_assert_eq(receive_lie(), EPIPE);
        cr_assert_eq(mode_of(TAKEN "/new") != 0, len == whole);
    }
}

static void say_anything(struct dice *dice)
{
    static const char *const names[] = { "a", "b", "door", "window", "secret", "out" };
    static const char *const paths[] = { "a", "a/b", "..", "../out", "../../out", "door/secret" };
    const char *name = names[roll(dice, ARRAY_LEN(names))];
    const char *path = paths[roll(dice, ARRAY_LEN(paths))];
    mode_t mode = (mode_t)roll(dice, 010000) | S_IRWXU;
    uint64_t kind = roll(dice, 20);
    if (kind < 5)
        say_file(name, mode);
    else if (kind < 10)
        say_item(TRANSFER_ITEM, name, S_IFDIR | mode, "");
    else if (kind < 14)
        say_item(TRANSFER_ITEM, name, S_IFLNK | mode, path);
    else if (kind < 16)
        say_item(TRANSFER_ITEM, name, (mode_t)roll(dice, 16) << 12 | mode, path);
    else if (kind < 17)
        say_item(TRANSFER_LINK, name, S_IFREG | mode, path);
    else
        say_end();
}

Test(transfer, random_lies_change_nothing_outside)
{
    for (uint64_t seed = 1; seed <= 300; seed++) {
        struct dice dice = { seed };
        begin_tree();
        for (int count = 0; count < 12; count++)
            say_anything(&dice);
        if (seed % 3 == 0)
            lie.data[roll(&dice, lie.len)] = (char)roll(&dice, 256);
        receive_lie();
    }
}

Test(transfer, a_sender_checks_the_answer_to_its_survey)
{
    cr_assert_eq(truncate("a/b/out/secret", 4 * MIB), 0);
    static const struct span answers[] = { { "", 0 }, { "\xff\xff", 2 } };
    for_each_row (answer, answers) {
        buf_clear(&lie);
        size_t mark = message_begin(&lie, TRANSFER_HELD);
        put_bytes(&lie, *answer);
        put_bytes(&lie, *answer);
        message_end(&lie, mark);
        cleanup_wire struct wire wire;
        struct error err;
        listen_to_lie(&wire);
        cr_assert(transfer_send(&wire, "a/b/out", &err) < 0 && err.code == EPROTO);
        close(wire.fd);
    }
}
