/* Copies of a sandbox's files. A snapshot is a box in SNAPSHOTS_DIR that is never started. */
#include "common/protocol.h"
#include "providers/drivers/local/bases.h"
#include "providers/drivers/local/jail.h"
#include "providers/drivers/local/process.h"
#include "providers/drivers/local/share.h"

#include <stdio.h>
#include <sys/file.h>
#include <time.h>

/* This file is made last and removed first, so a snapshot without it counts as not existing. */
#define SNAPSHOT_SOURCE "source"

static int copy_kept_files(struct tree_copy *copy)
{
    if (share_begin(copy) < 0 || share_tree(copy, &shared_trees[TREE_WORKSPACE]) < 0 ||
        share_tree(copy, &shared_trees[TREE_HOME]) < 0 ||
        copy_path(copy, IN_FILES(BOX_UPPER)) < 0 ||
        copy_path(copy, IN_FILES(BOX_GUEST "/" GUEST_ENV)) < 0)
        return -1;
    /* A fork has its source's checkpoints. A snapshot, which has no options, does not. */
    return copy->box->options ? share_tree(copy, &shared_trees[TREE_CHECKPOINTS]) : 0;
}

/* The copy keeps its source's user. */
static int copy_files(const struct box *from, const struct box *to, struct error *err)
{
    struct stat st;
    if (fstatat(from->dir, BOX_FILES, &st, 0) < 0)
        return error_set(err, ENODEV, "%s/" BOX_FILES " is gone", from->path);
    if (mkdirat(to->dir, BOX_FILES, 0700) < 0 || give_to(st.st_uid, to->dir, BOX_FILES) < 0)
        return error_errno(err, "cannot make %s/" BOX_FILES, to->path);
    int copied = run_copier(from, to, copy_kept_files, err);
    bases_remove_unused(to->provider_dir, &(struct error){ 0 }); /* else the next destroy does */
    if (copied < 0)
        return error_prefix(err, "cannot copy its files");
    return image_share(from, to, err);
}

int box_copy(const struct box *from, const struct box *to, struct error *err)
{
    static const char *const found_once[] = { BOX_SOURCES, BOX_TOOLS };
    for_each_row (file, found_once)
        if (linkat(from->dir, *file, to->dir, *file, 0) < 0 && errno != ENOENT)
            return error_errno(err, "cannot make %s/%s", to->path, *file);
    bool is_running = box_is_alive(from) && !box_has(from, BOX_PAUSED);
    if (is_running && box_freeze(from, err) < 0)
        return -1;
    int copied = copy_files(from, to, err);
    return is_running && box_thaw(from, err) < 0 ? -1 : copied;
}

static struct box snapshot_named(const char *provider_dir, const char *name)
{
    return (struct box){ .name = name,
                         .provider_dir = xstrdup(provider_dir),
                         .path = xasprintf("%s/" SNAPSHOTS_DIR "/%s", provider_dir, name),
                         .dir = -1 };
}

static int lock_snapshot(struct box *snapshot, struct error *err)
{
    if (check_name("snapshot", snapshot->name, err) < 0 ||
        (box_lock(snapshot, err) < 0 && err->code != ENODEV))
        return -1;
    if (!box_has(snapshot, SNAPSHOT_SOURCE))
        return error_set(err, EINVAL, "there is no snapshot '%s'", snapshot->name);
    return 0;
}

static int remove_if_unfinished(const char *provider_dir, const char *name, struct error *err)
{
    cleanup_box struct box snapshot = snapshot_named(provider_dir, name);
    return lock_snapshot(&snapshot, err) < 0 && snapshot.dir >= 0 ? box_erase(&snapshot, err) : 0;
}

/* One that is being made is locked, from before it has any files. */
void snapshots_remove_unfinished(const char *provider_dir)
{
    cleanup_free char *path = xasprintf("%s/" SNAPSHOTS_DIR, provider_dir);
    cleanup_dir DIR *all = open_dir(AT_FDCWD, path);
    for (struct dirent *entry; all && (entry = next_entry(all));) {
        cleanup_box struct box snapshot = snapshot_named(provider_dir, entry->d_name);
        struct error ignored; /* it is tried again at the next destroy */
        if (box_open(&snapshot, &ignored) == 0 && box_has(&snapshot, BOX_FILES) &&
            flock(snapshot.dir, LOCK_EX | LOCK_NB) == 0 && !box_has(&snapshot, SNAPSHOT_SOURCE))
            box_erase(&snapshot, &ignored);
    }
}

static int claim_snapshot(struct box *snapshot, struct error *err)
{
    cleanup_free char *all = xasprintf("%s/" SNAPSHOTS_DIR, snapshot->provider_dir);
    if (check_name("snapshot", snapshot->name, err) < 0 ||
        remove_if_unfinished(snapshot->provider_dir, snapshot->name, err) < 0)
        return -1;
    if (access(snapshot->path, F_OK) == 0)
        return error_set(err, EEXIST, "there is already a snapshot '%s'", snapshot->name);
    if (make_dirs(AT_FDCWD, all, 0700) < 0)
        return error_errno(err, "cannot make %s", all);
    return box_claim(snapshot, err);
}

int snapshot_take(const struct box *box, const char *name, struct error *err)
{
    cleanup_box struct box snapshot = snapshot_named(box->provider_dir, name);
    if (claim_snapshot(&snapshot, err) < 0)
        return -1;
    if (box_copy(box, &snapshot, err) == 0) {
        if (replace_file(snapshot.dir, SNAPSHOT_SOURCE, span_of(box->name), 0600) == 0)
            return 0;
        error_format_errno(err, "cannot write %s/" SNAPSHOT_SOURCE, snapshot.path);
    }
    box_erase(&snapshot, &(struct error){ 0 });
    return -1;
}

int snapshot_copy(const char *name, const struct box *to, struct error *err)
{
    cleanup_box struct box snapshot = snapshot_named(to->provider_dir, name);
    if (lock_snapshot(&snapshot, err) < 0)
        return error_prefix(err, "from");
    return copy_files(&snapshot, to, err);
}

int snapshot_delete(const char *provider_dir, const char *name, struct error *err)
{
    cleanup_box struct box snapshot = snapshot_named(provider_dir, name);
    if (lock_snapshot(&snapshot, err) < 0 && snapshot.dir < 0)
        return -1;
    unlinkat(snapshot.dir, SNAPSHOT_SOURCE, 0);
    return box_erase(&snapshot, err);
}

static void describe(int all, const char *name, struct buf *out)
{
    cleanup_free char *path = xasprintf("%s/" SNAPSHOT_SOURCE, name);
    cleanup_buf struct buf source = { 0 };
    struct stat st;
    char when[32];
    if (fstatat(all, path, &st, 0) < 0 || read_file(all, path, KIB, &source) < 0)
        return;
    strftime(when, sizeof when, "%FT%TZ", gmtime_r(&st.st_mtime, &(struct tm){ 0 }));
    buf_printf(out, "%s %s %s\n", name, buf_string(&source), when);
}

int snapshots_list(const char *provider_dir, struct buf *out, struct error *err)
{
    cleanup_free char *path = xasprintf("%s/" SNAPSHOTS_DIR, provider_dir);
    cleanup_close int all = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cleanup_free struct dirent **entries = NULL;
    int count = all < 0 ? -1 : scandirat(all, ".", &entries, NULL, alphasort);
    if (count < 0)
        return errno == ENOENT ? 0 : error_errno(err, "cannot list %s", path);
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            describe(all, entries[i]->d_name, out);
        free(entries[i]);
    }
    return 0;
}
