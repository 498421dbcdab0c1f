#include "providers/drivers/local/settings.h"

#include "providers/driver.h"

#define INSIDE_COPY INSIDE_OURS "/shared-etc"

/*
 * Directories that the system generates from its packages, or for all its users. They are mounted
 * because they are large, or because a running sandbox must see a change at once. Each mount slows
 * a start, so anything else belongs in generated.c.
 */
static const char *const mounted[] = {
    "/etc/{alternatives,texmf,crypto-policies}",
    "/etc/{ssl/certs,ca-certificates/extracted,pki/tls/certs,pki/ca-trust}",
    "/var/lib/{dpkg,rpm,pacman/local,texmf,ghc,gems,sgml-base}",
    "/var/cache/{man,fontconfig}",
};

/*
 * Nothing can be put into the copy, which is read-only. So a directory in which something else is
 * to be put is made in the sandbox, and its entries are linked one by one.
 */
static void link_entries(struct jail *jail, const char *copy, const char *below,
                         const struct words *taken)
{
    cleanup_free char *dir = xasprintf("%s%s", copy, below);
    cleanup_dir DIR *entries = open_dir(AT_FDCWD, dir);
    for (struct dirent *entry; entries && (entry = next_entry(entries));) {
        cleanup_free char *name = xasprintf("%s/%s", below, entry->d_name);
        cleanup_free char *inside = xasprintf("/etc%s", name);
        cleanup_free char *target = xasprintf(INSIDE_COPY "%s", name);
        bool is_taken = false, holds_taken = false;
        for (size_t i = 0; i < taken->count; i++) {
            is_taken |= is_within(inside, taken->word[i]);
            holds_taken |= is_within(taken->word[i], inside);
        }
        if (is_taken || entry->d_name[0] == '.')
            continue;
        if (holds_taken)
            link_entries(jail, copy, name, taken);
        else
            jail_add(jail, "--symlink", target, inside);
    }
}

static void find_mounted(struct words *found)
{
    cleanup_words struct words matches = { 0 };
    for_each_row (pattern, mounted)
        add_matches(&matches, *pattern);
    struct stat st;
    for (size_t i = 0; i < matches.count; i++)
        if (stat(matches.word[i], &st) == 0 && S_ISDIR(st.st_mode))
            words_add(found, matches.word[i]);
}

static bool takes_part_of_etc(const struct words *taken)
{
    for (size_t i = 0; i < taken->count; i++)
        if (is_within(taken->word[i], "/etc"))
            return true;
    return false;
}

/* The host's directories are read-only, so no mount point can be made in one. */
static int check_mount_points(const struct words *taken, const struct words *found,
                              struct error *err)
{
    for (size_t i = 0; i < taken->count; i++) {
        const char *path = taken->word[i], *around = NULL;
        for (size_t j = 0; j < found->count; j++)
            around = is_within(path, found->word[j]) ? found->word[j] : around;
        for (size_t j = 0; around && j < taken->count; j++)
            if (is_within(path, taken->word[j]) && !streq(path, taken->word[j]))
                around = NULL;
        if (around && lstat(path, &(struct stat){ 0 }) < 0 && errno == ENOENT)
            return error_set(err, EINVAL,
                             "cannot add %.200s, since %s is the host's own directory and is "
                             "read-only: choose another path, or give a volume for all of %s",
                             path, around, around);
    }
    return 0;
}

int settings_show(struct jail *jail, struct words *taken, bool has_real_names, struct error *err)
{
    bool is_linked = takes_part_of_etc(taken);
    cleanup_words struct words found = { 0 };
    cleanup_words struct words in_etc = { 0 };
    find_mounted(&found);
    if (check_mount_points(taken, &found, err) < 0)
        return -1;
    if (has_real_names) {
        words_add(taken, "/etc/hosts");
        words_add(taken, "/etc/resolv.conf");
    }
    for (size_t i = 0; i < found.count; i++) {
        words_add(taken, found.word[i]);
        if (is_within(found.word[i], "/etc"))
            words_add(&in_etc, found.word[i]);
    }
    cleanup_free char *copy =
        xasprintf("%s/local/.etc%s", mount_state_path(), has_real_names ? "-real-names" : "");
    if (settings_copy_refresh(copy, &in_etc, has_real_names, err) < 0 ||
        jail_bind(jail, "--ro-bind", copy, is_linked ? INSIDE_COPY : "/etc", err) < 0)
        return -1;
    jail_add(jail, "--dir", "/etc", "--dir", "/var", "--symlink", "../tmp", "/var/tmp");
    if (is_linked)
        link_entries(jail, copy, "", taken);
    for (size_t i = 0; i < found.count; i++)
        jail_add(jail, "--ro-bind-try", found.word[i], found.word[i]);
    return 0;
}
