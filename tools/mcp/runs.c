/* The tools that start, read and end commands. */
#include "common/file.h"
#include "tools/mcp/page.h"

#include <inttypes.h>

enum {
    DEFAULT_TIMEOUT_S = 600,
    TIMEOUT_MAX_S = 30 * 24 * 3600,
    /* The sandbox enforces a timeout. We wait this much longer, in case it cannot be reached. */
    PATIENCE_S = 30,
    SHELL_NAME_MAX = 32,
};

static char *run_dir(const struct tool_call *call, const char *id)
{
    return xasprintf("%s/runs/%s", call->dir, id);
}

static void remark_on_status(struct tool_call *call, const json_t *info)
{
    const char *id = dig_text(info, "id"), *status = dig_text(info, "status");
    const char *reason = dig_text(info, "reason"), *colon = *reason ? ": " : "";
    int64_t exit = dig_number(info, "exit", -1), left = dig_number(info, "processes_left", 0);
    if (left)
        call_remark(call,
                    "run=%s left %" PRId64 " running in the background; see read_output and kill",
                    id, left);
    if (streq(status, "running") || streq(status, "new"))
        call_remark(call, "run=%s has not ended; see read_output and kill", id);
    else if (streq(status, "exited"))
        call_remark(call, "exit %" PRId64 "%s%s", exit, colon, reason);
    else if (exit >= 0)
        call_remark(call, "%s, exit %" PRId64 "%s%s", status, exit, colon, reason);
    else
        call_remark(call, "%s, with no exit status%s%s", status, colon, reason);
}

static int format_options(const struct tool_call *call, int64_t timeout, struct buf *options,
                          struct error *err)
{
    const char *shell = dig_text_or(call->arguments, "shell", "default");
    if (strlen(shell) > SHELL_NAME_MAX)
        return error_set(err, EINVAL, "a shell's name has at most %d characters", SHELL_NAME_MAX);
    cleanup_free char *name = xasprintf("%s%s", call->sandbox->prefix, shell);
    if (check_name("shell", name, err) < 0)
        return error_set(err, EINVAL, "a shell's name has only letters, digits, '.', '_' and '-'");
    if (timeout > TIMEOUT_MAX_S)
        return error_set(err, EINVAL, "a timeout is at most %d seconds", TIMEOUT_MAX_S);

    buf_puts(options, "attended\nstderr=stdout\n");
    if (timeout)
        buf_printf(options, "timeout=%" PRId64 "\n", timeout);
    if (!dig_flag(call->arguments, "background")) {
        buf_printf(options, "shell=%s\n", name);
        return 0;
    }
    cleanup_free char *shell_dir = xasprintf("%s/shells/%s", call->dir, name);
    if (access(shell_dir, F_OK) == 0)
        buf_printf(options, "inherit=%s\n", name);
    return 0;
}

static int start(const struct tool_call *call, const char *id, struct span options,
                 struct error *err)
{
    cleanup_free char *dir = run_dir(call, id);
    if (mkdir(dir, 0777) < 0)
        return explain_failure(call->dir, "runs", err);
    if (write_value(dir, "cmd", span_of(dig_text(call->arguments, "command")), err) == 0 &&
        write_value(dir, "options", options, err) == 0 &&
        control(dir, "ctl/start", "start", NULL, err) == 0)
        return 0;
    cleanup_free char *status = read_value(dir, "status", &(struct error){ 0 });
    if (status && streq(status, "new"))
        rmdir(dir);
    return -1;
}

