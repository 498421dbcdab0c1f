#include "providers/runs/draft.h"

#include "providers/runs/quota.h"

#include <inttypes.h>

enum {
    SHELL_TIMEOUT_MS = 30 * 60 * 1000
};

static const struct option_def run_options[] = {
    { "cwd" },
    { "timeout", OPTION_DURATION },
    { "stdin", OPTION_CHOICE, 0, "null|pipe" },
    { "tty" },
    { "login", OPTION_FLAG },
    { "output-limit", OPTION_SIZE, OPTION_POSITIVE },
    { "shell" },
    { "inherit" },
    { "user" },
    { "stderr", OPTION_CHOICE, 0, "separate|stdout" },
    { "attended", OPTION_FLAG },
    { "transient", OPTION_FLAG },
    { 0 },
};

/* The options that turn a flag on, each with the value that does so. */
static const struct flag_option {
    const char *key, *value;
    enum run_flag flag;
} flag_options[] = {
    { "stdin", "pipe", RUN_STDIN_PIPE },   { "login", "yes", RUN_LOGIN },
    { "stderr", "stdout", RUN_MERGED },    { "attended", "yes", RUN_ATTENDED },
    { "transient", "yes", RUN_TRANSIENT },
};

static int parse_tty(const char *text, struct run_spec *spec, struct error *err)
{
    size_t len = strcspn(text, "xX");
    cleanup_free char *first = xstrndup(text, len);
    uint64_t rows, columns;
    if (!text[len] || parse_count(first, &rows, err) < 0 ||
        parse_count(text + len + 1 + strspn(text + len + 1, " "), &columns, err) < 0 || !rows ||
        !columns || rows > TTY_MAX || columns > TTY_MAX)
        return error_set(err, EINVAL, "tty: '%.80s' is not ROWSxCOLS, such as 24x80", text);
    spec->rows = (uint32_t)rows;
    spec->columns = (uint32_t)columns;
    return 0;
}

static int add_option(void *options, const char *key, const char *text, struct error *err)
{
    if (options_set(options, TABLES(run_options), key, text, err) < 0)
        return -1;
    const char *tty = options_text(options, "tty", NULL);
    const char *shell = options_text(options, "shell", NULL);
    const char *inherit = options_text(options, "inherit", NULL);
    if (shell && inherit)
        return error_set(err, EINVAL, "a run is in a shell or inherits from one: give only one");
    const char *user = options_text(options, "user", NULL);
    if (user && (!*user || strlen(user) > KIB))
        return error_set(err, EINVAL, "user: give USER or USER:GROUP, as names or numbers");
    if (user && shell)
        return error_set(err, EINVAL, "a run in a shell has the shell's user: use inherit=%s",
                         shell);
    if ((shell || inherit) && check_name("shell", shell ? shell : inherit, err) < 0)
        return -1;
    return tty ? parse_tty(tty, &(struct run_spec){ 0 }, err) : 0;
}

/* No message quotes the line, which may be a secret. */
static int add_variable(void *list, const char *name, const char *value, struct error *err)
{
    if (!value || !*name || name[strcspn(name, " \t\r\n")])
        return error_set(err, EINVAL, "write NAME=VALUE, with no space in the name");
    buf_printf(list, "%s=%s%c", name, value, '\0');
    return 0;
}

static int read_lines(struct span saved, assignment_fn *assign, void *context, struct error *err)
{
    cleanup_buf struct buf text = { 0 };
    buf_add_span(&text, saved);
    return text_from_editor(&text, err) < 0
               ? -1
               : read_assignments(buf_span(&text), assign, context, err);
}

static bool is_utf16(struct span text)
{
    return text.len >= 2 &&
           (memcmp(text.data, "\xff\xfe", 2) == 0 || memcmp(text.data, "\xfe\xff", 2) == 0);
}

/* Lines as people write them, or entries that end in NUL, which are taken exactly. */
static int read_env(struct span text, struct buf *list, struct error *err)
{
    if (!memchr(text.data, '\0', text.len) || is_utf16(text))
        return read_lines(text, add_variable, list, err);
    cleanup_buf struct buf ended = { 0 };
    buf_add_span(&ended, text);
    buf_putc(&ended, '\0');
    struct span rest = buf_span(&ended);
    for (const char *entry; (entry = list_next(&rest));) {
        size_t len = strcspn(entry, "=");
        cleanup_free char *name = xstrndup(entry, len);
        if (*entry && add_variable(list, name, entry[len] ? entry + len + 1 : NULL, err) < 0)
            return -1;
    }
    return 0;
}

