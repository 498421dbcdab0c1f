#include "tools/apply/commit.h"

#include "common/transfer/folder.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

enum {
    SINGLE_SYNCS_MAX = 100 /* for more files, one sync of their file system is quicker */
};

struct commit {
    const struct work_tree *tree;
    int staging;
    const struct merge_step **step; /* those that write: deletions first, to make room */
    size_t count;
};

/* A file that is replaced keeps its owner, and its permissions but for the right to execute. */
static int inherit_permissions(int fd, const struct merge_step *step)
{
    const struct stat *old = &step->present.st;
    mode_t mode = old->st_mode & ACCESSPERMS;
    if (!S_ISREG(old->st_mode))
        return 0;
    if (step->result.mode != step->present.version.mode)
        mode = step->result.mode == MODE_PROGRAM ? mode | (mode & 0444) >> 2 : mode & ~0111U;
    if (fchown(fd, old->st_uid, old->st_gid) < 0 && errno != EPERM && errno != EINVAL)
        return -1;
    return fchmod(fd, mode);
}

static int stage_file(const struct commit *commit, const struct merge_step *step, const char *name)
{
    struct span bytes = step->result.bytes;
    if (step->result.mode == MODE_LINK) {
        cleanup_free char *target = xstrndup(bytes.data, bytes.len);
        return symlinkat(target, commit->staging, name);
    }
    cleanup_close int fd = openat(commit->staging, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                  step->result.mode == MODE_PROGRAM ? 0777 : 0666);
    if (fd < 0 || write_all(fd, bytes) < 0 || inherit_permissions(fd, step) < 0 ||
        (commit->count <= SINGLE_SYNCS_MAX && fsync(fd) < 0))
        return -1;
    return close(steal_fd(&fd));
}

static int stage(const struct commit *commit, struct error *err)
{
    cleanup_buf struct buf undo_list = { 0 };
    /* If a crash leaves the directory, `git add -A` must not take it in. */
    if (replace_file(commit->staging, ".gitignore", span_of("*\n"), 0644) < 0)
        return error_errno(err, "cannot write in %s/" STAGING_NAME, commit->tree->path);
    for (size_t i = 0; i < commit->count; i++) {
        const struct merge_step *step = commit->step[i];
        const struct staged_name name = staged_name("new", i);
        struct stat staged = { 0 };
        if (step->result.mode &&
            (stage_file(commit, step, name.text) < 0 ||
             fstatat(commit->staging, name.text, &staged, AT_SYMLINK_NOFOLLOW) < 0))
            return error_errno(err, "cannot write %s", step->change.path);
        undo_list_add(&undo_list, step, &staged);
    }
    if (undo_list_save(commit->staging, buf_span(&undo_list)) < 0)
        return error_errno(err, "cannot write in %s/" STAGING_NAME, commit->tree->path);
    cleanup_close int list = openat(commit->staging, UNDO_LIST, O_RDONLY | O_CLOEXEC);
    if ((commit->count <= SINGLE_SYNCS_MAX ? fsync(list) : syncfs(list)) < 0)
        return error_errno(err, "cannot write to the disk of %s", commit->tree->path);
    fsync(commit->staging);
    return 0;
}

/* It is checked after the move, when no editor can save over it any more. */
static bool is_as_it_was_read(int staging, const char *name, const struct stat *read)
{
    struct stat now;
    if (S_ISDIR(read->st_mode))
        return holds_only(staging, name, name, NULL);
    return fstatat(staging, name, &now, AT_SYMLINK_NOFOLLOW) == 0 && same_inode(&now, read) &&
           now.st_size == read->st_size && now.st_mode == read->st_mode &&
           same_time(now.st_mtim, read->st_mtim);
}

