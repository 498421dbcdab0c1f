#include "providers/drivers/local/cgroup.h"

#include "common/protocol.h"
#include "providers/drivers/local/jail.h"

#include <inttypes.h>
#include <stdio.h>

static bool has_word(const char *text, const char *separators, const char *word)
{
    while (*(text += strspn(text, separators))) {
        size_t len = strcspn(text, separators);
        if (len == strlen(word) && memcmp(text, word, len) == 0)
            return true;
        text += len;
    }
    return false;
}

/* Lines of /proc/PID/cgroup are NUMBER:CONTROLLERS:PATH. */
char *cgroup_place(pid_t pid, const char *controller)
{
    cleanup_free char *file = xasprintf("/proc/%d/cgroup", pid);
    cleanup_buf struct buf text = { 0 };
    read_file(AT_FDCWD, file, MIB, &text);
    for (char *rest = buf_string(&text), *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (*controller ? has_word(controllers, ",", controller) : !*controllers))
            return xstrdup(line);
    }
    return NULL;
}

/* A start asks a dozen times, and the kernel is slow to write the table. Only workers call this. */
static const char *mount_table(void)
{
    static struct buf table;
    if (!table.len)
        read_file(AT_FDCWD, "/proc/self/mountinfo", 64 * MIB, &table);
    return buf_string(&table);
}

/* Lines of mountinfo are ID PARENT DEVICE ROOT MOUNT-POINT ... - TYPE SOURCE OPTIONS. */
char *cgroup_of(pid_t pid, const char *controller)
{
    cleanup_free char *place = cgroup_place(pid, controller);
    cleanup_free char *table = place ? xstrdup(mount_table()) : NULL;
    for (char *rest = table, *line; (line = strsep(&rest, "\n"));) {
        const char *type = strstr(line, *controller ? " - cgroup " : " - cgroup2 ");
        if (!type || (*controller && !has_word(strrchr(type, ' '), " ,", controller)))
            continue;
        for (int skipped = 0; skipped < 3; skipped++)
            strsep(&line, " ");
        const char *root = strsep(&line, " "), *mount_point = strsep(&line, " ");
        if (!mount_point || !is_within(place, root))
            continue;
        const char *below = place + (streq(root, "/") ? 0 : strlen(root));
        return xasprintf("%s%s", mount_point, streq(below, "/") ? "" : below);
    }
    return NULL;
}

int cgroup_write(const char *group, const char *file, const char *format, ...)
{
    cleanup_free char *path = xasprintf("%s/%s", group, file);
    cleanup_close int fd = open(path, O_WRONLY | O_CLOEXEC);
    va_list args;
    va_start(args, format);
    int wrote = fd < 0 ? -1 : vdprintf(fd, format, args);
    va_end(args);
    return wrote < 0 ? -1 : 0;
}

int cgroup_read(const char *group, const char *file, struct buf *out)
{
    cleanup_free char *path = xasprintf("%s/%s", group, file);
    return read_file(AT_FDCWD, path, MIB, out);
}

bool cgroup_lists(const char *group, const char *file, const char *word)
{
    cleanup_buf struct buf text = { 0 };
    return cgroup_read(group, file, &text) == 0 && has_word(buf_string(&text), " \n", word);
}

char *cgroup_make(const struct box *box, const char *parent)
{
    cleanup_free char *group = xasprintf("%s/sbxfs-%016" PRIx64, parent, random_id());
    cleanup_close int list =
        openat(box->dir, BOX_CGROUPS, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (list < 0 || access(parent, W_OK) < 0 ||
        write_all(list, (struct span){ group, strlen(group) + 1 }) < 0 || mkdir(group, 0755) < 0)
        return NULL;
    return steal(&group);
}

char *cgroup_unified(const struct box *box)
{
    cleanup_buf struct buf list = { 0 };
    read_file(box->dir, BOX_CGROUPS, MIB, &list);
    struct span rest = buf_span(&list);
    for (const char *group; (group = list_next(&rest));) {
        cleanup_free char *freezer = xasprintf("%s/cgroup.freeze", group);
        if (access(freezer, W_OK) == 0)
            return xstrdup(group);
    }
    return NULL;
}

char *cgroup_holding(const struct box *box, const char *member)
{
    cleanup_buf struct buf list = { 0 };
    read_file(box->dir, BOX_CGROUPS, MIB, &list);
    struct span rest = buf_span(&list);
    for (const char *group; (group = list_next(&rest));)
        if (is_within(member, group))
            return xstrdup(group);
    return NULL;
}
