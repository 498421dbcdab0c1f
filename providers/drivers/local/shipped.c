#include "providers/drivers/local/settings.h"

#include <md5.h>

static bool is_reserved(const char *path, const struct words *reserved)
{
    for (size_t i = 0; i < reserved->count; i++)
        if (is_within(path, reserved->word[i]))
            return true;
    return false;
}

bool is_open_to_all(const char *path)
{
    cleanup_free char *step = xstrdup(path);
    struct stat st;
    for (char *slash; (slash = strrchr(step, '/')); *slash = '\0')
        if (stat(step, &st) < 0 || !(st.st_mode & S_IROTH))
            return false;
    return true;
}

static int copy_if_unchanged(int copy, const char *path, const char *shipped_sum)
{
    struct stat st;
    char sum[MD5_DIGEST_STRING_LENGTH];
    cleanup_buf struct buf bytes = { 0 };
    if (lstat(path, &st) < 0 || !S_ISREG(st.st_mode) || !is_open_to_all(path) ||
        read_file(AT_FDCWD, path, 16 * MIB, &bytes) < 0 ||
        !after_prefix(shipped_sum, MD5Data((const uint8_t *)buf_string(&bytes), bytes.len, sum)))
        return 0;
    cleanup_dir DIR *parent = put_parents(copy, path);
    if (!parent)
        return -1;
    return swap_file(dirfd(parent), strrchr(path, '/') + 1, buf_span(&bytes),
                     st.st_mode & S_IXOTH ? 0755 : 0644);
}

/* Under "Conffiles:", each line of the database is " PATH MD5", and at times a word more. */
static int copy_files(int copy, const struct words *reserved)
{
    cleanup_buf struct buf database = { 0 };
    read_file(AT_FDCWD, PACKAGE_DATABASE, 256 * MIB, &database);
    bool is_in_list = false;
    for (char *rest = buf_string(&database), *line; (line = strsep(&rest, "\n"));) {
        if (*line != ' ')
            is_in_list = streq(line, "Conffiles:");
        if (!is_in_list || !after_prefix(line++, " /etc/"))
            continue;
        const char *path = strsep(&line, " ");
        if (line && !is_reserved(path, reserved) && copy_if_unchanged(copy, path, line) < 0)
            return -1;
    }
    return 0;
}

/* Packages make their links in scripts, so no database has them. A link shows only a name. */
static void update_names(int parent, const char *name, const char *host,
                         const struct words *reserved)
{
    cleanup_dir DIR *copied = open_dir(parent, name);
    for (struct dirent *entry; copied && (entry = next_entry(copied));) {
        cleanup_free char *path = xasprintf("%s/%s", host, entry->d_name);
        if (is_reserved(path, reserved))
            continue;
        if (lstat(path, &(struct stat){ 0 }) < 0)
            remove_tree(dirfd(copied), entry->d_name);
        else
            update_names(dirfd(copied), entry->d_name, path, reserved);
    }
    cleanup_dir DIR *original = copied ? open_dir(AT_FDCWD, host) : NULL;
    for (struct dirent *entry; original && (entry = next_entry(original));) {
        cleanup_free char *path = xasprintf("%s/%s", host, entry->d_name);
        char target[PATH_MAX];
        if (!is_reserved(path, reserved) && link_target(path, target))
            put_link(dirfd(copied), entry->d_name, target);
    }
}

int shipped_settings_copy(int copy, const struct words *reserved)
{
    if (copy_files(copy, reserved) < 0)
        return -1;
    update_names(copy, ".", "/etc", reserved);
    return 0;
}
