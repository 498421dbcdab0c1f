/* The tools that save the workspace, compare it and put it back. */
#include "common/file.h"
#include "tools/mcp/page.h"

/* A name that passes holds no slash, space or newline, so it is safe in a path and in a command. */
static int check_exists(const struct tool_call *call, const char *name, struct error *err)
{
    if (!streq(name, ".undo") && check_name("checkpoint", name, err) < 0)
        return -1;
    cleanup_free char *parent = xasprintf("%s/checkpoints", call->dir);
    cleanup_dir DIR *listing = opendir(parent);
    if (!listing)
        return explain_failure(call->dir, "checkpoints", err);
    if (faccessat(dirfd(listing), name, F_OK, 0) == 0)
        return 0;
    if (errno != ENOENT)
        return explain_failure(call->dir, "checkpoints", err);
    cleanup_buf struct buf known = { 0 };
    for (struct dirent *entry; (entry = next_entry(listing));)
        buf_printf(&known, "%s%s", known.len ? ", " : "", entry->d_name);
    return error_set(err, ENOENT, "there is no checkpoint '%s'; the sandbox has %s", name,
                     known.len ? buf_string(&known) : "none yet");
}

static int diff(struct tool_call *call, struct error *err)
{
    const char *name = dig_text_or(call->arguments, "from", "base");
    if (check_exists(call, name, err) < 0)
        return -1;
    cleanup_free char *file =
        xasprintf("%s/%s", dig_flag(call->arguments, "names_only") ? "changes" : "diffs", name);
    cleanup_close int fd = open_in(call->dir, file, O_RDONLY, err);
    if (fd < 0)
        return -1;
    if (add_page(call, fd, false) < 0)
        return explain_failure(call->dir, file, err);
    if (!call->text.len)
        call_remark(call, "nothing has changed since %s", name);
    return 0;
}

const struct mcp_tool diff_tool = {
    "diff",
    "Show what has changed in the workspace since a checkpoint, as a patch. It needs no git.",
    diff,
    {
        { "from", PARAMETER_TEXT, "The checkpoint. The default, base, is how the work began." },
        { "names_only", PARAMETER_FLAG, "List every path that differs, ignored ones too." },
        OFFSET_PARAMETER,
    },
    .is_read_only = true,
};

static int checkpoint(struct tool_call *call, struct error *err)
{
    const char *name = dig_text(call->arguments, "name");
    if (check_name("checkpoint", name, err) < 0 ||
        control(call->dir, "ctl/checkpoint", name, NULL, err) < 0)
        return -1;
    buf_printf(&call->text, "Saved the workspace as %s.", name);
    return 0;
}

const struct mcp_tool checkpoint_tool = {
    "checkpoint",
    "Save the whole workspace under a new name, for diff and restore.",
    checkpoint,
    { { "name", PARAMETER_TEXT, "Letters, digits, '.', '_' and '-'.", .is_required = true } },
};

static int restore(struct tool_call *call, struct error *err)
{
    const char *name = dig_text(call->arguments, "name");
    const json_t *paths = dig(call->arguments, "paths");
    if (json_is_array(paths) && !json_array_size(paths))
        return error_set(err, EINVAL, "paths is empty: leave it out to restore everything");
    if (check_exists(call, name, err) < 0)
        return -1;
    cleanup_buf struct buf command = { 0 };
    buf_puts(&command, name);
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        if (strpbrk(path, "\r\n"))
            return error_set(err, EINVAL, "a path cannot hold a newline: name its directory");
        buf_putc(&command, ' ');
        buf_quote(&command, path);
    }
    if (control(call->dir, "ctl/restore", buf_string(&command), NULL, err) < 0)
        return -1;
    buf_printf(&call->text, "Restored %s from %s.",
               json_array_size(paths) ? "those paths" : "the workspace", name);
    return 0;
}

const struct mcp_tool restore_tool = {
    "restore",
    "Put the workspace back as it was at a checkpoint. Changed files are replaced and new ones are "
    "deleted. Kill background commands first.",
    restore,
    {
        { "name", PARAMETER_TEXT, "The checkpoint, or .undo to take back the last restore.",
          .is_required = true },
        { "paths", PARAMETER_TEXTS, "Restore only these files and directories." },
    },
};
