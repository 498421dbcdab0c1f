#include "providers/guest/checkpoints/foreign.h"

#include "common/text.h"
#include "common/transfer/map.h"
#include "providers/guest/guest.h"
#include "providers/guest/runs/process_tree.h"

#include <glob.h>

/* The command driver writes this beside the helper: a line of id, and a line with the workspace. */
#define SANDBOX_RECORD GUEST_PREFIX "sandbox"
#define STATE_IDENTITY "state.json"

enum {
    MOUNT_POINT_FIELD = 5 /* of a line of /proc/self/mountinfo, counting from 1 */
};

/* A worker serves one request, so these are found once. The last names spare most entries a path.
 */
static struct map *foreign_paths, *last_names;
static bool is_surveyed;

static void add_foreign(const char *path)
{
    const char *below = streq(guest.workspace, "/") ? path : after_prefix(path, guest.workspace);
    if (!below || below[0] != '/' || !below[1] || map_find(foreign_paths, span_of(below + 1)))
        return;
    struct span last = span_of(strrchr(below, '/') + 1);
    map_add(&foreign_paths, span_of(below + 1), NO_BYTES);
    if (!map_find(last_names, last))
        map_add(&last_names, last, NO_BYTES);
}

/* The kernel writes a space, a tab, a newline and a backslash as a backslash and three digits. */
static void add_mount_point(struct span line)
{
    cleanup_buf struct buf path = { 0 };
    for (size_t at = 0, field = 1; at < line.len && field <= MOUNT_POINT_FIELD; at++) {
        const char *text = line.data + at;
        if (*text == ' ') {
            field++;
        } else if (field == MOUNT_POINT_FIELD && *text == '\\' && at + 3 < line.len) {
            buf_putc(&path, (char)strtol((char[]){ text[1], text[2], text[3], 0 }, NULL, 8));
            at += 3;
        } else if (field == MOUNT_POINT_FIELD) {
            buf_putc(&path, *text);
        }
    }
    add_foreign(buf_string(&path));
}

static void find_mounts(void)
{
    cleanup_buf struct buf table = { 0 };
    read_file(AT_FDCWD, "/proc/self/mountinfo", 64 * MIB, &table);
    for (struct span rest = buf_span(&table), line; text_next_line(&rest, &line);)
        add_mount_point(line);
}

static void add_recorded_workspace(int dir, const char *record)
{
    cleanup_buf struct buf text = { 0 };
    struct span id, line;
    struct stat st;
    if (fstatat(dir, record, &st, 0) < 0 || !S_ISREG(st.st_mode) ||
        read_file(dir, record, 64 * KIB, &text) < 0)
        return;
    struct span rest = buf_span(&text);
    if (!text_next_line(&rest, &id) || !text_next_line(&rest, &line))
        return;
    cleanup_free char *written = xstrndup(line.data, line.len);
    cleanup_free char *real = realpath(written, NULL);
    if (real)
        add_foreign(real);
}

static void find_records_in(const char *parent, const char *children)
{
    cleanup_buf struct buf pattern = { 0 };
    glob_t found;
    for (; *parent; parent++)
        buf_printf(&pattern, "%s%c", strchr("*?[\\", *parent) ? "\\" : "", *parent);
    buf_printf(&pattern, "/%s/" SANDBOX_RECORD, children);
    if (glob(buf_string(&pattern), GLOB_NOSORT, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        add_recorded_workspace(AT_FDCWD, found.gl_pathv[i]);
    globfree(&found);
}

/* Every process of a helper has the arguments "PATH/sbxfs-guest... COMMAND DIRECTORY". */
static bool find_record_of_process(pid_t pid, void *unused)
{
    cleanup_free char *path = xasprintf("/proc/%d/cmdline", pid);
    cleanup_buf struct buf line = { 0 };
    read_file(AT_FDCWD, path, 16 * KIB, &line);
    struct span words = buf_span(&line);
    const char *program = list_next(&words), *command = list_next(&words), *dir = list_next(&words);
    if (dir && streq(command, "relay") && strstr(program, "/" GUEST_PREFIX "guest")) {
        cleanup_free char *record = xasprintf("%s/" SANDBOX_RECORD, dir);
        add_recorded_workspace(AT_FDCWD, record);
    }
    return true;
}

/*
 * Only the command driver's sandboxes share a machine. Another's workspace may be below ours while
 * its helper's directory is not: so look beside ours, in the default places, and at what runs.
 */
static void find_neighbours(void)
{
    if (faccessat(guest.dir, SANDBOX_RECORD, F_OK, 0) < 0)
        return;
    find_records_in(guest.path, "../*");
    const char *home = getenv("HOME");
    if (home)
        find_records_in(home, ".sbxfs/*");
    find_records_in("/var/tmp", GUEST_PREFIX "*");
    find_records_in("/tmp", GUEST_PREFIX "*");
    each_pid(find_record_of_process, NULL);
}

static bool is_state_identity(int dir)
{
    cleanup_buf struct buf text = { 0 };
    struct stat st;
    return fstatat(dir, STATE_IDENTITY, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(st.st_mode) &&
           read_file(dir, STATE_IDENTITY, 64 * KIB, &text) == 0 &&
           strstr(buf_string(&text), "\"format\"") && strstr(buf_string(&text), "\"owner\"");
}

enum folder_kind classify_folder(const struct scan *scan)
{
    unsigned state_files = 0;
    bool has_helper = false;
    struct span names = buf_span(&scan->text);
    for (const char *name; (name = list_next(&names));) {
        state_files += streq(name, STATE_IDENTITY) || streq(name, "lock") || streq(name, "journal");
        has_helper |= streq(name, GUEST_LOCK) || streq(name, SANDBOX_RECORD);
    }
    if (state_files == 3 && is_state_identity(scan->folder->fd))
        return FOLDER_OF_DAEMON;
    if (has_helper)
        add_recorded_workspace(scan->folder->fd, SANDBOX_RECORD);
    return has_helper ? FOLDER_OF_HELPER : FOLDER_ORDINARY;
}

/* The same walk lays out the view of a checkpoint, in which nothing is foreign. */
static bool is_in_workspace(const struct folder *folder)
{
    while (folder->depth > 1)
        folder = folder->parent;
    return streq(folder->name, guest.workspace);
}

bool is_foreign(const struct folder *folder, enum folder_kind kind, const char *name)
{
    if (!is_surveyed) {
        is_surveyed = true;
        find_mounts();
        find_neighbours();
    }
    if (kind == FOLDER_OF_DAEMON || (kind == FOLDER_OF_HELPER && after_prefix(name, GUEST_PREFIX)))
        return true;
    if (!map_find(last_names, span_of(name)) || !is_in_workspace(folder))
        return false;
    cleanup_buf struct buf path = { 0 };
    folder_path(folder, name, &path);
    return map_find(foreign_paths, buf_span(&path));
}
