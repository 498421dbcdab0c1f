/* sbxfs run and sbxfs shell: from the arguments to a run that is ready to start. */
#include "tools/sbxfs/run.h"

#include "common/file.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/new_sandbox.h"
#include "tools/sbxfs/target.h"
#include "tools/sbxfs/temporary_sandbox.h"
#include "tools/sbxfs/terminal.h"
#include "tools/sbxfs/tree.h"

#include <stdio.h>

struct invocation {
    const char *sandbox, *id;
    bool detaches, removes, records, keeps_no_output;
    struct buf sandbox_options; /* quoted words, each after a space */
    struct run_request run;
};

static void invocation_free(struct invocation *call)
{
    buf_free(&call->sandbox_options);
    buf_free(&call->run.argv);
    buf_free(&call->run.options);
    words_free(&call->run.env);
}

static void add_line(struct buf *lines, const char *key, size_t key_len, const char *value)
{
    buf_printf(lines, "%.*s=", (int)key_len, key);
    buf_quote(lines, value);
    buf_putc(lines, '\n');
}

static void add_option(struct run_request *run, const char *key, const char *value)
{
    if (strchr(value, '\n'))
        usage_error("%s cannot hold a newline", key);
    add_line(&run->options, key, strlen(key), value);
}

static void add_inherited(struct run_request *run, const char *name)
{
    const char *value = getenv(name);
    cleanup_free char *entry = value ? xasprintf("%s=%s", name, value) : NULL;
    if (entry)
        words_add(&run->env, entry);
}

/* Takes a value out of the process list. */
static void hide_value(char *assignment)
{
    char *value = strchr(assignment, '=');
    if (value)
        memset(value + 1, 0, strlen(value + 1));
}

static void add_env(struct run_request *run, char *word)
{
    size_t name_len = strcspn(word, "=");
    if (name_len == 0 || strcspn(word, " \t\n#;") < name_len)
        usage_error("-e takes NAME=VALUE, or the NAME of a variable of yours");
    if (word[name_len])
        words_add(&run->env, word);
    else if (getenv(word))
        add_inherited(run, word);
    else
        usage_error("-e %s: you have no such variable", word);
    hide_value(word);
}

static void read_options(int argc, char **argv, struct invocation *call)
{
    static const struct option names[] = {
        { "rm", no_argument, NULL, 'r' },
        { "record", no_argument, NULL, 'R' },
        { "no-record", no_argument, NULL, 'N' },
        { "option", required_argument, NULL, 'o' },
        { "interactive", no_argument, NULL, 'i' },
        { "tty", no_argument, NULL, 't' },
        { "env", required_argument, NULL, 'e' },
        { "cwd", required_argument, NULL, 'w' },
        { "detach", no_argument, NULL, 'd' },
        { "name", required_argument, NULL, 'n' },
        { "shell", required_argument, NULL, 'S' },
        { "user", required_argument, NULL, 'u' },
        { "timeout", required_argument, NULL, 'T' },
        { 0 },
    };
    for (int option; (option = next_option(argc, argv, "+:do:ite:u:w:", names)) != -1;) {
        call->removes |= option == 'r';
        call->detaches |= option == 'd';
        call->records |= option == 'R';
        call->keeps_no_output |= option == 'N';
        call->run.is_interactive |= option == 'i';
        call->run.has_terminal |= option == 't';
        if (option == 'o')
            sandbox_option_add(&call->sandbox_options, optarg);
        else if (option == 'e')
            add_env(&call->run, optarg);
        else if (option == 'n')
            call->id = optarg;
        else if (option == 'S' || option == 'u')
            add_option(&call->run, option == 'S' ? "shell" : "user", optarg);
        else if (option == 'w' || option == 'T')
            add_option(&call->run, option == 'w' ? "cwd" : "timeout", optarg);
    }
}

