/* From the directories on a PATH to everything that their programs need. */
#include "providers/drivers/local/toolchains.h"
#include "providers/drivers/local/view.h"

#include <limits.h>
#include <linux/magic.h>
#include <sys/vfs.h>

enum {
    MOST_LINKS = 40 /* on the way to one file, as in the kernel */
};

struct tool_search {
    struct toolchains *found;
    char *home;
    struct words visited; /* real directories whose programs have been followed */
};

static const char *const library_dirs[] = { "lib", "lib64", "libexec" };

/* Version managers look for their files in $HOME, which is another directory inside. */
static const struct {
    const char *mark, *variable;
} managers[] = {
    { "libexec/pyenv", "PYENV_ROOT" },   { "libexec/rbenv", "RBENV_ROOT" },
    { "libexec/nodenv", "NODENV_ROOT" }, { "libexec/goenv", "GOENV_ROOT" },
    { "libexec/jenv", "JENV_ROOT" },
};

static bool has_entry(const char *dir, const char *name)
{
    cleanup_free char *path = xasprintf("%s/%s", dir, name);
    return access(path, F_OK) == 0;
}

static char *parent_of(const char *path)
{
    return xstrndup(path, (size_t)MAX(strrchr(path, '/') - path, 1));
}

static bool is_shown_anyway(const struct tool_search *search, const char *path)
{
    bool is_in_home = !streq(search->home, "/") && is_within(path, search->home);
    return (is_among_programs(path) && !is_in_home) || is_within(path, "/etc");
}

/* Notes each symbolic link on the way to `path`, since the sandbox must take the same way. */
static void add_links(struct tool_search *search, const char *path, int depth)
{
    for (const char *end = path; *end && depth < MOST_LINKS;) {
        end = strchrnul(end + 1, '/');
        cleanup_free char *step = xstrndup(path, (size_t)(end - path));
        char target[PATH_MAX] = "";
        if (readlink(step, target, sizeof target - 1) < 0)
            continue;
        cleanup_free char *parent = parent_of(step);
        cleanup_free char *dir = realpath(parent, NULL);
        if (!dir)
            return;
        cleanup_free char *link = xasprintf("%s%s", streq(dir, "/") ? "" : dir, strrchr(step, '/'));
        cleanup_free char *next =
            *target == '/' ? xstrdup(target) : xasprintf("%s/%s", dir, target);
        if (!is_shown_anyway(search, link))
            toolchains_add(search->found, TOOL_LINK, link, target);
        add_links(search, next, depth + 1);
    }
}

/* Whether it holds much besides one toolchain, as a home, ~/.local, /opt or a project does. */
static bool is_shared(const struct tool_search *search, const char *dir)
{
    return is_within(search->home, dir) || !strchr(dir + 1, '/') ||
           streq(strrchr(dir, '/'), "/.local") ||
           (has_entry(dir, ".git") && !has_entry(dir, "shims"));
}

static bool is_installation(const struct tool_search *search, const char *dir)
{
    bool has_libraries = is_within(dir, "/opt") || has_entry(dir, "shims");
    for_each_row (name, library_dirs)
        has_libraries |= has_entry(dir, *name);
    return has_libraries && !is_shared(search, dir);
}

static void add_installation(struct tool_search *search, const char *dir)
{
    toolchains_add(search->found, TOOL_INSTALLATION, dir, "");
    for_each_row (manager, managers)
        if (has_entry(dir, manager->mark))
            toolchains_add(search->found, TOOL_VARIABLE, manager->variable, dir);
}

/* What `pip install --user` and `npm --prefix ~/.local` install has its code in lib. */
static void add_user_libraries(struct tool_search *search, const char *prefix)
{
    cleanup_free char *lib = xasprintf("%s/lib", prefix);
    cleanup_dir DIR *entries = open_dir(AT_FDCWD, lib);
    if (entries)
        toolchains_add(search->found, TOOL_WHOLE, lib, "");
    for (struct dirent *entry; entries && (entry = next_entry(entries));)
        if (after_prefix(entry->d_name, "python"))
            toolchains_add(search->found, TOOL_VARIABLE, "PYTHONUSERBASE", prefix);
}

/* The programs beside rustup only start those that it keeps in a directory of its own. */
static void add_rustup(struct tool_search *search, const char *bin)
{
    cleanup_free char *hidden = xasprintf("%s/../../.rustup", bin);
    cleanup_free char *plain = xasprintf("%s/../../rustup", bin);
    cleanup_free char *usual = xasprintf("%s/.rustup", search->home);
    const char *places[] = { getenv("RUSTUP_HOME"), hidden, plain, usual };
    for_each_row (place, places) {
        cleanup_free char *real = *place ? realpath(*place, NULL) : NULL;
        if (!real || !has_entry(real, "toolchains") || is_shared(search, real))
            continue;
        if (!is_shown_anyway(search, real))
            add_installation(search, real);
        toolchains_add(search->found, TOOL_VARIABLE, "RUSTUP_HOME", real);
        return;
    }
}

