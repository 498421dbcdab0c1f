/* The tools that read and write the sandbox's files. */
#include "common/base64.h"
#include "common/file.h"
#include "tools/mcp/inside.h"
#include "tools/mcp/page.h"

enum {
    EDIT_LIMIT = 64 * MIB
};

/* Models send several edits at once, and none may write over what another has just changed. */
static const char *queue_of_files(const json_t *arguments)
{
    return "the files";
}

struct named_file {
    int root;   /* the sandbox's rootfs/ */
    char *path; /* absolute, as the sandbox knows it */
};

/* O_NONBLOCK keeps a FIFO from holding up the call. */
static int open_regular(const struct named_file *file, int flags, struct error *err)
{
    cleanup_close int fd = open_inside(file->root, file->path, flags | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(err, "%.300s", file->path);
    if (!S_ISREG(status.st_mode))
        return error_set(err, EINVAL, "%.300s is %s", file->path,
                         S_ISDIR(status.st_mode) ? "a directory: run ls to list it"
                                                 : "not a regular file");
    return steal_fd(&fd);
}

static int store(const struct named_file *file, struct span bytes, struct error *err)
{
    cleanup_close int fd = open_regular(file, O_WRONLY | O_CREAT | O_TRUNC, err);
    if (fd < 0)
        return -1;
    if (write_all(fd, bytes) < 0 || close(steal_fd(&fd)) < 0)
        return error_errno(err, "%.300s is only partly written", file->path);
    return 0;
}

typedef int file_action(struct tool_call *call, const struct named_file *file, struct error *err);

static int with_named_file(struct tool_call *call, file_action *act, struct error *err)
{
    const char *given = dig_text(call->arguments, "path");
    if (!*given || after_prefix(given, "~/"))
        return error_set(err, EINVAL, "give a path that is absolute, or starts in the workspace");
    /* Entering the sandbox comes first, since only then is its workspace sure to be known. */
    cleanup_close int root = open_in(call->dir, "rootfs", O_RDONLY | O_DIRECTORY, err);
    cleanup_json json_t *info = root < 0 ? NULL : read_json(call->dir, "info", err);
    if (!info)
        return -1;
    cleanup_free char *path =
        *given == '/' ? xstrdup(given) : xasprintf("%s/%s", dig_text(info, "workspace"), given);
    return act(call, &(struct named_file){ root, path }, err);
}

static struct span content_of(const struct tool_call *call, const char *name)
{
    const json_t *string = dig(call->arguments, name);
    return (struct span){ json_string_value(string), json_string_length(string) };
}

static int read_named(struct tool_call *call, const struct named_file *file, struct error *err)
{
    cleanup_close int fd = open_regular(file, O_RDONLY, err);
    if (fd < 0)
        return -1;
    if (add_page(call, fd, dig_flag(call->arguments, "base64")) < 0)
        return error_errno(err, "cannot read %.300s", file->path);
    if (!call->text.len)
        call_remark(call, "the file is empty");
    return 0;
}

static int write_named(struct tool_call *call, const struct named_file *file, struct error *err)
{
    struct span content = content_of(call, "content");
    cleanup_buf struct buf decoded = { 0 };
    if (dig_flag(call->arguments, "base64")) {
        if (!base64_decode(&decoded, content))
            return error_set(err, EINVAL, "content is not base64");
        content = buf_span(&decoded);
    }
    if (store(file, content, err) < 0)
        return -1;
    buf_printf(&call->text, "Wrote %zu bytes to %s.", content.len, file->path);
    return 0;
}

static size_t replace(struct span text, struct span old, struct span new, struct buf *out)
{
    size_t count = 0;
    for (const char *at; (at = memmem(text.data, text.len, old.data, old.len)); count++) {
        if (out->len <= EDIT_LIMIT) {
            buf_add(out, text.data, (size_t)(at - text.data));
            buf_add_span(out, new);
        }
        text = span_after(text, (size_t)(at - text.data) + old.len);
    }
    buf_add_span(out, text);
    return count;
}

static void add_with_crlf(struct buf *out, struct span text)
{
    cleanup_buf struct buf plain = { 0 };
    replace(text, span_of("\r\n"), span_of("\n"), &plain);
    replace(buf_span(&plain), span_of("\n"), span_of("\r\n"), out);
}

static bool has_only_crlf(struct span text)
{
    bool has_lines = false;
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] == '\n' && (i == 0 || text.data[i - 1] != '\r'))
            return false;
        has_lines |= text.data[i] == '\n';
    }
    return has_lines;
}

