#include "providers/guest/projects/changes.h"

#include "common/projects.h"
#include "providers/guest/checkpoints/compare.h"

#include <limits.h>

/* One name in both trees. The later tree has it in `live` or in `new`, or not at all. */
struct compared_name {
    const struct folder *parent;
    const char *name;
    const struct record *old, *new;
    const struct stat *live;
};

static int compare_name(struct comparison *comparison, const struct compared_name *each,
                        struct error *err);

static mode_t old_mode(const struct compared_name *each)
{
    return each->old ? each->old->item.mode : 0;
}

static mode_t new_mode(const struct compared_name *each)
{
    return each->live ? each->live->st_mode : each->new ? each->new->item.mode : 0;
}

static struct file_version version_of(const struct record *record, mode_t mode)
{
    struct file_version version = { mode };
    if (!record || !mode)
        return version;
    version.size = S_ISREG(mode) ? record->item.size : 0;
    memcpy(version.object, record->object, sizeof version.object);
    version.target = S_ISLNK(mode) ? xstrdup(record->item.target) : NULL;
    return version;
}

struct record record_of_version(const struct file_version *version, const char *path)
{
    struct record record = { .item = { path, version->mode, version->size } };
    memcpy(record.object, version->object, sizeof record.object);
    return record;
}

static int send_change(struct comparison *comparison, const struct compared_name *each, mode_t old,
                       mode_t new, struct error *err)
{
    if (change_count(comparison) == PROJECT_CHANGES_MAX)
        return error_set(err, EFBIG, "a diff can have %d files, and more have changed",
                         PROJECT_CHANGES_MAX);
    if (comparison->path.len + strlen(each->name) >= PATH_MAX)
        return error_set(err, ENAMETOOLONG, "git takes no path as long as %.200s...",
                         buf_string(&comparison->path));
    struct found_change change = { xasprintf("%s%s", buf_string(&comparison->path), each->name),
                                   version_of(each->old, old), version_of(each->new, new) };
    if (each->live && S_ISREG(new))
        change.new.size = (uint64_t)each->live->st_size;
    buf_add(&comparison->changes, &change, sizeof change);
    comparison->allowance -= comparison->allowance > 0;

    /* A file that is gone has left the later index too, so the earlier one speaks for it. */
    const ssize_t ignorable =
        ignorable_length(new ? &comparison->new_tree : &comparison->old_tree, change.path, err);
    if (ignorable < 0)
        return -1;

    struct buf *out = &comparison->wire.out;
    size_t mark = message_begin(out, PROJECT_CHANGE);
    put_string(out, change.path);
    put_u32(out, change.old.mode);
    put_u64(out, change.old.size);
    put_u32(out, change.new.mode);
    put_u64(out, change.new.size);
    put_u32(out, (uint32_t)ignorable);
    message_end(out, mark);
    return wire_pace(&comparison->wire, err);
}

/* Each of the next three gives 1 if the contents are the same, 0 if they differ, or -1. */

static int equals_object(const struct store *store, const struct record *record,
                         struct contents contents, struct error *err)
{
    struct contents saved;
    if (open_object(store, record, &saved, err) < 0)
        return -1;
    int equal = contents_equal(contents, saved);
    close_at(&saved.fd);
    return equal < 0 ? error_errno(err, "cannot read %s", record->item.name) : equal;
}

static int same_as_saved(const struct store *store, const struct compared_name *each,
                         struct error *err)
{
    if (S_ISLNK(old_mode(each)))
        return streq(each->old->item.target, each->new->item.target);
    if (each->old->item.size != each->new->item.size)
        return 0;
    if (streq(each->old->object, each->new->object))
        return 1;
    struct contents later;
    if (open_object(store, each->new, &later, err) < 0)
        return -1;
    int is_equal = equals_object(store, each->old, later, err);
    close_at(&later.fd);
    return is_equal;
}

