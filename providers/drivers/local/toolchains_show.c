/*
 * What is left out of a toolchain. A directory with something to leave out is rebuilt from its
 * other entries. Covering the file instead would last only until an editor on the host replaced it.
 */
#include "providers/drivers/local/credentials.h"
#include "providers/drivers/local/toolchains.h"
#include "providers/drivers/local/view.h"

#include <limits.h>

enum {
    DEEPEST = 8, /* directories below a toolchain's own that are searched for credentials */
};

enum tool_role {
    ROLE_CODE, /* it is shown without a look inside */
    ROLE_PRIVATE,
    ROLE_INSTALLATION,
    ROLE_INSTALLATIONS,
    ROLE_SETTINGS,
    ROLE_BIN,
    ROLE_ONLY_PROGRAMS,
};

/* The directories of an installation that are not just code. */
static const struct {
    const char *name;
    enum tool_role role;
} parts[] = {
    { "bin", ROLE_BIN },
    { "etc", ROLE_SETTINGS },
    { "conf", ROLE_SETTINGS },
    { "config", ROLE_SETTINGS },
    { "init.d", ROLE_SETTINGS },
    { "condarc.d", ROLE_SETTINGS },
    { "conda-meta", ROLE_SETTINGS },
    { "versions", ROLE_INSTALLATIONS },
    { "envs", ROLE_INSTALLATIONS },
    { "var", ROLE_PRIVATE },
    { "log", ROLE_PRIVATE },
    { "logs", ROLE_PRIVATE },
    { "pkgs", ROLE_PRIVATE },
    { "secrets", ROLE_PRIVATE },
};

struct tool_walk {
    const char *root, *reached; /* the toolchain on the host, and where bubblewrap finds it */
    struct words *argv;
};

static bool is_record_of_package(const char *path)
{
    return strstr(path, "/conda-meta/") && streq(strrchr(path, '.') ?: "", ".json");
}

/* Of a large file only the start is read. A compiled program ends there, at its first NUL. */
static bool file_holds_credential(const char *path, const struct stat *st)
{
    static char text[64 * KIB];
    cleanup_close int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    ssize_t len = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    if (len < 0)
        return true;
    text[len] = '\0';
    bool is_script = (st->st_mode & S_IXUSR) || strstr(path, "/bin/");
    return holds_credential(text, is_script);
}

static enum tool_role role_of(const char *path, const struct stat *st, const struct stat *parent,
                              enum tool_role within)
{
    const char *name = strrchr(path, '/') + 1;
    bool is_program = S_ISREG(st->st_mode) && (st->st_mode & S_IXUSR);
    bool is_kept_from_others = (parent->st_mode & S_IROTH) && !(st->st_mode & S_IROTH);
    if (S_ISLNK(st->st_mode))
        return ROLE_CODE;
    if (*name == '.' || (!is_program && (within == ROLE_ONLY_PROGRAMS || is_kept_from_others)))
        return ROLE_PRIVATE;
    if (S_ISREG(st->st_mode))
        return !is_record_of_package(path) && file_holds_credential(path, st) ? ROLE_PRIVATE
                                                                              : ROLE_CODE;
    if (!S_ISDIR(st->st_mode))
        return ROLE_PRIVATE;
    if (within == ROLE_INSTALLATIONS)
        return ROLE_INSTALLATION;
    for_each_row (part, parts)
        if (within == ROLE_INSTALLATION && streq(name, part->name))
            return part->role;
    return within == ROLE_SETTINGS ? ROLE_SETTINGS : ROLE_CODE;
}

static void add_words(const struct tool_walk *walk, const char *how, const char *from,
                      const char *path)
{
    words_add(walk->argv, how);
    if (from)
        words_add(walk->argv, from);
    words_add(walk->argv, path);
}

static void show_whole(const struct tool_walk *walk, const char *path)
{
    char target[PATH_MAX] = "";
    cleanup_free char *source = xasprintf("%s%s", walk->reached, path + strlen(walk->root));
    if (readlink(path, target, sizeof target - 1) > 0)
        add_words(walk, "--symlink", target, path);
    else
        add_words(walk, "--ro-bind-try", source, path);
}

/* Gives whether all of it is shown. */
static bool show_part(const struct tool_walk *walk, const char *path, enum tool_role role,
                      int depth)
{
    if (role == ROLE_PRIVATE || is_ours(path) || depth > DEEPEST)
        return false;
    if (role == ROLE_CODE && !holds_ours(path)) {
        show_whole(walk, path);
        return true;
    }
    struct stat dir, st;
    cleanup_dir DIR *entries = open_dir(AT_FDCWD, path);
    if (!entries || fstat(dirfd(entries), &dir) < 0)
        return false;
    size_t before = walk->argv->count;
    /* A later login would write its file into the top directory, so that is always rebuilt. */
    bool is_whole = depth > 0 || role != ROLE_INSTALLATION;
    add_words(walk, "--dir", NULL, path);
    for (struct dirent *entry; (entry = next_entry(entries));) {
        cleanup_free char *child = xasprintf("%s/%s", path, entry->d_name);
        is_whole &= !is_ours(child) && lstat(child, &st) == 0 &&
                    show_part(walk, child, role_of(child, &st, &dir, role), depth + 1);
    }
    if (!is_whole)
        return false;
    while (walk->argv->count > before)
        free(walk->argv->word[--walk->argv->count]);
    show_whole(walk, path);
    return true;
}

int tool_show(struct jail *jail, const struct tool *tool, struct error *err)
{
    if (tool->kind == TOOL_LINK) {
        jail_add(jail, "--symlink", tool->value, tool->path);
        return 0;
    }
    /* One that has been removed since, or replaced by a link, is no longer there to show. */
    struct stat st;
    cleanup_free char *real = resolve_again(tool->path, true, &(struct error){ 0 });
    if (!real || stat(real, &st) < 0 || (S_ISREG(st.st_mode) && file_holds_credential(real, &st)))
        return 0;
    struct tool_walk walk = { real, jail_reach(jail, real, !(st.st_mode & S_IROTH), err),
                              &jail->argv };
    if (!walk.reached)
        return error_prefix(err, "tools");
    show_part(&walk, real,
              tool->kind == TOOL_INSTALLATION ? ROLE_INSTALLATION
              : tool->kind == TOOL_PROGRAMS   ? ROLE_ONLY_PROGRAMS
                                              : ROLE_CODE,
              0);
    return 0;
}