static int put_in_place(const struct commit *commit, size_t index, struct error *err)
{
    const struct merge_step *step = commit->step[index];
    const struct staged_name old = staged_name("old", index), new = staged_name("new", index);
    const char *path = step->change.path, *name;
    cleanup_close int dir = open_parent(commit->tree->fd, path, step->result.mode, &name, NULL);
    if (dir < 0)
        return error_errno(err, "cannot reach %s", path);
    if (step->present.st.st_mode) {
        if (move_to_free_name(dir, name, commit->staging, old.text) < 0)
            return error_errno(err, "cannot replace %s", path);
        if (!is_as_it_was_read(commit->staging, old.text, &step->present.st))
            return error_set(err, EAGAIN, "%s was edited during the apply", path);
    }
    if (step->result.mode && move_to_free_name(commit->staging, new.text, dir, name) < 0)
        return error_errno(err, "cannot make %s", path);
    return 0;
}

/*
 * The list is set aside before `finish` records the apply. A crash between the two leaves files
 * that the next apply finds merged already; the other order could record files that are not there.
 */
static int carry_out(const struct commit *commit, commit_fn *finish, void *context,
                     struct error *err)
{
    if (stage(commit, err) < 0)
        return -1;
    for (size_t i = 0; i < commit->count; i++)
        if (put_in_place(commit, i, err) < 0)
            return -1;
    if (renameat(commit->staging, UNDO_LIST, commit->staging, UNDO_LIST_DONE) < 0)
        return error_errno(err, "cannot write in %s/" STAGING_NAME, commit->tree->path);
    fsync(commit->staging);
    if (finish(context, err) == 0)
        return 0;
    renameat(commit->staging, UNDO_LIST_DONE, commit->staging, UNDO_LIST);
    return -1;
}

static int commit_or_undo(struct commit *commit, commit_fn *finish, void *context,
                          struct error *err)
{
    const int top = commit->tree->fd;
    if (mkdirat(top, STAGING_NAME, 0700) < 0 ||
        (commit->staging = openat(top, STAGING_NAME, O_RDONLY | O_NOFOLLOW | O_CLOEXEC)) < 0)
        return error_errno(err, "cannot write in %s", commit->tree->path);
    if (carry_out(commit, finish, context, err) < 0) {
        struct error cause = *err;
        if (undo_unfinished(commit->tree, err) < 0)
            return error_prefix(err, "%s", cause.text);
        return error_set(err, cause.code, "nothing was applied: %s", cause.text);
    }
    for (size_t i = 0; i < commit->count; i++)
        if (!commit->step[i]->result.mode)
            remove_empty_parents(top, commit->step[i]->change.path, 0);
    remove_tree(top, STAGING_NAME);
    return 0;
}

static int commit_in_child(struct commit *commit, commit_fn *finish, void *context,
                           struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start a process");
    cleanup_close int verdict = ends[0];
    pid_t pid = fork();
    if (pid == 0) {
        setsid();
        if (commit_or_undo(commit, finish, context, err) == 0)
            *err = (struct error){ 0 };
        _exit(write_all(ends[1], (struct span){ (const char *)err, sizeof *err }) < 0);
    }
    close_at(&ends[1]);
    if (pid < 0)
        return error_errno(err, "cannot start a process");
    bool has_verdict = read(verdict, err, sizeof *err) == sizeof *err;
    waitpid(pid, NULL, 0);
    if (has_verdict)
        return err->code ? -1 : 0;
    int undone = undo_unfinished(commit->tree, err);
    return undone < 0 ? -1
                      : error_set(err, EINTR, "the process that writes the files was killed; %s",
                                  undone ? "nothing was applied" : "apply again");
}

int commit_plan(const struct merge_plan *plan, commit_fn *finish, void *context, struct error *err)
{
    cleanup_free const struct merge_step **steps = xcalloc(plan->count, sizeof(void *));
    struct commit commit = { plan->tree, -1, steps };
    for (int deletes = 1; deletes >= 0; deletes--)
        for_each_step(step,
                      plan) if (step_writes(step) && (step->result.mode == MODE_ABSENT) == deletes)
            steps[commit.count++] = step;
    if (commit.count == 0)
        return finish(context, err);

    /* A signal takes effect once the outcome is whole. The child never lets one in. */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    fflush(NULL);
    int result = commit_in_child(&commit, finish, context, err);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return result;
}