static int same_as_live(const struct store *store, const struct compared_name *each,
                        struct error *err)
{
    if (S_ISLNK(old_mode(each))) {
        cleanup_spare struct buf room = spare_take();
        struct item link = item_of(each->name, each->live);
        return item_read_target(&link, each->parent, &room) == 0 &&
               streq(link.target, each->old->item.target);
    }
    if (each->old->item.size != (uint64_t)each->live->st_size)
        return 0;
    /* That is the quick test, but it also minds owners and attributes, which a patch does not. */
    if (pair_matches(store, &(struct pair){ each->parent, each->name, each->live, each->old },
                     err) == 1)
        return 1;
    /* A file that cannot be read counts as changed. If it is wanted, fetching it says why. */
    struct stat st;
    cleanup_close int fd = folder_open_file(each->parent, each->name, ACCESS_READ, &st);
    return fd < 0 ? 0 : equals_object(store, each->old, contents_of(fd, &st), err);
}

static int add_rules(const struct comparison *comparison, const struct folder *folder,
                     struct span listing, const char *path, struct buf *rules, struct error *err)
{
    cleanup_buf struct buf text = { 0 };
    if ((comparison->is_live ? read_live_file(folder, path, PROJECT_RULES_MAX, &text, err)
                             : read_saved_file(&comparison->store, listing, path, PROJECT_RULES_MAX,
                                               &text, err)) < 0)
        return -1;
    const size_t byte_order_mark = after_prefix(buf_string(&text), "\xef\xbb\xbf") ? 3 : 0;
    buf_add_span(rules, span_after(buf_span(&text), byte_order_mark));
    buf_puts(rules, text.len ? "\n" : "");
    return 0;
}

/* Later lines win, as in git. A nested repository first takes back the rules of those above it. */
static int send_rules(struct comparison *comparison, const struct folder *folder,
                      struct span listing, struct error *err)
{
    cleanup_buf struct buf rules = { 0 };
    bool is_repository = comparison->is_live ? fstatat(folder->fd, ".git", &(struct stat){ 0 },
                                                       AT_SYMLINK_NOFOLLOW) == 0
                                             : listing_find(listing, ".git", &(struct record){ 0 });
    buf_puts(&rules, is_repository && comparison->path.len ? "!*\n" : "");
    if ((is_repository &&
         add_rules(comparison, folder, listing, ".git/info/exclude", &rules, err) < 0) ||
        add_rules(comparison, folder, listing, ".gitignore", &rules, err) < 0)
        return -1;
    if (rules.len) {
        size_t mark = message_begin(&comparison->wire.out, PROJECT_RULES);
        put_string(&comparison->wire.out, buf_string(&comparison->path));
        put_bytes(&comparison->wire.out, buf_span(&rules));
        message_end(&comparison->wire.out, mark);
    }
    return 0;
}

static int compare_pair(void *context, const struct pair *pair, struct error *err)
{
    return compare_name(
        context, &(struct compared_name){ pair->folder, pair->name, pair->saved, NULL, pair->live },
        err);
}

static int compare_listings(struct comparison *comparison, const struct folder *folder,
                            struct span old_listing, struct span new_listing, struct error *err)
{
    struct record old, new;
    bool has_old = listing_next(&old_listing, &old), has_new = listing_next(&new_listing, &new);
    while (has_old || has_new) {
        int order = !has_new ? -1 : !has_old ? 1 : strcmp(old.item.name, new.item.name);
        struct compared_name each = { folder, order <= 0 ? old.item.name : new.item.name,
                                      order <= 0 ? &old : NULL, order >= 0 ? &new : NULL };
        if (compare_name(comparison, &each, err) < 0)
            return -1;
        if (each.old)
            has_old = listing_next(&old_listing, &old);
        if (each.new)
            has_new = listing_next(&new_listing, &new);
    }
    return 0;
}

/* Compares what is in a directory. Either record may be NULL or something else, and so empty. */
static int compare_children(struct comparison *comparison, const struct folder *folder,
                            const struct record *old, const struct record *new, struct error *err)
{
    cleanup_spare struct buf old_listing = spare_take();
    cleanup_spare struct buf new_listing = spare_take();
    const size_t sent = change_count(comparison) + comparison->repositories;
    if (load_listing(&comparison->store, old, &old_listing, err) < 0 ||
        load_listing(&comparison->store, new, &new_listing, err) < 0)
        return -1;
    if ((comparison->is_live
             ? walk_pairs(folder, buf_span(&old_listing), compare_pair, comparison, err)
             : compare_listings(comparison, folder, buf_span(&old_listing), buf_span(&new_listing),
                                err)) < 0)
        return -1;
    return change_count(comparison) + comparison->repositories == sent
               ? 0
               : send_rules(comparison, folder, buf_span(&new_listing), err);
}

