#include "tools/apply/show.h"

#include "common/file.h"
#include "common/git/git.h"
#include "common/utf8.h"
#include "tools/apply/ask_git.h"
#include "tools/sbxfs/program.h"
#include "tools/sbxfs/visible.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

/* One NUL is enough for git to hide a file's lines, but a shell would still run most of them. */
static bool looks_like_text(struct span bytes)
{
    size_t readable = 0, total = bytes.len;
    if (!is_binary(bytes))
        return true;
    for (size_t step; bytes.len; bytes = span_after(bytes, MAX(step, 1))) {
        step = *bytes.data == '\n' || *bytes.data == '\t' ? 1 : utf8_printable(bytes);
        readable += step;
    }
    return readable >= total - total / 4;
}

static struct version readable_version(struct change_list *owner, struct version version,
                                       const char *which)
{
    if (looks_like_text(version.bytes))
        return version;
    struct buf text = { 0 };
    buf_printf(&text, "(%s binary contents, %zu bytes)\n", which, version.bytes.len);
    return (struct version){ version.mode, changes_keep(owner, &text) };
}

int render_for_reading(const struct change_list *changes, const char *const *options,
                       struct buf *patch, struct error *err)
{
    cleanup_changes struct change_list readable = { 0 };
    for_each_change(change, changes)
    {
        bool is_edited = !span_equal(change->before.bytes, change->after.bytes);
        struct version before = readable_version(&readable, change->before, "old");
        struct version after =
            readable_version(&readable, change->after, is_edited ? "new" : "old");
        changes_add(&readable, (struct file_change){ change->path, before, after });
    }
    return git_compare(&readable, options, patch, err);
}

static bool is_terminal(void)
{
    const char *name = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(name && streq(name, "dumb"));
}

static const char *colour_of(char first, bool is_in_hunk)
{
    if (!is_in_hunk)
        return "1";
    return first == '@' ? "36" : first == '+' ? "32" : first == '-' ? "31" : NULL;
}

void add_patch_lines(struct buf *out, struct span patch)
{
    const char *no_colour = getenv("NO_COLOR");
    bool has_colour = is_terminal() && !(no_colour && *no_colour), is_in_hunk = false;
    while (patch.len) {
        const char *end = memchr(patch.data, '\n', patch.len);
        struct span line = { patch.data, end ? (size_t)(end - patch.data) : patch.len };
        patch = span_after(patch, line.len + (end != NULL));
        /* No line within a hunk starts with a letter. */
        is_in_hunk = *line.data == '@' || (is_in_hunk && *line.data != 'd');
        const char *colour = has_colour ? colour_of(*line.data, is_in_hunk) : NULL;
        if (colour)
            buf_printf(out, "\033[%sm", colour);
        add_visible_text(out, line);
        buf_puts(out, colour ? "\033[m\n" : "\n");
    }
}

static _Noreturn void become_pager(const char *command, int input)
{
    dup2(input, STDIN_FILENO);
    reset_signals();
    setenv("LESS", "FRX", false);
    execl("/bin/sh", "sh", "-c", command, NULL);
    _exit(EXIT_FAILURE);
}

static int run_pager(const char *command, struct span text, struct error *err)
{
    int ends[2], status = 0;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start the pager");
    pid_t pid = fork();
    if (pid == 0)
        become_pager(command, ends[0]);
    close(ends[0]);
    /* The pager has the terminal, so ^C is for it, and it may quit before it has read all. */
    void (*on_interrupt)(int) = signal(SIGINT, SIG_IGN), (*on_pipe)(int) = signal(SIGPIPE, SIG_IGN);
    write_all(ends[1], text);
    close(ends[1]);
    bool has_run = pid > 0 && waitpid(pid, &status, 0) == pid;
    signal(SIGINT, on_interrupt);
    signal(SIGPIPE, on_pipe);
    if (!has_run || (WIFEXITED(status) && (WEXITSTATUS(status) | 1) == 127))
        return error_set(err, ENOEXEC, "cannot run the pager '%s'", command);
    return 0;
}

int page(struct span text, struct error *err)
{
    const char *command = getenv("PAGER");
    if (!command)
        command = program_exists("less") ? "less" : "";
    fflush(stdout);
    if (text.len && *command && is_terminal())
        return run_pager(command, text, err);
    return write_all(STDOUT_FILENO, text) < 0 ? error_errno(err, "cannot write to standard output")
                                              : 0;
}

int show_changes(const struct change_list *changes, struct error *err)
{
    cleanup_buf struct buf patch = { 0 };
    cleanup_buf struct buf shown = { 0 };
    /* Renames are not sought: one would hide the lines of a file that takes effect by its name. */
    if (render_for_reading(changes, GIT_ARGS("--patch", "--text"), &patch, err) < 0)
        return -1;
    add_patch_lines(&shown, buf_span(&patch));
    return page(buf_span(&shown), err);
}