static void set_env_names(struct run *run, struct span list)
{
    buf_clear(&run->env_names);
    for (const char *entry; (entry = list_next(&list));)
        buf_printf(&run->env_names, "%.*s\n", (int)strcspn(entry, "="), entry);
}

/* The last line may be finished by a later write, so it is judged only at the start. */
static struct span whole_lines(struct span text)
{
    if (is_utf16(text)) {
        const char *newline = text.data[0] == '\xff' ? "\n\0" : "\0\n";
        text.len -= text.len % 2;
        while (text.len && memcmp(text.data + text.len - 2, newline, 2) != 0)
            text.len -= 2;
        return text;
    }
    char end = memchr(text.data, '\0', text.len) ? '\0' : '\n';
    while (text.len && text.data[text.len - 1] != end)
        text.len--;
    return text;
}

static int check_draft(enum draft which, struct span text, struct error *err)
{
    cleanup_options struct options options = { 0 };
    cleanup_buf struct buf env = { 0 };
    if (which == DRAFT_ENV && read_env(whole_lines(text), &env, err) < 0)
        return error_prefix(err, "env");
    if (which == DRAFT_OPTIONS && read_lines(whole_lines(text), add_option, &options, err) < 0)
        return error_prefix(err, "options");
    return 0;
}

static int check_writable(const struct run *run, uint64_t size, size_t limit, struct error *err)
{
    if (!phase_is_draft(run->phase) || !run->is_listed)
        return error_set(err, EPERM, "run %s has started, and can no longer be changed", run->id);
    return size > limit ? error_set(err, E2BIG, "a command is at most %zu MiB", limit / MIB) : 0;
}

/* Only the names of `env` are in the record, so a remount loses the values. */
static bool has_lost_env(const struct run *run)
{
    return run->env_names.len && !run->draft[DRAFT_ENV].len;
}

static void note_env(struct run *run)
{
    cleanup_buf struct buf list = { 0 };
    struct error unfinished;
    read_env(buf_span(&run->draft[DRAFT_ENV]), &list, &unfinished);
    set_env_names(run, buf_span(&list));
}

int draft_write(struct run *run, enum draft which, uint64_t offset, struct span bytes,
                struct error *err)
{
    struct buf *draft = &run->draft[which];
    offset = MIN(offset, draft->len);
    if (check_writable(run, offset + bytes.len, which == DRAFT_ARGV ? ARGV_MAX : COMMAND_MAX, err) <
        0)
        return -1;
    if (offset == draft->len && (which == DRAFT_CMD || which == DRAFT_ARGV)) {
        buf_add_span(draft, bytes);
        return 0;
    }
    if (which == DRAFT_ENV && has_lost_env(run))
        return error_set(err, EINVAL, "env's values are never stored: write all of it again");
    cleanup_buf struct buf next = { 0 };
    buf_add(&next, draft->data, offset);
    buf_add_span(&next, bytes);
    buf_add_span(&next, span_after(buf_span(draft), MIN(next.len, draft->len)));
    if (check_draft(which, buf_span(&next), err) < 0)
        return -1;
    buf_clear(draft);
    buf_add_span(draft, buf_span(&next));
    if (which == DRAFT_ENV)
        note_env(run);
    return 0;
}

int draft_truncate(struct run *run, enum draft which, uint64_t size, struct error *err)
{
    if (check_writable(run, size > run->draft[which].len ? size : 0, COMMAND_MAX, err) < 0)
        return -1;
    run->draft[which].len = MIN(run->draft[which].len, size);
    if (which == DRAFT_ENV && (size == 0 || !has_lost_env(run)))
        note_env(run);
    return 0;
}

/*
 * If every line ends in CRLF, an editor saved it that way and the CRs go. In any other script a CR
 * is kept, since its author put it there.
 */
static int add_script(struct buf *out, struct span saved, struct error *err)
{
    cleanup_buf struct buf text = { 0 };
    buf_add_span(&text, saved);
    if ((is_utf16(saved) || memchr(saved.data, '\0', saved.len)) &&
        text_from_editor(&text, err) < 0)
        return error_prefix(err, "the script");
    struct span rest = text_trim(buf_span(&text)), line;
    bool is_crlf = true;
    for (size_t i = 1; i < rest.len; i++)
        is_crlf &= rest.data[i] != '\n' || rest.data[i - 1] == '\r';
    if (!is_crlf)
        buf_add_span(out, rest);
    while (is_crlf && text_next_line(&rest, &line)) {
        buf_add_span(out, line);
        buf_puts(out, rest.len ? "\n" : "");
    }
    return 0;
}

