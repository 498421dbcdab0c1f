/* `sbxfs __complete KIND WORD` prints what WORD could become, for the shells' completions. */
#include "common/file.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/mount_table.h"

#include <stdio.h>

/* Those that several providers take. The daemon names the nearest one for any mistake. */
static const char *const sandbox_options[] = {
    "allow=",       "auto-remove",  "checkpoint=runs",
    "command=",     "cpus=",        "deny=",
    "disk=",        "env.",         "exclude=",
    "from=",        "idle=",        "image=",
    "include=",     "label.",       "journal-limit=",
    "memory=",      "network=none", "network=outbound",
    "network=host", "pids=",        "profile=",
    "project=",     "reach=",       "secret.",
    "shm=",         "tools=host",   "trust=git",
    "ttl=",         "volume=",      "workspace=",
};

static void offer(const char *candidate, const char *typed)
{
    if (after_prefix(candidate, typed))
        puts(candidate);
}

/* Offers DIR/NAME for each entry of a directory below the mount. */
static void offer_entries(const char *mount, const char *dir, const char *typed,
                          void (*descend)(const char *mount, const char *dir, const char *typed))
{
    cleanup_free char *path = xasprintf("%s/%s", mount, dir);
    cleanup_dir DIR *entries = opendir(path);
    for (struct dirent *entry; entries && (entry = next_entry(entries));) {
        cleanup_free char *name = xasprintf("%s%s%s", dir, *dir ? "/" : "", entry->d_name);
        if (!descend)
            offer(name, typed);
        else if (entry->d_type == DT_DIR &&
                 (after_prefix(name, typed) || after_prefix(typed, name)))
            descend(mount, name, typed);
    }
}

static void offer_provider(const char *mount, const char *provider, const char *typed)
{
    if (!streq(provider, "ctl") && !streq(provider, "journal"))
        offer_entries(mount, provider, typed, NULL);
}

/* The first `count` parts of what was typed, if a slash follows them. The caller frees it. */
static char *leading_parts(const char *typed, int count)
{
    for (const char *at = typed; *at; at++)
        if (*at == '/' && --count == 0)
            return xstrndup(typed, (size_t)(at - typed));
    return NULL;
}

static void offer_below(const char *mount, const char *parent, const char *folder,
                        const char *typed)
{
    cleanup_free char *dir = xasprintf("%s/%s", parent, folder);
    if (after_prefix(dir, typed) || after_prefix(typed, dir))
        offer_entries(mount, dir, typed, NULL);
}

int complete_command(int argc, char **argv)
{
    const char *kind = argc > 1 ? argv[1] : "", *typed = argc > 2 ? argv[2] : "";
    struct mount_line mount;
    if (streq(kind, "options")) {
        for_each_row (option, sandbox_options)
            offer(*option, typed);
        return 0;
    }
    if (mount_find(NULL, &mount, &(struct error){ 0 }) < 0)
        return 0;
    cleanup_free char *sandbox = leading_parts(typed, 2);
    cleanup_free char *run = leading_parts(typed, 4);
    bool wants_control = streq(kind, "controls");
    if (wants_control && !sandbox)
        offer_entries(mount.path, "ctl", typed, NULL);
    if (!sandbox)
        offer_entries(mount.path, "", typed, offer_provider);
    if (sandbox && wants_control)
        offer_below(mount.path, run ? run : sandbox, "ctl", typed);
    if (sandbox && !run && (streq(kind, "runs") || (wants_control && strstr(typed, "/runs/"))))
        offer_below(mount.path, sandbox, "runs", typed);
    return 0;
}
