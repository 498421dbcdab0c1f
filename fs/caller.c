#include "fs/caller.h"

#include "common/file.h"
#include "common/text.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

#ifndef RESOLVE_CACHED
#define RESOLVE_CACHED 0x20
#endif

/* Empty if it cannot be read. */
static const char *read_proc(fuse_req_t req, const char *file, struct buf *out)
{
    cleanup_free char *path = xasprintf("/proc/%d/%s", fuse_req_ctx(req)->pid, file);
    if (read_file(AT_FDCWD, path, 4 * MIB, out) < 0)
        buf_clear(out);
    return buf_string(out);
}

pid_t caller_process(fuse_req_t req)
{
    static const char label[] = "\nTgid:";
    cleanup_buf struct buf status = { 0 };
    const char *line = strstr(read_proc(req, "status", &status), label);
    return line ? (pid_t)strtol(line + strlen(label), NULL, 10) : fuse_req_ctx(req)->pid;
}

bool caller_is(fuse_req_t req, const char *program)
{
    cleanup_buf struct buf name = { 0 };
    const char *rest = after_prefix(read_proc(req, "comm", &name), program);
    return rest && streq(rest, "\n");
}

/*
 * Reading these takes the lock on the process's memory, so it is only for programs that have one
 * thread: another thread could hold that lock while it waits for us.
 */
static void read_proc_words(fuse_req_t req, const char *file, struct words *words)
{
    cleanup_buf struct buf text = { 0 };
    const char *start = read_proc(req, file, &text);
    for (const char *word = start; word < start + text.len; word += strlen(word) + 1)
        words_add(words, word);
}

static const char *destination_in(const struct words *args, bool has_target_option)
{
    const char *last = NULL, *value;
    for (size_t i = 1; i < args->count; i++) {
        const char *arg = args->word[i];
        const char *letter = arg[0] == '-' && arg[1] != '-' ? strchr(arg, 't') : NULL;
        if (has_target_option && letter)
            return letter[1] ? letter + 1 : args->word[i + 1];
        if (has_target_option && after_prefix(arg, "--t"))
            return (value = strchr(arg, '=')) ? value + 1 : args->word[i + 1];
        if (*arg != '-')
            last = arg;
    }
    return last;
}

/* Its current directory, or else its $PWD, which for rsync still says where it was started. */
static void add_start_dir(fuse_req_t req, bool use_pwd, struct buf *out)
{
    cleanup_words struct words environment = { 0 };
    if (use_pwd)
        read_proc_words(req, "environ", &environment);
    for (size_t i = 0; i < environment.count && !out->len; i++)
        if (after_prefix(environment.word[i], "PWD="))
            buf_puts(out, environment.word[i] + strlen("PWD="));
    cleanup_free char *link = xasprintf("/proc/%d/cwd", fuse_req_ctx(req)->pid);
    ssize_t len = out->len ? 0 : readlink(link, buf_room(out, PATH_MAX), PATH_MAX);
    out->len += (size_t)MAX(len, 0);
}

static void drop_last_part(struct buf *path)
{
    const char *slash = memrchr(buf_string(path), '/', path->len);
    path->len = slash ? (size_t)(slash - path->data) : 0;
}

/*
 * The daemon must not wait for itself, so it opens only what the kernel can find without asking any
 * file system. That is never a sandbox's directory, whose name the kernel may not keep.
 */
static bool is_known_to_kernel(const char *path, int flags)
{
    struct open_how how = { .flags = O_PATH | O_CLOEXEC | flags, .resolve = RESOLVE_CACHED };
    cleanup_close int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    return fd >= 0;
}

static bool is_outside_sandboxes(struct buf *path)
{
    while (path->len > 1 && path->data[path->len - 1] == '/')
        path->len--;
    if (is_known_to_kernel(buf_string(path), O_NOFOLLOW))
        return is_known_to_kernel(buf_string(path), 0);
    drop_last_part(path); /* it may be yet to be made */
    return is_known_to_kernel(path->len ? buf_string(path) : "/", 0);
}

bool caller_copies_out(fuse_req_t req)
{
    bool is_rsync = caller_is(req, "rsync");
    if (caller_is(req, "git") || caller_is(req, "tar") || caller_is(req, "bsdtar"))
        return true;
    if (!is_rsync && !caller_is(req, "cp") && !caller_is(req, "mv"))
        return false;
    cleanup_words struct words args = { 0 };
    read_proc_words(req, "cmdline", &args);
    const char *destination = destination_in(&args, !is_rsync), *rest;
    if (!destination)
        return false;
    if (is_rsync && (destination[strcspn(destination, ":/")] == ':' ||
                     word_index("--sender", (const char *const *)args.word, args.count) >= 0))
        return true;
    cleanup_buf struct buf path = { 0 };
    if (*destination != '/') {
        add_start_dir(req, is_rsync, &path);
        for (; (rest = after_prefix(destination, "../")); destination = rest)
            drop_last_part(&path);
        buf_putc(&path, '/');
    }
    buf_puts(&path, destination);
    return is_outside_sandboxes(&path);
}

bool caller_is_git_given(fuse_req_t req, const char *url)
{
    cleanup_words struct words args = { 0 };
    cleanup_words struct words environment = { 0 };
    if (!caller_is(req, "git"))
        return false;
    read_proc_words(req, "cmdline", &args);
    read_proc_words(req, "environ", &environment);
    /* Git sets this for the commands that it starts with a URL from .gitmodules. */
    if (word_index("GIT_PROTOCOL_FROM_USER=0", (const char *const *)environment.word,
                   environment.count) >= 0)
        return false;
    /* A clone puts its directory before a relative path, by either of that directory's names. */
    for (int use_pwd = 0; use_pwd <= 1; use_pwd++) {
        cleanup_buf struct buf dir = { 0 };
        add_start_dir(req, use_pwd, &dir);
        buf_putc(&dir, '/');
        const char *relative = after_prefix(url, buf_string(&dir));
        for (size_t i = 1; i < args.count; i++)
            if (streq(args.word[i], url) || (relative && streq(args.word[i], relative)))
                return true;
    }
    return false;
}
