/* Keeps the shared copy of /etc up to date. Running sandboxes read it meanwhile. */
#include "providers/drivers/local/process.h"
#include "providers/drivers/local/settings.h"

#include <md5.h>
#include <stdio.h>
#include <sys/file.h>

#define STAMP ".copied"
#define LINK_DRAFT ".link"

/* These never come from the host. One that has no text differs between sandboxes. */
static const struct {
    const char *name, *text;
} own_files[] = {
    { "group", "root:x:0:\nsandbox:x:" INSIDE_ID ":\nnogroup:x:65534:\n" },
    { "passwd", "root:x:0:0:root:/root:/bin/sh\n"
                "sandbox:x:" INSIDE_ID ":" INSIDE_ID ":sandbox:" INSIDE_HOME ":/bin/sh\n"
                "nobody:x:65534:65534:nobody:/:/bin/false\n" },
    { "hosts" },
    { "resolv.conf" },
};

bool link_target(const char *path, char target[PATH_MAX])
{
    ssize_t len = readlink(path, target, PATH_MAX - 1);
    target[MAX(len, 0)] = '\0';
    return len > 0 && (*target == '/' || realpath(path, target));
}

int put_link(int dir, const char *name, const char *target)
{
    unlinkat(dir, LINK_DRAFT, 0);
    if (symlinkat(target, dir, LINK_DRAFT) < 0)
        return -1;
    int result = renameat(dir, LINK_DRAFT, dir, name);
    if (result < 0)
        unlinkat(dir, LINK_DRAFT, 0);
    return result;
}

DIR *put_directory(int dir, const char *name)
{
    unlinkat(dir, name, 0); /* this fails on a directory, which stays as it is */
    return mkdirat(dir, name, 0755) < 0 && errno != EEXIST ? NULL : open_dir(dir, name);
}

DIR *put_parents(int copy, const char *path)
{
    cleanup_free char *steps = xstrdup(path + strlen("/etc/"));
    DIR *dir = open_dir(copy, ".");
    for (char *rest = steps; dir && strchr(rest, '/');) {
        cleanup_dir DIR *parent = dir;
        dir = put_directory(dirfd(parent), strsep(&rest, "/"));
    }
    return dir;
}

/* One that exists must stay, since replacing it would undo the mounts of running sandboxes. */
static int put_mount_point(int copy, const char *name)
{
    return mknodat(copy, name, S_IFREG | 0644, 0) < 0 && errno != EEXIST ? -1 : 0;
}

static int put_own_files(int copy, bool has_real_names)
{
    for_each_row (file, own_files) {
        cleanup_free char *target = xasprintf(INSIDE_OWN_SETTINGS "/%s", file->name);
        if ((file->text       ? swap_file(copy, file->name, span_of(file->text), 0644)
             : has_real_names ? put_mount_point(copy, file->name)
                              : put_link(copy, file->name, target)) < 0)
            return -1;
    }
    return 0;
}

static int fill(int copy, const struct words *generated, const struct words *mounted,
                bool has_real_names)
{
    cleanup_words struct words reserved = { 0 };
    for_each_row (file, own_files) {
        cleanup_free char *path = xasprintf("/etc/%s", file->name);
        words_add(&reserved, path);
    }
    for (size_t i = 0; i < generated->count; i++) {
        words_add(&reserved, generated->word[i]);
        if (generated_setting_copy(copy, generated->word[i]) < 0)
            return -1;
    }
    for (size_t i = 0; i < mounted->count; i++) {
        cleanup_free char *below = xasprintf("%s/", mounted->word[i]);
        cleanup_dir DIR *place = put_parents(copy, below);
        words_add(&reserved, mounted->word[i]);
        if (!place)
            return -1;
    }
    return put_own_files(copy, has_real_names) < 0 ? -1 : shipped_settings_copy(copy, &reserved);
}

/* The files are not synced, so they are written again after a restart of the machine. */
static char *describe_sources(const struct words *generated, const struct words *mounted)
{
    char sum[MD5_DIGEST_STRING_LENGTH];
    cleanup_buf struct buf facts = { 0 };
    generated_setting_describe(PACKAGE_DATABASE, &facts);
    for (size_t i = 0; i < generated->count; i++)
        generated_setting_describe(generated->word[i], &facts);
    for (size_t i = 0; i < mounted->count; i++)
        buf_printf(&facts, "%s\n", mounted->word[i]);
    for_each_row (file, own_files)
        buf_printf(&facts, "%s\n%s", file->name, file->text ?: "");
    return xasprintf("%s%s\n", boot_id(), MD5Data((const uint8_t *)facts.data, facts.len, sum));
}

int settings_copy_refresh(const char *copy, const struct words *mounted, bool has_real_names,
                          struct error *err)
{
    cleanup_dir DIR *dir = make_dirs(AT_FDCWD, copy, 0755) < 0 ? NULL : open_dir(AT_FDCWD, copy);
    if (!dir || flock(dirfd(dir), LOCK_EX) < 0)
        return error_errno(err, "cannot make %s", copy);
    cleanup_words struct words generated = { 0 };
    generated_settings_find(&generated);
    cleanup_free char *stamp = describe_sources(&generated, mounted);
    cleanup_buf struct buf last = { 0 };
    if (read_file(dirfd(dir), STAMP, KIB, &last) == 0 && streq(buf_string(&last), stamp))
        return 0;
    unlinkat(dirfd(dir), STAMP, 0);
    if (fill(dirfd(dir), &generated, mounted, has_real_names) < 0 ||
        swap_file(dirfd(dir), STAMP, span_of(stamp), 0644) < 0)
        return error_errno(err, "cannot write in %s", copy);
    return 0;
}
