/*
 * What a hostile helper says about changes, and the files of refs that it sends. No path that gets
 * through may lead out of a tree or into a .git, and no ref may add a line to the host's
 * packed-refs.
 */
#include "common/projects.h"
#include "providers/projects/changes.h"
#include "providers/projects/ignore.h"
#include "providers/projects/refs.h"
#include "tests/fuzz/fuzz.h"

#include <sys/socket.h>

static void check_path(const char *path)
{
    static const char *const forbidden[] = { "//", "/./", "/../", "/.git/" };
    cleanup_free char *closed = xasprintf("/%s/", path);
    for_each_row (part, forbidden)
        check(!strcasestr(closed, *part));
}

int ignore_add(struct ignore_rules *rules, const char *directory, struct span text,
               struct error *err)
{
    cleanup_free char *path = xasprintf("%s.gitignore", directory);
    check_path(path);
    return 0;
}

int ignore_note_directory(const struct ignore_rules *rules, const char *path, struct error *err)
{
    check_path(path);
    return 0;
}

int ignore_check(const struct ignore_rules *rules, char *const *paths, size_t count,
                 bool *is_ignored, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        is_ignored[i] = *paths[i] == 'i';
    return 0;
}

static int take(void *context, const struct changed_file *file, struct error *err)
{
    check_path(file->path);
    check(file->old.mode == git_mode(file->old.mode) && file->new.mode == git_mode(file->new.mode));
    check(file->old.mode || file->new.mode);
    return 0;
}

static void read_as_changes(struct span input)
{
    int ends[2];
    struct error err;
    check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    check(write(ends[1], input.data, input.len) >= 0 && shutdown(ends[1], SHUT_WR) == 0);
    cleanup_wire struct wire wire = { .fd = ends[0] };
    if (read_changes(&(struct change_reader){ &wire, .take = take }, &err) < 0)
        check_error(&err);
    close(ends[0]);
    close(ends[1]);
}

static void read_as_refs(struct span input)
{
    static const char *const files[] = { REF_FILES };
    cleanup_free char *name = xasprintf("refs/%.*s", (int)input.len, input.data);
    struct sandbox_refs refs = { .id_len = 4 };
    refs_take_file(&refs, name, span_of("abcd\n"));
    for_each_row (file, files)
        refs_take_file(&refs, *file, input);
    for (size_t i = 0; i < refs.names.count; i++) {
        check(!strpbrk(refs.names.word[i], " \n") && !strstr(refs.names.word[i], ".."));
        check(strspn(refs_find(&refs, refs.names.word[i]), "0123456789abcdef") == refs.id_len);
    }
    refs_free(&refs);
}

void fuzz(struct span input)
{
    read_as_changes(input);
    read_as_refs(input);
}

static void put_change(struct buf *out, const char *path, mode_t new_mode)
{
    size_t mark = message_begin(out, PROJECT_CHANGE);
    put_string(out, path);
    put_u32(out, 0);
    put_u64(out, 0);
    put_u32(out, new_mode);
    put_u64(out, 1);
    put_u32(out, (uint32_t)strlen(path));
    message_end(out, mark);
}

static void put_version(struct buf *out, mode_t mode)
{
    size_t mark = message_begin(out, PROJECT_VERSION);
    put_u32(out, mode);
    message_end(out, mark);
}

void sow(void)
{
    static const char *const paths[] = { "d/file", "d/../x", "d/.GIT/x", "/x" };
    cleanup_buf struct buf out = { 0 };
    for_each_row (path, paths) {
        put_change(&out, "d", S_IFDIR);
        put_change(&out, "ignored", S_IFREG | 0644);
        message_end(&out, message_begin(&out, PROJECT_END));
        put_change(&out, *path, S_IFREG | 0644);
        size_t mark = message_begin(&out, PROJECT_RULES);
        put_string(&out, "d/");
        put_bytes(&out, span_of("*.o\n"));
        message_end(&out, mark);
        message_end(&out, message_begin(&out, PROJECT_END));
        put_version(&out, 0);
        mark = message_begin(&out, PROJECT_DATA);
        buf_putc(&out, 'x');
        message_end(&out, mark);
        put_version(&out, S_IFREG | 0755);
        seed_buf(&out);
    }
    SEED("# pack-refs\nabcd refs/heads/main\n^1234\n0000 12ab someone\nref: refs/heads/main\n");
}
