/* What git makes of a file, going by its path alone. */
#include "common/git/parts.h"

/* The directories of NAME.git that belong to the repository. Any other is left alone. */
static const char bare_dirs[] =
    "branches hooks info logs modules objects rebase-apply rebase-merge "
    "refs remotes sequencer worktrees";

/* Any directory of a repository may be taken for its top, so these hold at every depth. */
static const struct rule {
    const char *names;
    enum git_role role;
    enum git_role parent; /* GIT_NONE for any */
} dir_rules[] = {
    { "hooks", GIT_HOOKS_DIR },
    { "rebase-apply rebase-merge sequencer", GIT_STATE_DIR },
    { "branches remotes", GIT_REMOTES_DIR },
    { 0 },
}, file_rules[] = {
    { "config config.worktree", GIT_CONFIG },
    { "gitdir", GIT_GITDIR },
    { "commondir", GIT_COMMONDIR },
    { "alternates", GIT_ALTERNATES },
    { "opts", GIT_CONFIG, GIT_STATE_DIR },
    { "git-rebase-todo git-rebase-todo.backup todo done", GIT_TODO, GIT_STATE_DIR },
    { "strategy", GIT_STRATEGY, GIT_STATE_DIR },
    { "apply-opt", GIT_APPLY_OPTIONS, GIT_STATE_DIR },
    { 0 },
};

static bool has_suffix(struct span name, const char *suffix)
{
    size_t len = strlen(suffix);
    return name.len >= len && starts_with(span_after(name, name.len - len), suffix);
}

static enum git_role find_rule(const struct rule *rule, enum git_role parent, struct span name)
{
    for (; rule->names; rule++)
        if ((!rule->parent || rule->parent == parent) && is_listed_word(rule->names, name))
            break;
    return rule->role;
}

static bool is_index_name(struct span name)
{
    return starts_with(name, "index") || starts_with(name, "sharedindex") ||
           starts_with(name, "next-index") || is_word(name, "patch-merge-index");
}

static enum git_role role_of_dir(enum git_role parent, struct span name)
{
    if (is_word(name, ".git"))
        return GIT_DIR;
    if (!parent || (parent == GIT_BARE_DIR && !is_listed_word(bare_dirs, name)))
        return has_suffix(name, ".git") ? GIT_BARE_DIR : GIT_NONE;
    enum git_role role = find_rule(dir_rules, parent, name);
    return role ? role : GIT_DIR;
}

static enum git_role role_of_file(enum git_role parent, struct span name)
{
    if (is_word(name, ".git"))
        return GIT_GITFILE;
    if (!parent && is_word(name, "HEAD"))
        return GIT_STRAY_HEAD;
    if (!parent)
        return has_suffix(name, ".git") ? GIT_DATA : GIT_NONE;
    if (parent == GIT_HOOKS_DIR && !has_suffix(name, ".sample") && !is_index_name(name) &&
        !find_rule(file_rules, parent, name))
        return GIT_HOOK;
    /* Git writes NAME.lock and then renames it, which must not change its role. */
    if (has_suffix(name, ".lock"))
        name.len -= strlen(".lock");
    enum git_role role = find_rule(file_rules, parent, name);
    if (role || parent == GIT_REMOTES_DIR)
        return role ? role : GIT_REMOTE;
    return is_index_name(name) ? GIT_INDEX : GIT_DATA;
}

static enum git_role role_of(enum git_role parent, struct span name, mode_t mode)
{
    if (S_ISDIR(mode))
        return role_of_dir(parent, name);
    if (S_ISREG(mode))
        return role_of_file(parent, name);
    bool is_read_by_git = role_of_dir(parent, name) || is_word(name, "HEAD") ||
                          git_is_filtered(role_of_file(parent, name));
    return S_ISLNK(mode) && is_read_by_git ? GIT_SYMLINK : GIT_NONE;
}

enum git_role git_role_of(enum git_role parent, const char *name, mode_t mode)
{
    return role_of(parent, span_of(name), mode);
}

static struct span take_part(const char **path)
{
    struct span part = { *path, strcspn(*path, "/") };
    *path += part.len + strspn(*path + part.len, "/");
    return part;
}

enum git_role git_role_at(const char *path, mode_t mode)
{
    enum git_role role = GIT_NONE;
    while (*path) {
        struct span part = take_part(&path);
        if (part.len && !is_word(part, "."))
            role = role_of(role, part, *path ? S_IFDIR : mode);
    }
    return role;
}

const char *innermost_repository(const char *dir)
{
    const char *found = "";
    while (*dir) {
        struct span part = take_part(&dir);
        if (has_suffix(part, ".git"))
            found = part.data;
    }
    return git_role_at(found, S_IFDIR) ? found : "";
}
