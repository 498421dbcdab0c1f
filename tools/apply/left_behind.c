#include "tools/apply/left_behind.h"

#include "common/protocol.h"
#include "tools/transfer/ignored.h"

void left_behind_free(struct left_behind *left)
{
    changes_free(&left->ignored);
    rules_free(&left->ignored_rules);
    rules_free(&left->excluded);
    rules_free(&left->included);
}

static char *subject_of(const struct left_behind *left)
{
    return xasprintf("ignored %s", left->tree->path);
}

static void add_globs(struct transfer_rules *rules, const json_t *globs)
{
    for (size_t i = 0; i < json_array_size(globs); i++)
        rules_add(rules, RULE_EXCLUDE, dig_text(json_array_get(globs, i), ""));
}

static int load(struct left_behind *left, struct error *err)
{
    if (left->is_loaded)
        return 0;
    cleanup_free char *subject = subject_of(left);
    cleanup_buf struct buf listing = { 0 };
    if (source_read_record(left->source, subject, &left->ignored, err) < 0 ||
        list_ignored(left->tree->path, &listing, err) < 0)
        return -1;
    for_each_change(entry, &left->ignored) rules_add(&left->ignored_rules, RULE_SKIP, entry->path);
    struct span rest = changes_keep(&left->ignored, &listing);
    for (const char *path; (path = list_next(&rest));) {
        if (!is_tree_path(path) || map_find(left->ignored_rules.skipped, span_of(path)))
            continue;
        rules_add(&left->ignored_rules, RULE_SKIP, path);
        changes_add(&left->ignored, (struct file_change){ path, NO_VERSION, NO_VERSION });
    }
    add_globs(&left->excluded, dig(left->source->info, "project.exclude"));
    add_globs(&left->included, dig(left->source->info, "project.include"));
    left->is_loaded = true;
    return 0;
}

/* Whether the rules skip the path or a directory above it. */
static bool is_covered(const struct transfer_rules *rules, const char *path)
{
    cleanup_free char *above = xstrdup(path);
    for (bool is_dir = false; !rules_skip(rules, above, is_dir); is_dir = true) {
        char *slash = strrchr(above, '/');
        if (!slash)
            return false;
        *slash = '\0';
    }
    return true;
}

/* If the base lacks a file that the project had then, it stayed behind, whatever the reason. */
static bool was_in_project_at_creation(const struct left_behind *left, const char *path)
{
    const json_t *info = left->source->info;
    struct statx found;
    if (!streq(left->tree->path, dig_text(info, "project.path")) ||
        statx(left->tree->fd, path, AT_SYMLINK_NOFOLLOW, STATX_BTIME | STATX_CTIME, &found) < 0)
        return false;
    struct statx_timestamp made = found.stx_mask & STATX_BTIME ? found.stx_btime : found.stx_ctime;
    return made.tv_sec * 1000 + made.tv_nsec / 1000000 < time_at(info, "created_at");
}

int is_left_behind(struct left_behind *left, const char *path, bool is_new, struct error *err)
{
    if (is_new && source_is_verified(left->source) && was_in_project_at_creation(left, path))
        return 1;
    if (load(left, err) < 0)
        return -1;
    return is_covered(&left->excluded, path) ||
           (is_covered(&left->ignored_rules, path) && !is_covered(&left->included, path));
}

int left_behind_record(struct left_behind *left, struct error *err)
{
    cleanup_free char *subject = subject_of(left);
    cleanup_buf struct buf encoded = { 0 };
    if (load(left, err) < 0)
        return -1;
    changes_encode(&left->ignored, &encoded);
    return source_write_record(left->source, subject, buf_span(&encoded), err);
}
