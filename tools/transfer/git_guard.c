#include "tools/transfer/git_guard.h"

#include "common/git/guard.h"
#include "tools/sbxfs/mount_table.h"
#include "tools/sbxfs/visible.h"
#include "tools/transfer/progress.h"

#define TRUST "; trust=git would let it through"

enum {
    START_BYTES = 256,
    FILTERED_LIMIT = 256 * MIB,
};

static struct {
    const char *inside, *destination;
    char *top; /* the resolved path of the tree's top on the host, once that exists */
} pull;

void git_guard_begin(const char *inside, const char *destination)
{
    pull.inside = inside;
    pull.destination = destination;
}

/* The whole path on the host counts, since the destination may itself be in a repository. */
static enum git_role role_of(const struct folder *folder, const char *name, mode_t mode)
{
    const struct folder *top = folder;
    while (top->depth > 1)
        top = top->parent;
    if (!pull.top)
        pull.top = resolved_path(top->name);
    cleanup_buf struct buf path = { 0 };
    buf_printf(&path, "%s/", pull.top ? pull.top : pull.destination);
    folder_path(folder, name, &path);
    return git_role_at(buf_string(&path), mode);
}

const char *git_guard_rejects(const struct folder *folder, const struct item *item)
{
    enum git_role role = S_ISDIR(item->mode) ? GIT_NONE : role_of(folder, item->name, item->mode);
    if (role == GIT_SYMLINK)
        return "git on this machine would follow this link" TRUST;
    return git_mode_shown(role, item->mode) != item->mode ? "git on this machine would run it" TRUST
                                                          : NULL;
}

bool git_guard_rewrites(const struct folder *folder, const char *name)
{
    return git_is_rewritten(role_of(folder, name, S_IFREG));
}

static void tell(const struct draft *draft, const char *what, const char *why)
{
    cleanup_buf struct buf path = { 0 };
    cleanup_free char *text = xasprintf("%s: %s" TRUST, what, why);
    folder_path(draft->folder, draft->item->name, &path);
    progress_hide();
    say_of_path(buf_string(&path), text);
}

static int read_draft(const struct draft *draft, bool is_whole, struct buf *text)
{
    if (is_whole)
        return read_file(draft->folder->fd, draft->name, FILTERED_LIMIT, text);
    cleanup_close int fd = openat(draft->folder->fd, draft->name, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, buf_room(text, START_BYTES), START_BYTES);
    text->len = (size_t)MAX(got, 0);
    return got < 0 ? -1 : 0;
}

int git_guard_inspect(struct draft *draft, struct error *err)
{
    enum git_role role = role_of(draft->folder, draft->item->name, S_IFREG);
    if (role == GIT_NONE)
        return 1;
    cleanup_buf struct buf text = { 0 };
    cleanup_buf struct buf safe = { 0 };
    cleanup_buf struct buf dir = { 0 };
    if (read_draft(draft, git_is_filtered(role), &text) < 0)
        return draft_error(draft, "check", err);
    folder_path(draft->folder, "", &dir);
    dir.len -= dir.len > 0; /* its final slash */
    const struct git_place place = { buf_string(&dir), pull.inside, pull.top ?: pull.destination };
    struct error why;
    if (git_show(role, &place, buf_span(&text), &safe, &why) < 0) {
        tell(draft, "left out", why.text);
        return 0;
    }
    if (safe.len == text.len && memcmp(buf_string(&safe), buf_string(&text), text.len) == 0)
        return 1;
    if (draft->fd < 0) {
        tell(draft, "left out", "git would obey it, and it is a hard link");
        return 0;
    }
    if (ftruncate(draft->fd, 0) < 0 || pwrite_all(draft->fd, buf_span(&safe), 0) < 0)
        return draft_error(draft, "write", err);
    if (strstr(buf_string(&safe), GIT_WITHHELD))
        tell(draft, "some lines are disabled", "git on this machine would obey them");
    return 1;
}
