#include "tools/apply/delivered.h"

/*
 * A path leaves the diff when the sandbox puts the checkpoint's version back, but also when it
 * comes to be ignored or the checkpoint is taken anew. Only the first is a change to bring.
 */
static bool is_back_in_workspace(const struct change_source *source,
                                 const struct file_change *earlier)
{
    cleanup_free char *path = xasprintf("%s/workspace/%s", source->sandbox.path, earlier->path);
    cleanup_buf struct buf bytes = { 0 };
    struct version was = earlier->before;
    struct stat st;
    if (lstat(path, &st) < 0 ? errno == ENOENT || errno == ENOTDIR : S_ISDIR(st.st_mode))
        return was.mode == MODE_ABSENT;
    if (was.mode == MODE_LINK) /* the mount may show another target than was written */
        return source_is_verified(source) && lstat(path, &st) == 0 && S_ISLNK(st.st_mode);
    return is_regular(was) && lstat(path, &st) == 0 && S_ISREG(st.st_mode) &&
           !(st.st_mode & S_IXUSR) == (was.mode == MODE_FILE) &&
           read_file(AT_FDCWD, path, was.bytes.len + 1, &bytes) == 0 &&
           span_equal(buf_span(&bytes), was.bytes);
}

int delivery_open(struct delivery *delivery, const struct change_source *source,
                  const struct work_tree *tree, bool forgets, struct error *err)
{
    cleanup_free char *identity = directory_identity(tree->fd);
    struct change_list *earlier = &delivery->earlier;
    delivery->source = source;
    delivery->subject = xasprintf("delivered %s %s %s", source->from, identity, tree->path);
    if (forgets && !source->paths.count)
        return 0;
    if (source_read_record(source, delivery->subject, earlier, err) < 0)
        return err->code == EPROTO ? error_prefix(err, "use --again to replace a damaged record")
                                   : -1;
    size_t count = 0;
    for_each_change(entry, earlier)
    {
        const struct file_change *now = changes_find(&source->changes, entry->path);
        bool is_of_this_checkpoint = !now || version_equal(now->before, entry->before);
        if (is_of_this_checkpoint && !(forgets && source_selects(source, entry->path)))
            earlier->change[count++] = *entry;
    }
    earlier->count = count;
    return 0;
}

void delivery_free(struct delivery *delivery)
{
    free(delivery->subject);
    changes_free(&delivery->earlier);
}

void delivery_list_pending(const struct delivery *delivery, struct change_list *pending)
{
    const struct change_source *source = delivery->source;
    for_each_change(change, &source->changes)
    {
        const struct file_change *earlier = changes_find(&delivery->earlier, change->path);
        struct version given = earlier ? earlier->after : change->before;
        if (source_selects(source, change->path) && !version_equal(given, change->after))
            changes_add(pending, (struct file_change){ change->path, given, change->after });
    }
    for_each_change(earlier,
                    &delivery->earlier) if (source_selects(source, earlier->path) &&
                                            !changes_find(&source->changes, earlier->path) &&
                                            is_back_in_workspace(source, earlier))
        changes_add(pending,
                    (struct file_change){ earlier->path, earlier->after, earlier->before });
    changes_sort(pending);
}

int delivery_record(const struct delivery *delivery, const struct merge_plan *plan,
                    struct error *err)
{
    cleanup_changes struct change_list record = { 0 };
    cleanup_buf struct buf encoded = { 0 };
    for_each_change(earlier, &delivery->earlier)
    {
        const struct merge_step *step = find_step(plan, earlier->path);
        if (!step || !step->is_recorded)
            changes_add(&record, *earlier);
    }
    for_each_step(step, plan)
    {
        const struct file_change *earlier = changes_find(&delivery->earlier, step->change.path);
        struct file_change entry = step->change;
        entry.before = earlier ? earlier->before : entry.before;
        if (step->is_recorded && !version_equal(entry.before, entry.after))
            changes_add(&record, entry);
    }
    changes_encode(&record, &encoded);
    return source_write_record(delivery->source, delivery->subject, buf_span(&encoded), err);
}