static int run(struct tool_call *call, struct error *err)
{
    bool is_background = dig_flag(call->arguments, "background");
    int64_t timeout = dig_number(call->arguments, "timeout", 0);
    if (!timeout && !is_background)
        timeout = DEFAULT_TIMEOUT_S;
    cleanup_buf struct buf options = { 0 };
    cleanup_free char *id = xasprintf("%s%u", call->sandbox->prefix, ++call->sandbox->runs_made);
    if (format_options(call, timeout, &options, err) < 0 ||
        start(call, id, buf_span(&options), err) < 0)
        return -1;

    cleanup_free char *dir = run_dir(call, id);
    cleanup_close int end = open_in(dir, "wait", O_RDONLY, err);
    if (end < 0 ||
        (!is_background && call_wait(call, end, timeout + PATIENCE_S) == WAIT_ABANDONED &&
         control(dir, "ctl/kill", "kill", NULL, err) < 0))
        return -1;
    /* The status comes first: if it says that the run has ended, the output is whole. */
    cleanup_json json_t *info = read_json(dir, "info", err);
    cleanup_close int output = info ? open_in(dir, "journal/stdout", O_RDONLY, err) : -1;
    if (output < 0)
        return -1;
    if (add_both_ends(call, output, id) < 0)
        return error_errno(err, "cannot read the output of %s", id);
    remark_on_status(call, info);
    call->has_failed = dig_number(info, "exit", -1) != 0 &&
                       !(is_background && streq(dig_text(info, "status"), "running"));
    return 0;
}

/* A shell has a queue of its own, but fails all that is in it when a command is killed or exits. */
static const char *queue_of_run(const json_t *arguments)
{
    return dig_flag(arguments, "background") ? NULL : dig_text_or(arguments, "shell", "default");
}

const struct mcp_tool run_tool = {
    "run",
    "Run a shell command in the sandbox, and get its output and exit status. The directory, "
    "variables and functions stay for the next command. It has no input and no terminal. Long "
    "output is cut in the middle, and read_output has the rest. Start a server with background.",
    run,
    {
        { "command", PARAMETER_TEXT, "A command or a script.", .is_required = true },
        { "timeout", PARAMETER_COUNT,
          "Seconds after which it is killed: 600 by default, and no limit in the background." },
        { "background", PARAMETER_FLAG,
          "Return at once and leave it running, with the shell's directory and exports." },
        { "shell", PARAMETER_TEXT,
          "A name of your choice for a separate shell. Commands in one shell take turns." },
    },
    queue_of_run,
    .may_use_network = true,
};

/* The directory of the run that the call names, or NULL. */
static char *named_run(const struct tool_call *call, struct error *err)
{
    const char *id = dig_text(call->arguments, "run");
    if (check_name("run", id, err) < 0)
        return NULL;
    cleanup_free char *dir = run_dir(call, id);
    if (access(dir, F_OK) == 0)
        return steal(&dir);
    error_format(err, ENOENT, "there is no run '%s'", id);
    return NULL;
}

static int read_output(struct tool_call *call, struct error *err)
{
    cleanup_free char *dir = named_run(call, err);
    cleanup_close int end = dir ? open_in(dir, "wait", O_RDONLY, err) : -1;
    if (end < 0)
        return -1;
    call_wait(call, end, dig_number(call->arguments, "wait", 0));
    cleanup_json json_t *info = read_json(dir, "info", err);
    cleanup_close int output = info ? open_in(dir, "journal/stdout", O_RDONLY, err) : -1;
    if (output < 0)
        return -1;
    int64_t next = add_page(call, output, false);
    if (next < 0)
        return error_errno(err, "cannot read the output");
    if (dig_number(info, "processes_left", -1) != 0)
        call_remark(call, "later output starts at offset=%" PRId64, next);
    remark_on_status(call, info);
    return 0;
}

#define RUN_PARAMETER                                                                              \
    {                                                                                              \
        "run", PARAMETER_TEXT, "The id that a result gave as run=ID.", .is_required = true         \
    }

const struct mcp_tool read_output_tool = {
    "read_output",
    "Read a command's output and status: the part that was cut, or what a background command has "
    "printed so far.",
    read_output,
    {
        RUN_PARAMETER,
        OFFSET_PARAMETER,
        { "wait", PARAMETER_COUNT, "First wait up to this many seconds for the command to end." },
    },
    .is_read_only = true,
};

static int kill_run(struct tool_call *call, struct error *err)
{
    cleanup_free char *dir = named_run(call, err);
    if (!dir || control(dir, "ctl/kill", "term 2s", NULL, err) < 0)
        return -1;
    buf_printf(&call->text, "No process of %s is left.", dig_text(call->arguments, "run"));
    return 0;
}

const struct mcp_tool kill_tool = {
    "kill",
    "End a command and every process that it started: SIGTERM, and SIGKILL 2 seconds later.",
    kill_run,
    { RUN_PARAMETER },
};
