/* The workspace cache against a worker that lies, and the rewriting of links. */
#include "fs/workspace/calls.h"
#include "fs/workspace/events.h"
#include "fs/workspace/evict.h"
#include "fs/workspace/facts.h"
#include "fs/workspace/links.h"
#include "providers/sandbox/link_events.h"
#include "tests/support/dice.h"

#include <criterion/criterion.h>

static const struct call_kind list_call = { FILE_LIST }, fetch_call = { FILE_FETCH };
static struct provider provider = { .driver = &(const struct driver){ 0 } };
static struct sandbox sandbox = { .provider = &provider,
                                  .path = "p/s",
                                  .workspace = "/work/../w",
                                  .references = 1,
                                  .is_listed = true };

static struct inode *open_root(void)
{
    struct fuse_entry_param entry;
    the_mount.options.cache_bytes = GIB;
    sandbox.link = sandbox.link ? sandbox.link : sandbox_new_link(&sandbox);
    workspace_lookup_root(&sandbox, VIEW_WORKSPACE, NULL, &entry);
    return inode_of(entry.ino);
}

static bool is_taken(struct call *call, enum file_answer type, struct buf *body)
{
    bool is_sound = take_answer(sandbox.files, call, &(struct message){ type, { buf_span(body) } });
    buf_free(body);
    return is_sound;
}

static bool is_attr_taken(struct call *call, enum file_answer type, const char *name,
                          struct attr attr)
{
    struct buf body = { 0 };
    put_string(&body, name);
    put_attr(&body, &attr);
    return is_taken(call, type, &body);
}

Test(workspace, what_no_file_can_be_is_refused)
{
    static const char *const bad_names[] = { "", ".", "..", "a/b", "/" };
    static const struct attr good = { 2, .mode = S_IFREG };
    static const struct attr bad_attrs[] = {
        { 0, .mode = S_IFREG },
        { 2, .mode = 0644 },
        { 2, .mode = S_IFREG | 1 << 20 },
        { 2, .mode = S_IFREG, .size = UINT64_MAX },
        { 2, .mode = S_IFREG, .mtime.tv_nsec = 1000000000 },
    };
    struct inode *root = open_root();
    struct call *call = call_begin(&list_call, NULL, root);
    call->listing_budget = 100;
    cr_assert(is_attr_taken(call, ANSWER_FOLDER, "", (struct attr){ 1, .mode = S_IFDIR }));
    for_each_row (name, bad_names)
        cr_assert_not(is_attr_taken(call, ANSWER_ENTRY, *name, good), "%s", *name);
    for_each_row (attr, bad_attrs)
        cr_assert_not(is_attr_taken(call, ANSWER_ENTRY, "f", *attr));
    cr_assert_null(root->folder->entries);

    cr_assert(is_attr_taken(call, ANSWER_ENTRY, "f", good));
    cr_assert_not_null(entry_find(root, "f"));
    cr_assert_not(is_attr_taken(NULL, ANSWER_ENTRY, "f", good), "nobody asked");
    cr_assert_not(is_attr_taken(call, ANSWER_CONTENT, "f", good), "nor for that");
    cr_assert(is_attr_taken(call, 200, "f", good), "a newer helper may say more");
}

static const char *roll_name(struct dice *dice)
{
    static const char *const names[] = { "", "a", "b", "c", "a/b", "a/a/a", ".." };
    return names[roll(dice, roll(dice, 4) ? 4 : ARRAY_LEN(names))];
}