static int edit_named(struct tool_call *call, const struct named_file *file, struct error *err)
{
    struct span old = content_of(call, "old_text"), new = content_of(call, "new_text");
    if (!old.len)
        return error_set(err, EINVAL, "old_text is empty: write_file makes a whole file");
    cleanup_buf struct buf before = { 0 }, after = { 0 }, old_crlf = { 0 }, new_crlf = { 0 };
    cleanup_close int fd = open_regular(file, O_RDONLY, err);
    if (fd < 0)
        return -1;
    if (read_all(fd, EDIT_LIMIT, &before) < 0)
        return error_errno(err, "cannot read %.300s", file->path);
    /* A model writes LF, whatever the file has. */
    if (has_only_crlf(buf_span(&before))) {
        add_with_crlf(&old_crlf, old);
        add_with_crlf(&new_crlf, new);
        old = buf_span(&old_crlf);
        new = buf_span(&new_crlf);
    }
    size_t count = replace(buf_span(&before), old, new, &after);
    if (count == 0)
        return error_set(err, EINVAL, "old_text is not in %.300s: it must match exactly",
                         file->path);
    if (count > 1 && !dig_flag(call->arguments, "replace_all"))
        return error_set(err, EINVAL,
                         "old_text is in %.300s %zu times: add the text around it, or set "
                         "replace_all",
                         file->path, count);
    if (after.len > EDIT_LIMIT)
        return error_set(err, EFBIG, "the file would be over %zu MiB", EDIT_LIMIT / MIB);
    if (store(file, buf_span(&after), err) < 0) {
        if (store(file, buf_span(&before), &(struct error){ 0 }) == 0)
            return error_set(err, err->code, "%.300s is unchanged: %s", file->path,
                             strerror(err->code));
        return -1;
    }
    buf_printf(&call->text, "Made %zu replacement%s in %s.", count, count > 1 ? "s" : "",
               file->path);
    return 0;
}

static int read_file_call(struct tool_call *call, struct error *err)
{
    return with_named_file(call, read_named, err);
}

static int write_file_call(struct tool_call *call, struct error *err)
{
    return with_named_file(call, write_named, err);
}

static int edit_file_call(struct tool_call *call, struct error *err)
{
    return with_named_file(call, edit_named, err);
}

#define PATH_PARAMETER                                                                             \
    {                                                                                              \
        "path", PARAMETER_TEXT,                                                                    \
            "Absolute in the sandbox, or relative to the workspace, wherever the shell is.",       \
            .is_required = true                                                                    \
    }

const struct mcp_tool read_file_tool = {
    "read_file",
    "Read a file of the sandbox. A long one comes in pages.",
    read_file_call,
    {
        PATH_PARAMETER,
        OFFSET_PARAMETER,
        { "base64", PARAMETER_FLAG, "Give the exact bytes, in base64." },
    },
    queue_of_files,
    .is_read_only = true,
};

const struct mcp_tool write_file_tool = {
    "write_file",
    "Create or replace a file of the sandbox. Missing directories are made.",
    write_file_call,
    {
        PATH_PARAMETER,
        { "content", PARAMETER_CONTENT, "All that the file is to hold.", .is_required = true },
        { "base64", PARAMETER_FLAG, "The content is in base64." },
    },
    queue_of_files,
};

const struct mcp_tool edit_file_tool = {
    "edit_file",
    "Replace a piece of text in a file of the sandbox. It must be there exactly once.",
    edit_file_call,
    {
        PATH_PARAMETER,
        { "old_text", PARAMETER_CONTENT, "The exact text to replace.", .is_required = true },
        { "new_text", PARAMETER_CONTENT, "What takes its place.", .is_required = true },
        { "replace_all", PARAMETER_FLAG, "Replace it wherever it is." },
    },
    queue_of_files,
};
