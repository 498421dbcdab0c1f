#include "providers/drivers/local/settings.h"

#include "providers/driver.h"

#include <glob.h>

#define INSIDE_SHIPPED "/etc/.shipped"

/* No package ships these: the system generates them from its packages, or for all its users. */
static const char *const generated[] = {
    "/etc/{alternatives,ld.so.cache,localtime,timezone,os-release,protocols,services,shells}",
    "/etc/{mime.types,fonts,papersize,texmf,xml,sgml,crypto-policies,java-*,python3*}",
    "/etc/{ssl/certs,ssl/cert.pem,ssl/openssl.cnf,ca-certificates/extracted}",
    "/etc/pki/{tls/certs,tls/cert.pem,ca-trust}",
    "/var/lib/{dpkg,rpm,pacman/local,texmf,ghc,gems,sgml-base}",
    "/var/cache/{man,fontconfig}",
};

/*
 * Links are far cheaper than mounts. A directory in which something else is to be put is made in
 * the sandbox, and its entries are linked one by one.
 */
static void link_entries(struct jail *jail, const char *copy, const char *below,
                         const struct words *taken)
{
    cleanup_free char *dir = xasprintf("%s%s", copy, below);
    cleanup_dir DIR *entries = open_dir(AT_FDCWD, dir);
    for (struct dirent *entry; entries && (entry = next_entry(entries));) {
        cleanup_free char *name = xasprintf("%s/%s", below, entry->d_name);
        cleanup_free char *inside = xasprintf("/etc%s", name);
        cleanup_free char *target = xasprintf(INSIDE_SHIPPED "%s", name);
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

int settings_show(struct jail *jail, struct words *taken, struct error *err)
{
    jail_add(jail, "--dir", "/etc", "--dir", "/var", "--symlink", "../tmp", "/var/tmp");
    for_each_row (pattern, generated) {
        glob_t found;
        glob(*pattern, GLOB_BRACE, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++) {
            jail_add(jail, "--ro-bind-try", found.gl_pathv[i], found.gl_pathv[i]);
            words_add(taken, found.gl_pathv[i]);
        }
        globfree(&found);
    }
    cleanup_free char *copy = xasprintf("%s/local/.etc", mount_state_path());
    if (shipped_settings_copy(copy, err) < 0 ||
        jail_bind(jail, "--ro-bind", copy, INSIDE_SHIPPED, err) < 0)
        return -1;
    link_entries(jail, copy, "", taken);
    return 0;
}