/* So few ids and watches that they contradict each other all the time. */
static void roll_answer(struct dice *dice, enum file_answer type, struct buf *body)
{
    static const mode_t modes[] = { 0, S_IFDIR, S_IFDIR, S_IFREG, S_IFLNK };
    if (type == ANSWER_EVENT) {
        put_u32(body, (uint32_t)roll(dice, 5));
        put_string(body, roll_name(dice));
        put_u32(body, (uint32_t)roll(dice, 256));
        put_string(body, roll_name(dice));
        put_u8(body, (uint8_t)roll(dice, 2));
        return;
    }
    put_string(body, roll_name(dice));
    put_attr(body, &(struct attr){ .id = 1 + roll(dice, 3),
                                   .mode = modes[roll(dice, ARRAY_LEN(modes))],
                                   .links = (uint32_t)roll(dice, 3),
                                   .watch = (uint32_t)roll(dice, 5),
                                   .flags = (uint32_t)roll(dice, 64),
                                   .link = roll_name(dice) });
    body->len -= roll(dice, 20) ? 0 : roll(dice, body->len);
}

Test(workspace, contradictions_leave_a_tree)
{
    struct inode *root = open_root(), *inode;
    struct dice dice = { 1 };
    uint64_t most = 0;
    for (int round = 0; round < 2000; round++) {
        struct call *call = call_begin(roll(&dice, 8) ? &list_call : &fetch_call, NULL, root);
        call->listing_budget = roll(&dice, 60);
        for (int count = 0; count < 60; count++) {
            enum file_answer type =
                ANSWER_FOLDER + roll(&dice, ANSWER_OVERFLOW - ANSWER_FOLDER + 1);
            struct buf body = { 0 };
            roll_answer(&dice, type, &body);
            is_taken(call, type, &body);
        }
        DL_FOREACH (root->tree->inodes, inode) {
            cleanup_buf struct buf path = { 0 };
            cr_assert(!inode->names || inode_path(inode, &path));
            cr_assert(!inode->names || !inode->names->next_name || S_ISREG(inode->attr.mode));
        }
        most = MAX(most, cache_stats.inodes);
        take_overflow(sandbox.files);
        worker_close(sandbox.files, ERROR(EIO, "enough"));
    }
    cr_assert_gt(most, 5);
    cache_part.close(&sandbox);
    inode_forget(root, 1);
    cr_assert_eq(cache_stats.inodes + cache_bytes(), 0);
}

/* It climbs first, never past the sandbox's directory, and from there only into rootfs/. */
static bool is_contained(const char *shown, int depth)
{
    bool has_descended = false;
    for (struct span rest = span_of(shown); rest.len;) {
        struct span part = path_next(&rest);
        if (part.len == 2 && !memcmp(part.data, "..", 2)) {
            if (has_descended || --depth < -1)
                return false;
        } else if (!has_descended && is_entry_name(part)) {
            has_descended = true;
            if (depth < 0 && !after_prefix(part.data, "rootfs/"))
                return false;
        }
    }
    return *shown != '/' && (depth >= 0 || has_descended);
}

Test(workspace, every_link_is_contained_and_comes_back_as_it_was)
{
    static const char *const parts[] = { "..", "../", "../", "/", "./", "a/", "rootfs/", "." };
    struct inode *dir = open_root();
    struct dice dice = { 2 };
    for (int depth = 0; depth < 3; depth++) {
        for (int round = 0; round < 20000; round++) {
            cleanup_buf struct buf target = { 0 }, shown = { 0 }, meant = { 0 };
            for (uint64_t count = 1 + roll(&dice, 7); count > 0; count--)
                buf_puts(&target, parts[roll(&dice, ARRAY_LEN(parts))]);
            struct attr attr = { 9, .mode = S_IFLNK, .link = buf_string(&target) };
            cr_assert(link_shown(learn_name(dir, "link", &attr), &shown));
            cr_assert(is_contained(buf_string(&shown), depth), "%s: %s", target.data, shown.data);
            link_meant(dir, shown.data, &meant);
            cr_assert_str_eq(buf_string(&meant), target.data, "%s: %s: %s", target.data, shown.data,
                             meant.data);
        }
        dir = learn_name(dir, "d", &(struct attr){ 1 + (uint64_t)depth, .mode = S_IFDIR });
    }
}