/* Options may stand on either side of SANDBOX. What is left, from optind on, is the command. */
static void read_arguments(int argc, char **argv, struct invocation *call)
{
    read_options(argc, argv, call);
    if (optind == argc)
        usage_error("name a sandbox, such as local/demo");
    call->sandbox = argv[optind];
    int taken = optind;
    optind = 0;
    read_options(argc - taken, argv + taken, call);
    optind += taken;
    if (call->sandbox_options.len && !call->removes)
        usage_error("-o is for the sandbox that --rm creates");
    if (call->detaches && (call->removes || call->keeps_no_output))
        usage_error("%s needs this command to stay with the run, so it cannot go with -d",
                    call->removes ? "--rm" : "--no-record");
    struct error err;
    if (call->id && check_name("run", call->id, &err) < 0)
        usage_error("--name: %s", err.text);
}

static void add_argument(struct run_request *run, const char *word)
{
    buf_add(&run->argv, word, strlen(word) + 1);
}

static bool names_variable(const struct words *env, const char *prefix)
{
    for (size_t i = 0; i < env->count; i++)
        if (after_prefix(env->word[i], prefix))
            return true;
    return false;
}

/* Bash's start-up files set a prompt of their own, so the name is put in front of that. */
static void add_prompt(struct run_request *run, const char *sandbox)
{
    cleanup_free char *name = xasprintf("SBXFS_SANDBOX=%s", sandbox);
    cleanup_free char *prompt = xasprintf("PS1=(%s) $ ", sandbox);
    if (names_variable(&run->env, "PS1=") || names_variable(&run->env, "PROMPT_COMMAND="))
        return;
    words_add(&run->env, name);
    words_add(&run->env, prompt);
    words_add(&run->env, "PROMPT_COMMAND=case $PS1 in *\"($SBXFS_SANDBOX) \"*) ;; *) "
                         "PS1=\"($SBXFS_SANDBOX) $PS1\" ;; esac");
}

static void add_streams(struct run_request *run, bool detaches)
{
    if (!detaches)
        add_option(run, run->is_transient ? "transient" : "attended", "yes");
    /* Otherwise the shell itself would save what was typed, in its history file. */
    if (run->is_transient && !names_variable(&run->env, "HISTFILE="))
        words_add(&run->env, "HISTFILE=");
    if (run->is_interactive)
        add_option(run, "stdin", "pipe");
    if (!run->has_terminal)
        return;
    struct winsize size = terminal_size();
    buf_printf(&run->options, "tty=%ux%u\n", size.ws_row, size.ws_col);
    if (!names_variable(&run->env, "TERM="))
        add_inherited(run, "TERM");
}

/* Lines where they will do; only entries that end in NUL can hold a newline. */
static void format_env(const struct words *env, struct buf *out)
{
    bool needs_nul = false;
    for (size_t i = 0; i < env->count; i++)
        needs_nul |= strchr(env->word[i], '\n') != NULL;
    for (size_t i = 0; i < env->count; i++) {
        const char *entry = env->word[i];
        size_t name_len = strcspn(entry, "=");
        if (needs_nul)
            buf_add(out, entry, strlen(entry) + 1);
        else
            add_line(out, entry, name_len, entry + name_len + 1);
    }
}

/* A new run's directory, and the files in it that have been written. */
struct run_draft {
    const char *dir;
    int held;
    int files[3];
};

static void draft_close(struct run_draft *draft)
{
    for_each_row (file, draft->files)
        close_at(file);
    close_at(&draft->held);
}

/* The files stay open, since each close before the start would have the run's record stored. */
static int fill_in(struct run_draft *draft, const struct run_request *run, struct error *err)
{
    cleanup_buf struct buf env = { 0 };
    format_env(&run->env, &env);
    const struct {
        const char *name;
        const struct buf *text;
    } files[] = { { "argv", &run->argv }, { "env", &env }, { "options", &run->options } };
    for_each_row (file, files) {
        int *fd = &draft->files[file - files];
        if (!file->text->len)
            continue;
        if ((*fd = open_at(draft->held, draft->dir, file->name, O_WRONLY, err)) < 0)
            return -1;
        if (write_all(*fd, buf_span(file->text)) < 0)
            return explain_failure(draft->dir, file->name, err);
    }
    return 0;
}

