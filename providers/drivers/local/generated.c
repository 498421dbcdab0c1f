/* Settings that the system generates from its packages, or for all its users, in the shared copy.
 */
#include "providers/drivers/local/settings.h"

#include <glob.h>

enum {
    DEEPEST = 8
};

/* Each start looks at every file in these, so a large directory belongs in settings.c. */
static const char *const copied[] = {
    "/etc/{ld.so.cache,localtime,timezone,os-release,protocols,services,shells,mime.types}",
    "/etc/{fonts,papersize,xml,sgml,java-*,python3*}",
    "/etc/{ssl/cert.pem,ssl/openssl.cnf,pki/tls/cert.pem}",
};

void add_matches(struct words *paths, const char *pattern)
{
    glob_t found;
    glob(pattern, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        words_add(paths, found.gl_pathv[i]);
    globfree(&found);
}

void generated_settings_find(struct words *paths)
{
    for_each_row (pattern, copied)
        add_matches(paths, *pattern);
}

static void describe(int dir, const char *name, int depth, struct buf *out)
{
    struct stat st;
    if (depth > DEEPEST || fstatat(dir, name, &st, depth ? AT_SYMLINK_NOFOLLOW : 0) < 0)
        return;
    buf_printf(out, "%s %ju %jd %jd.%ld\n", name, (uintmax_t)st.st_ino, (intmax_t)st.st_size,
               (intmax_t)st.st_ctime, st.st_ctim.tv_nsec);
    cleanup_free char *itself = S_ISDIR(st.st_mode) ? xasprintf("%s/.", name) : NULL;
    cleanup_dir DIR *entries = itself ? open_dir(dir, itself) : NULL;
    for (struct dirent *entry; entries && (entry = next_entry(entries));)
        describe(dirfd(entries), entry->d_name, depth + 1, out);
}

void generated_setting_describe(const char *path, struct buf *out)
{
    describe(AT_FDCWD, path, 0, out);
}

/*
 * A link at the top, such as localtime, stays a link only if it leads to the host's programs,
 * which every sandbox sees. Any other is replaced by what it leads to.
 */
static bool stays_link(const char *path, int depth, char target[PATH_MAX])
{
    return depth ? link_target(path, target) : realpath(path, target) && is_among_programs(target);
}

static int copy_entry(int dir, const char *path, int depth);

static int copy_directory(int dir, const char *name, const char *path, int depth)
{
    cleanup_dir DIR *copy = put_directory(dir, name);
    if (!copy)
        return -1;
    for (struct dirent *entry; (entry = next_entry(copy));) {
        cleanup_free char *below = xasprintf("%s/%s", path, entry->d_name);
        if (lstat(below, &(struct stat){ 0 }) < 0)
            remove_tree(dirfd(copy), entry->d_name);
    }
    cleanup_dir DIR *original = opendir(path);
    for (struct dirent *entry; original && (entry = next_entry(original));) {
        cleanup_free char *below = xasprintf("%s/%s", path, entry->d_name);
        if (copy_entry(dirfd(copy), below, depth + 1) < 0)
            return -1;
    }
    return 0;
}

static int copy_entry(int dir, const char *path, int depth)
{
    const char *name = strrchr(path, '/') + 1;
    char target[PATH_MAX];
    struct stat st, old;
    bool is_link = stays_link(path, depth, target);
    bool is_open = !is_link && depth <= DEEPEST && stat(path, &st) == 0 && (st.st_mode & S_IROTH);
    if (is_open && S_ISDIR(st.st_mode) && (st.st_mode & S_IXOTH))
        return copy_directory(dir, name, path, depth);
    if (fstatat(dir, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(old.st_mode))
        remove_tree(dir, name);
    if (is_link)
        return put_link(dir, name, target);
    cleanup_buf struct buf bytes = { 0 };
    if (!is_open || !S_ISREG(st.st_mode) || read_file(AT_FDCWD, path, 16 * MIB, &bytes) < 0)
        return remove_tree(dir, name);
    return swap_file(dir, name, buf_span(&bytes), st.st_mode & S_IXOTH ? 0755 : 0644);
}

int generated_setting_copy(int copy, const char *path)
{
    cleanup_dir DIR *parent = put_parents(copy, path);
    cleanup_free char *real = realpath(path, NULL);
    if (!parent)
        return -1;
    if (!real || !is_open_to_all(real))
        return remove_tree(dirfd(parent), strrchr(path, '/') + 1);
    return copy_entry(dirfd(parent), path, 0);
}