/* A directory on either side. One that `may_wait` is new, and the host may well ignore it. */
static int compare_directory(struct comparison *comparison, const struct compared_name *each,
                             bool may_wait, struct error *err)
{
    if (may_wait && !comparison->allowance)
        return send_change(comparison, each, 0, S_IFDIR, err);
    if (each->old && each->new &&streq(each->old->object, each->new->object))
        return 0;
    cleanup_folder struct folder folder = folder_at(each->parent, each->name);
    if (each->live && S_ISDIR(each->live->st_mode) && folder_open(&folder, ACCESS_READ, err) < 0 &&
        err->code != ENOENT)
        return may_wait ? send_change(comparison, each, 0, S_IFDIR, err) : -1;
    const size_t outer_len = comparison->path.len;
    buf_puts(&comparison->path, each->name);
    buf_putc(&comparison->path, '/');
    int result = compare_children(comparison, &folder, each->old, each->new, err);
    comparison->path.len = outer_len;
    return result;
}

static int send_repository(struct comparison *comparison, const struct compared_name *each,
                           struct error *err)
{
    if (!comparison->names_repositories || !comparison->path.len || !each->live ||
        !streq(each->name, ".git"))
        return 0;
    cleanup_buf struct buf text = { 0 };
    /* A file that cannot be read, or is too long for a path, leads git nowhere either. */
    if (!S_ISDIR(each->live->st_mode) &&
        (read_live_file(each->parent, each->name, PATH_MAX, &text, err) < 0 || !text.len))
        return 0;
    size_t mark = message_begin(&comparison->wire.out, PROJECT_REPOSITORY);
    put_string(&comparison->wire.out, buf_string(&comparison->path));
    put_string(&comparison->wire.out, buf_string(&text));
    message_end(&comparison->wire.out, mark);
    comparison->repositories++;
    return wire_pace(&comparison->wire, err);
}

static int compare_name(struct comparison *comparison, const struct compared_name *each,
                        struct error *err)
{
    if (is_dot_git(each->name))
        return send_repository(comparison, each, err);
    const mode_t old = git_mode(old_mode(each)), new = git_mode(new_mode(each));
    int is_same = old == new;
    if (is_same && old)
        is_same = (each->live ? same_as_live : same_as_saved)(&comparison->store, each, err);
    if (is_same < 0 || (!is_same && send_change(comparison, each, old, new, err) < 0))
        return -1;
    if (S_ISDIR(old_mode(each)) || S_ISDIR(new_mode(each)))
        return compare_directory(comparison, each, !S_ISDIR(old_mode(each)), err);
    return 0;
}

int send_changes(struct comparison *comparison, const struct record *old_root,
                 const struct record *new_root, struct error *err)
{
    comparison->old_tree = (struct tracked_tree){ .store = &comparison->store };
    comparison->new_tree = comparison->old_tree;
    if (load_listing(&comparison->store, old_root, &comparison->old_tree.listing, err) < 0 ||
        load_listing(&comparison->store, new_root, &comparison->new_tree.listing, err) < 0)
        return -1;
    if (comparison->is_live)
        comparison->new_tree.workspace = &comparison->workspace;
    return compare_children(comparison, &comparison->workspace, old_root, new_root, err);
}

static int enter_live(void *context, const struct folder *parent, const char *name,
                      struct error *err)
{
    const struct compared_name each = { parent, name,
                                        .live = &(struct stat){ .st_mode = S_IFDIR } };
    return parent->fd < 0 ? 0 : compare_directory(context, &each, false, err);
}

int send_new_directory(struct comparison *comparison, struct found_change directory,
                       struct error *err)
{
    const char *slash = strrchr(directory.path, '/');
    const char *name = slash ? slash + 1 : directory.path;
    buf_clear(&comparison->path);
    buf_add(&comparison->path, directory.path, (size_t)(name - directory.path));
    if (comparison->is_live)
        return at_path(&comparison->workspace, directory.path, enter_live, comparison, err);
    const struct record record = record_of_version(&directory.new, directory.path);
    return compare_directory(
        comparison, &(struct compared_name){ &comparison->workspace, name, .new = &record }, false,
        err);
}