static int add_command(const struct run *run, struct buf *out, struct error *err)
{
    struct span script = buf_span(&run->draft[DRAFT_CMD]), argv = buf_span(&run->draft[DRAFT_ARGV]);
    if (script.len && argv.len)
        return error_set(err, EINVAL, "run %s has both cmd and argv: empty one", run->id);
    if (!script.len && !argv.len && run->origin != ORIGIN_NUMBERED)
        return error_set(err, EINVAL, "run %s has no command: write its cmd or argv", run->id);
    if (!argv.len)
        return add_script(out, script, err);
    buf_add_span(out, argv);
    if (argv.data[argv.len - 1] != '\0')
        buf_putc(out, '\0');
    return 0;
}

int draft_pack(struct run *run, struct buf *out, struct error *err)
{
    cleanup_options struct options options = { 0 };
    cleanup_buf struct buf command = { 0 };
    cleanup_buf struct buf env = { 0 };
    if (has_lost_env(run))
        return error_set(err, EINVAL,
                         "env's values are never stored: write it again after a remount");
    if (add_command(run, &command, err) < 0)
        return -1;
    if (read_env(buf_span(&run->draft[DRAFT_ENV]), &env, err) < 0)
        return error_prefix(err, "env");
    if (read_lines(buf_span(&run->draft[DRAFT_OPTIONS]), add_option, &options, err) < 0)
        return error_prefix(err, "options");

    const char *inherit = options_text(&options, "inherit", NULL);
    set_string(&run->shell, options_text(&options, "shell", NULL));
    run->output_limit = options_number(&options, "output-limit", OUTPUT_LIMIT);
    run->flags = (run->flags & (RUN_KILLED | RUN_CHECKPOINT)) |
                 (run->draft[DRAFT_ARGV].len ? RUN_ARGV : 0) | (inherit ? RUN_INHERIT : 0);
    for_each_row (option, flag_options)
        run->flags |= options_number(&options, option->key, 0) ? option->flag : 0;
    if (run->flags & RUN_TRANSIENT)
        run->flags |= RUN_ATTENDED;
    struct run_spec spec = {
        .id = run->id,
        .token = run->token,
        .flags = run->flags,
        .command = buf_span(&command),
        .env = buf_span(&env),
        .cwd = options_text(&options, "cwd", NULL),
        .shell = options_text(&options, "shell", inherit),
        .timeout_ms = options_number(&options, "timeout", run->shell ? SHELL_TIMEOUT_MS : 0),
        .output_limit = run->output_limit,
        .user = options_text(&options, "user", NULL),
    };
    if (options_find(&options, "tty") &&
        parse_tty(options_text(&options, "tty", ""), &spec, err) < 0)
        return -1;
    put_run_spec(out, &spec);
    return 0;
}

static void add_text_option(struct buf *out, const char *key, const char *text)
{
    if (!*text)
        return;
    buf_printf(out, "%s=", key);
    buf_quote(out, text);
    buf_putc(out, '\n');
}

void draft_adopt(struct run *run, const struct run_spec *spec)
{
    for_each_row (draft, run->draft)
        buf_free(draft);
    buf_add(&run->draft[spec->flags & RUN_ARGV ? DRAFT_ARGV : DRAFT_CMD], spec->command.data,
            MIN(spec->command.len, spec->flags & RUN_ARGV ? ARGV_MAX : COMMAND_MAX));
    set_env_names(run, (struct span){ spec->env.data, MIN(spec->env.len, COMMAND_MAX) });
    run->token = spec->token;
    run->flags = (run->flags & RUN_TRANSIENT) | (spec->flags & RUN_ATTENDED);
    /* The guest may lower a limit that is on record here, but neither raise nor lift it. */
    uint64_t claimed = spec->output_limit ? spec->output_limit : OUTPUT_LIMIT;
    run->output_limit = run->output_limit ? MIN(run->output_limit, claimed) : claimed;

    struct buf *options = &run->draft[DRAFT_OPTIONS];
    add_text_option(options, "cwd", strlen(spec->cwd) < PATH_MAX ? spec->cwd : "");
    add_text_option(options, spec->flags & RUN_INHERIT ? "inherit" : "shell",
                    strlen(spec->shell) <= NAME_LIMIT ? spec->shell : "");
    for_each_row (option, flag_options)
        add_text_option(options, option->key, spec->flags & option->flag ? option->value : "");
    add_text_option(options, "user", strlen(spec->user) <= KIB ? spec->user : "");
    if (spec->timeout_ms)
        buf_printf(options, "timeout=%" PRIu64 "ms\n", spec->timeout_ms);
    if (spec->rows)
        buf_printf(options, "tty=%ux%u\n", spec->rows, spec->columns);
    if (run->output_limit != OUTPUT_LIMIT)
        buf_printf(options, "output-limit=%" PRIu64 "\n", run->output_limit);
}
