/* --delete: the survey notes what only the destination has, and the second pass deletes it first.
 */
#include "common/protocol.h"
#include "common/transfer/receiver.h"

#include <stdio.h>
#include <strings.h>

/*
 * A bind mount has the device number of its surroundings. But Linux refuses a rename between two
 * mounts before it looks at the names, and "." can never be renamed.
 */
static bool is_mount_point(const struct folder *folder)
{
    return renameat(folder->parent->fd, ".", folder->fd, ".") < 0 && errno == EXDEV;
}

static bool is_protected(const struct wire *wire, const char *path, bool is_dir)
{
    return rules_skip(&wire->rules, path, is_dir) || map_find(wire->rules.kept, span_of(path)) ||
           wire_bars(wire, path, false);
}

/* Gives 1 if every entry that was not sent will go, 0 if not, or -1. */
static int survey_entries(struct receiver *receiver, const struct folder *folder, struct map *sent,
                          struct error *err)
{
    cleanup_scan struct scan scan = { 0 };
    int all_go = scan_names(&scan, folder, err) < 0 ? -1 : 1;
    while (all_go >= 0 && scan_next_name(&scan)) {
        if (!map_find(sent, span_of(scan.name))) {
            int goes = survey_extra_entry(receiver, folder, scan.name, err);
            all_go = MIN(all_go, goes);
        }
    }
    return all_go;
}

static int survey_subfolder(struct receiver *receiver, const struct folder *parent,
                            const char *name, struct error *err)
{
    cleanup_folder struct folder folder = folder_at(parent, name);
    if (folder_open(&folder, ACCESS_READ, err) < 0)
        return -1;
    if (is_mount_point(&folder) || (folder.helper && same_inode(&folder.st, folder.helper)))
        return 0;
    const struct folder *outer = receiver->repository;
    if (!outer && is_repository(&folder))
        receiver->repository = &folder;
    int goes = survey_entries(receiver, &folder, NULL, err);
    receiver->repository = outer;
    return goes;
}

int survey_extra_entry(struct receiver *receiver, const struct folder *folder, const char *name,
                       struct error *err)
{
    cleanup_free char *path = xstrdup(path_in_tree(receiver, folder, name));
    struct stat st;
    if (is_protected(receiver->wire, path, false))
        return 0;
    if (fstatat(folder->fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 1 : folder_error(folder, name, "examine", err);
    int goes = !S_ISDIR(st.st_mode) ? 1
               : is_protected(receiver->wire, path, true)
                   ? 0
                   : survey_subfolder(receiver, folder, name, err);
    if (goes <= 0)
        return goes;
    if (receiver->repository || strcasecmp(name, ".git") == 0)
        note_refusal(receiver, NOTE_REPOSITORY, folder, name);
    note_change(receiver, NOTE_DELETE, folder, name);
    list_add(&receiver->unwanted, path);
    return 1;
}

int survey_extra_entries(struct receiver *receiver, const struct folder *folder, struct map *sent,
                         struct error *err)
{
    /* What is mounted below the destination, such as a volume, belongs to someone else. */
    for (const struct folder *above = folder; above->depth > 1; above = above->parent)
        if (is_mount_point(above))
            return 0;
    return survey_entries(receiver, folder, sent, err) < 0 ? -1 : 0;
}

/* A directory that has gained an entry since the survey stays. */
static int delete_below(const struct folder *folder, char *path, struct error *err)
{
    const char *name = strsep(&path, "/");
    if (path) {
        cleanup_folder struct folder next = folder_at(folder, name);
        if (folder_open(&next, ACCESS_WRITE, err) < 0)
            return err->code == ENOENT ? 0 : -1;
        return delete_below(&next, path, err);
    }
    if (unlinkat(folder->fd, name, 0) == 0 ||
        (errno == EISDIR && unlinkat(folder->fd, name, AT_REMOVEDIR) == 0))
        return 0;
    return errno == ENOENT || errno == ENOTEMPTY ? 0 : folder_error(folder, name, "delete", err);
}

int delete_extra_entries(struct receiver *receiver, const struct folder *top, struct error *err)
{
    struct span rest = buf_span(&receiver->unwanted);
    for (const char *path; (path = list_next(&rest));) {
        cleanup_free char *names = xstrdup(path);
        if (delete_below(top, names, err) < 0)
            return -1;
    }
    return 0;
}
