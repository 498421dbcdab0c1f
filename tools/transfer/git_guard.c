/*
 * Git takes any directory for a repository, whatever its name, once it has HEAD and a few other
 * entries. So every directory with a HEAD is guarded. An honest sender sorts names by their bytes,
 * which puts HEAD before all that git obeys, and a HEAD that comes later is rejected.
 */
#include "tools/transfer/git_guard.h"

#include "common/git/git.h"
#include "common/protocol.h"
#include "common/text.h"
#include "tools/sbxfs/command.h"
#include "tools/transfer/progress.h"

#include <fnmatch.h>
#include <strings.h>

#define TRUST "; trust=git would let it through"

enum {
    CONFIG_LIMIT = 4 * MIB
};

static const char *const obeyed_names[] = { "config", "config.worktree", "commondir",
                                            "hooks",  "rebase-merge",    "rebase-apply" };

static bool is_named(const char *name, const char *wanted)
{
    return strcasecmp(name, wanted) == 0;
}

static bool has_entry(const struct folder *folder, const char *name)
{
    struct stat st;
    return folder->fd >= 0 && fstatat(folder->fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool has_head(const struct folder *folder)
{
    struct stat st;
    return folder->fd >= 0 && fstatat(folder->fd, "HEAD", &st, AT_SYMLINK_NOFOLLOW) == 0 &&
           !S_ISDIR(st.st_mode);
}

static bool is_guarded(const struct folder *folder)
{
    return is_named(folder->name, ".git") || has_head(folder);
}

static bool is_obeyed(const char *name)
{
    for_each_row (obeyed, obeyed_names)
        if (is_named(name, *obeyed))
            return true;
    return false;
}

static bool is_late_head(const struct folder *folder, const struct item *item)
{
    if (!is_named(item->name, "HEAD") || S_ISDIR(item->mode) || has_head(folder))
        return false;
    for_each_row (obeyed, obeyed_names)
        if (has_entry(folder, *obeyed))
            return true;
    return false;
}

static bool is_in_hooks(const struct folder *folder)
{
    while (folder->depth > 1 && !(is_named(folder->name, "hooks") && is_guarded(folder->parent)))
        folder = folder->parent;
    return folder->depth > 1;
}

const char *git_guard_rejects(const struct folder *folder, const struct item *item)
{
    const char *name = item->name;
    bool is_program = S_ISLNK(item->mode) || (S_ISREG(item->mode) && item->mode & 0111);
    if (is_program && is_in_hooks(folder) && fnmatch("*.sample", name, 0) != 0)
        return "git on this machine would run it" TRUST;
    if (is_late_head(folder, item))
        return "it would make a repository of files that were not checked" TRUST;
    if (is_named(name, ".git") && !S_ISDIR(item->mode) && !S_ISREG(item->mode))
        return "it would lead git on this machine to another repository" TRUST;
    if (!is_obeyed(name) || !is_guarded(folder))
        return NULL;
    bool is_rebase = strncasecmp(name, "rebase-", strlen("rebase-")) == 0;
    return S_ISLNK(item->mode) || S_ISFIFO(item->mode) || (is_rebase && S_ISDIR(item->mode))
               ? "git on this machine would obey it" TRUST
               : NULL;
}

bool git_guard_edits(const struct folder *folder, const char *name)
{
    return is_named(name, ".git") || (is_obeyed(name) && strchr("cC", *name) && is_guarded(folder));
}

/* Settings that describe a repository and start no program. */
static bool is_harmless_setting(const char *key, const char *value)
{
    static const char *const patterns[] = {
        "core.repositoryformatversion",
        "core.bare",
        "core.filemode",
        "core.symlinks",
        "core.ignorecase",
        "core.precomposeunicode",
        "core.logallrefupdates",
        "core.autocrlf",
        "core.eol",
        "core.checkstat",
        "core.trustctime",
        "core.sparsecheckout*",
        "extensions.objectformat",
        "extensions.refstorage",
        "extensions.worktreeconfig",
        "user.name",
        "user.email",
        "remote.*.url",
        "remote.*.fetch",
        "branch.*.remote",
        "branch.*.merge",
        "submodule.*.url",
        "submodule.*.active",
    };
    for_each_row (pattern, patterns)
        if (fnmatch(*pattern, key, 0) == 0)
            return !strstr(value, "::") && *value != '-';
    return false;
}

static void add_escaped(struct buf *out, const char *text, size_t len)
{
    for (size_t i = 0; i < len; i++)
        buf_printf(out, "%s%c", strchr("\\\"\n", text[i]) ? "\\" : "",
                   text[i] == '\n' ? 'n' : text[i]);
}

static void add_setting(struct buf *out, const char *key, const char *value)
{
    const char *first_dot = strchr(key, '.'), *last_dot = strrchr(key, '.');
    buf_printf(out, "[%.*s", (int)(first_dot - key), key);
    if (last_dot != first_dot) {
        buf_puts(out, " \"");
        add_escaped(out, first_dot + 1, (size_t)(last_dot - first_dot - 1));
        buf_putc(out, '"');
    }
    buf_printf(out, "]\n\t%s = \"", last_dot + 1);
    add_escaped(out, value, strlen(value));
    buf_puts(out, "\"\n");
}

/* Gives whether anything was dropped. A file that git cannot be asked about is dropped whole. */
static bool filter_config(struct span text, struct buf *kept)
{
    cleanup_buf struct buf settings = { 0 };
    if (!memchr(text.data, '[', text.len))
        return false; /* without a section it sets nothing, and may be a branch named config */
    bool is_changed = git_run(&(struct git_call){ .input = text, .output = &settings },
                              GIT_ARGS("config", "--no-includes", "--file", "-", "--list", "-z"),
                              &(struct error){ 0 }) < 0;
    struct span rest = buf_span(&settings);
    for (const char *setting; (setting = list_next(&rest));) {
        const char *end = strchrnul(setting, '\n'), *value = *end ? end + 1 : "true";
        cleanup_free char *key = xstrndup(setting, (size_t)(end - setting));
        if (is_harmless_setting(key, value))
            add_setting(kept, key, value);
        else
            is_changed = true;
    }
    return is_changed;
}

/* A submodule's .git file leads up a few levels and down again, without leaving the tree. */
static bool leads_within(const char *text, const struct folder *folder)
{
    const char *path = after_prefix(text, "gitdir: ");
    unsigned depth = folder->depth;
    for (; path && after_prefix(path, "../") && depth > 1; depth--)
        path += strlen("../");
    return path && after_prefix(path, ".git/") && !strstr(path, "..");
}

/* Gives whether `text` must not be kept, and then what may be is in `kept`. */
static bool filter(const struct folder *folder, const char *name, struct buf *text,
                   struct buf *kept)
{
    if (is_named(name, ".git"))
        return !leads_within(buf_string(text), folder);
    if (is_named(name, "commondir"))
        return !streq(buf_string(text), "../..\n") || folder->depth < 3 ||
               !is_named(folder->parent->parent->name, ".git");
    return filter_config(buf_span(text), kept);
}

int git_guard_edit(struct draft *draft, struct error *err)
{
    cleanup_buf struct buf text = { 0 };
    cleanup_buf struct buf kept = { 0 };
    cleanup_buf struct buf path = { 0 };
    if (read_file(draft->folder->fd, draft->name, CONFIG_LIMIT, &text) < 0)
        return draft_error(draft, "check", err);
    if (!filter(draft->folder, draft->item->name, &text, &kept))
        return 1;
    if (ftruncate(draft->fd, 0) < 0 || pwrite_all(draft->fd, buf_span(&kept), 0) < 0)
        return draft_error(draft, "write", err);
    folder_path(draft->folder, draft->item->name, &path);
    progress_hide();
    say("left out %s%s: git on this machine would obey it" TRUST, kept.len ? "part of " : "",
        buf_string(&path));
    return kept.len > 0;
}
