/* How a run's script reaches what is to read it. */
#include "common/file.h"
#include "common/text.h"
#include "providers/guest/guest.h"
#include "providers/guest/runs/run.h"

/* Linux takes 128 KiB in one argument, and with a small stack no more in all of them. */
#define INLINE_SCRIPT_MAX (64 * KIB)

static int check_text(struct span text, struct error *err)
{
    if (memchr(text.data, '\0', text.len))
        return error_set(err, EINVAL, "the script has a NUL byte in it; arguments go in argv");
    return 0;
}

static int store_script(struct guest_run *run, const char *ending, struct error *err)
{
    run->script_path = xasprintf("%s/" GUEST_RUNS "/" SCRIPT_PREFIX "%s", guest.path, run->spec.id);
    cleanup_close int fd = open_in_runs(run->script_path, O_WRONLY | O_TRUNC);
    if (fd < 0 || write_all(fd, run->spec.command) < 0 || write_all(fd, span_of(ending)) < 0)
        return error_errno(err, "cannot store the script in %s", guest.path);
    return 0;
}

static const char *path_for_run(const struct guest_run *run)
{
    return *run->spec.user ? HANDED_SCRIPT_PATH : run->script_path;
}

int script_for_shell(struct guest_run *run, const char *ending, struct buf *script,
                     struct error *err)
{
    struct span text = run->spec.command;
    if (check_text(text, err) < 0)
        return -1;
    if (text.len <= INLINE_SCRIPT_MAX) {
        buf_add_span(script, text);
        buf_puts(script, ending);
        return 0;
    }
    if (store_script(run, ending, err) < 0)
        return -1;
    buf_puts(script, ". ");
    buf_quote(script, path_for_run(run));
    return 0;
}

/* The file is not executed itself, since the helper's directory may not allow that. */
int script_for_interpreter(struct guest_run *run, const struct interpreter_line *line,
                           struct buf *argv, struct error *err)
{
    if (check_text(run->spec.command, err) < 0 || store_script(run, "\n", err) < 0)
        return -1;
    buf_printf(argv, "%.*s%c", (int)line->program.len, line->program.data, '\0');
    if (line->argument.len)
        buf_printf(argv, "%.*s%c", (int)line->argument.len, line->argument.data, '\0');
    list_add(argv, path_for_run(run));
    return 0;
}