static int fill_in_and_start(const struct mount_place *sandbox, const struct invocation *call,
                             const char *dir)
{
    struct error err;
    __attribute__((cleanup(draft_close))) struct run_draft draft = { dir,
                                                                     open(dir, O_PATH | O_CLOEXEC),
                                                                     { -1, -1, -1 } };
    if (fill_in(&draft, &call->run, &err) < 0)
        return fail(&err);
    if (!call->detaches)
        return attend_run(draft.held, dir, &call->run);
    if (control_at(draft.held, dir, "ctl/start", "start", NULL, &err) < 0)
        return fail(&err);
    printf("%s/runs/%s\n", sandbox->in_mount, call->id);
    return 0;
}

static int run_in(const struct mount_place *sandbox, const struct invocation *call,
                  bool is_borrowed)
{
    struct error err;
    cleanup_free char *name = xasprintf("runs/%s", call->id);
    cleanup_free char *dir = xasprintf("%s/%s", sandbox->path, name);
    if (mkdir(dir, 0777) < 0) {
        if (errno == EEXIST)
            error_format(&err, EEXIST, "%s has a run named %s already", sandbox->in_mount,
                         call->id);
        else
            explain_failure(sandbox->path, name, &err);
        return fail(&err);
    }
    /* Only now is this true, since the run keeps another command's --rm from destroying it. */
    if (is_borrowed)
        say("%s exists already, so --rm will leave it", sandbox->in_mount);
    int status = fill_in_and_start(sandbox, call, dir);
    if (status >= EXIT_NO_STATUS) {
        cleanup_free char *state = read_value(dir, "status", &err);
        if (state && streq(state, "new"))
            rmdir(dir);
    }
    return status;
}

static int carry_out(struct invocation *call)
{
    struct error err = { 0 };
    struct mount_place sandbox;
    if ((call->removes ? find_sandbox_place : find_sandbox_around)(call->sandbox, &sandbox, &err) <
        0)
        return fail(&err);
    bool is_session = call->run.is_shell || (call->run.is_interactive && call->run.has_terminal);
    call->run.is_transient =
        (is_session && !call->records && !call->detaches) || call->keeps_no_output;
    add_streams(&call->run, call->detaches);
    if (call->run.is_shell && call->run.has_terminal)
        add_prompt(&call->run, sandbox.in_mount);
    if (!call->detaches)
        signals_catch();

    cleanup_free char *id = xasprintf("run-%08x", (unsigned)random_id());
    call->id = call->id ? call->id : id;
    struct temporary_sandbox temporary = { &sandbox, call->id };
    bool is_ready = !call->removes || temporary_sandbox_begin(
                                          &temporary, buf_span(&call->sandbox_options), &err) == 0;
    int status = signal_caught() ? 128 + signal_caught()
                 : is_ready      ? run_in(&sandbox, call, call->removes && !temporary.is_ours)
                                 : fail(&err);
    return temporary_sandbox_end(&temporary, &err) < 0 ? fail(&err) : status;
}

int run_command(int argc, char **argv)
{
    __attribute__((cleanup(invocation_free))) struct invocation call = { 0 };
    read_arguments(argc, argv, &call);
    if (optind == argc)
        usage_error("give a command to run in %s", call.sandbox);
    while (optind < argc)
        add_argument(&call.run, argv[optind++]);
    return carry_out(&call);
}

int shell_command(int argc, char **argv)
{
    __attribute__((cleanup(invocation_free))) struct invocation call = {
        .run = { .is_shell = true, .is_interactive = true, .has_terminal = isatty(STDIN_FILENO) },
    };
    read_arguments(argc, argv, &call);
    expect_operands(argc, 0, 0);
    add_argument(&call.run, "/bin/sh");
    add_argument(&call.run, "-c");
    add_argument(&call.run, "exec \"$(command -v \"${SHELL:-bash}\" || echo /bin/sh)\"");
    return carry_out(&call);
}