static bool is_named_for_programs(const char *dir)
{
    static const char *const names[] = { "/bin", "/sbin", "/shims", "/condabin" };
    return word_index(strrchr(dir, '/'), names, ARRAY_LEN(names)) >= 0;
}

static void add_directory(struct tool_search *search, const char *dir);

static void follow_program(struct tool_search *search, const char *path, bool may_be_script);

static void follow_interpreter(struct tool_search *search, const char *script)
{
    char line[PATH_MAX] = "";
    cleanup_close int fd = open(script, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || read(fd, line, sizeof line - 1) < 2 || !after_prefix(line, "#!"))
        return;
    char *interpreter = line + 2 + strspn(line + 2, " \t");
    interpreter[strcspn(interpreter, " \t\r\n")] = '\0';
    if (*interpreter != '/' || is_shown_anyway(search, interpreter))
        return;
    /* The Python of a virtual environment is a link, and finds its packages from where that is. */
    cleanup_free char *parent = parent_of(interpreter);
    cleanup_free char *dir = realpath(parent, NULL);
    if (dir && has_entry(dir, "../pyvenv.cfg"))
        add_directory(search, dir);
    follow_program(search, interpreter, false);
}

static void follow_program(struct tool_search *search, const char *path, bool may_be_script)
{
    struct stat st;
    cleanup_free char *real = realpath(path, NULL);
    if (!real || stat(real, &st) < 0 || !S_ISREG(st.st_mode) || !(st.st_mode & S_IXUSR))
        return;
    if (!is_shown_anyway(search, path) || !is_shown_anyway(search, real))
        add_links(search, path, 0);
    if (is_shown_anyway(search, real))
        return;
    cleanup_free char *dir = parent_of(real);
    cleanup_free char *prefix = parent_of(dir);
    if (is_installation(search, is_named_for_programs(dir) ? prefix : dir))
        add_directory(search, dir);
    else if (!toolchains_cover(search->found, real))
        toolchains_add(search->found, TOOL_WHOLE, real, "");
    if (may_be_script)
        follow_interpreter(search, real);
}

static void add_directory(struct tool_search *search, const char *dir)
{
    if (word_index(dir, (const char *const *)search->visited.word, search->visited.count) >= 0)
        return;
    words_add(&search->visited, dir);
    bool is_systems = is_shown_anyway(search, dir);
    cleanup_free char *prefix = is_named_for_programs(dir) ? parent_of(dir) : xstrdup(dir);
    if (!is_systems && !toolchains_cover(search->found, dir)) {
        if (is_installation(search, prefix))
            add_installation(search, prefix);
        else
            toolchains_add(search->found, TOOL_PROGRAMS, dir, "");
        if (streq(strrchr(prefix, '/'), "/.local"))
            add_user_libraries(search, prefix);
    }
    if (has_entry(dir, "rustup"))
        add_rustup(search, dir);
    cleanup_dir DIR *entries = open_dir(AT_FDCWD, dir);
    for (struct dirent *entry; entries && (entry = next_entry(entries));) {
        cleanup_free char *path = xasprintf("%s/%s", dir, entry->d_name);
        if (entry->d_name[0] != '.' && (!is_systems || entry->d_type != DT_REG))
            follow_program(search, path, true);
    }
}

/* WSL puts the directories of Windows on PATH, and none of their programs could run inside. */
static bool is_usable(const struct tool_search *search, const char *dir)
{
    struct statfs system;
    return has_entry(dir, ".") && !is_within(search->home, dir) &&
           check_mount_point(dir, &(struct error){ 0 }) == 0 && statfs(dir, &system) == 0 &&
           system.f_type != V9FS_MAGIC;
}

void toolchains_find(const char *search_path, struct toolchains *all)
{
    const char *home = getenv("HOME") ?: "/";
    struct tool_search search = { all, realpath(home, NULL) ?: xstrdup("/") };
    cleanup_free char *whole = xasprintf("%s:" SYSTEM_PATH, search_path);
    cleanup_words struct words listed = { 0 };
    cleanup_buf struct buf inside = { 0 };
    for (char *rest = whole, *entry; (entry = strsep(&rest, ":"));) {
        cleanup_free char *dir =
            after_prefix(entry, "~/") ? xasprintf("%s%s", home, entry + 1) : xstrdup(entry);
        cleanup_free char *real =
            *dir == '/' ? resolve_source(dir, true, &(struct error){ 0 }) : NULL;
        if (!real || !is_usable(&search, real) ||
            word_index(dir, (const char *const *)listed.word, listed.count) >= 0)
            continue;
        words_add(&listed, dir);
        buf_printf(&inside, "%s%s", inside.len ? ":" : "", dir);
        add_links(&search, dir, 0);
        add_directory(&search, real);
    }
    toolchains_add(all, TOOL_VARIABLE, "PATH", buf_string(&inside));
    words_free(&search.visited);
    free(search.home);
}
