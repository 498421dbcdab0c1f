/*
 * What is said to a persistent shell, and how its answer is read. The shell reads commands from a
 * socket and answers on it; a run has neither, so nothing that it prints or reads is part of this.
 *
 * The answer is "NONCE STATUS\0", what `export -p` prints, and "\0NONCE\0".
 */
#include "common/text.h"
#include "providers/guest/runs/shell.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#define ANSWER_MAX (8 * MIB)
#define NONCE "%016" PRIx64

static bool is_variable_name(const char *name, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if (!isalnum((unsigned char)name[i]) && name[i] != '_')
            return false;
    return len > 0 && !isdigit((unsigned char)*name);
}

/* The assignments go in front of the command, so that they last only as long as the run does. */
static int add_variables(struct buf *out, const struct guest_run *run, struct error *err)
{
    struct span env = run->spec.env;
    for (const char *entry; (entry = list_next(&env));) {
        size_t len = strcspn(entry, "=");
        if (!entry[len] || !is_variable_name(entry, len))
            return error_set(err, EINVAL, "a shell cannot have a variable named '%.*s'", (int)len,
                             entry);
        buf_add(out, entry, len + 1);
        buf_quote(out, entry + len + 1);
        buf_putc(out, ' ');
    }
    cleanup_free char *mark = run_mark(run->spec.id);
    buf_printf(out, RUN_VARIABLE "=%s ", mark);
    return 0;
}

static void add_words(struct buf *script, struct span argv)
{
    buf_puts(script, "''"); /* so that the first word is no assignment or keyword */
    for (const char *word; (word = list_next(&argv)); buf_putc(script, ' '))
        buf_quote(script, word);
}

/* A script that only names this very shell stays in it, so that its `cd` and variables last. */
static bool needs_interpreter(const struct guest_run *run, struct interpreter_line *line)
{
    return interpreter_line_parse(run->spec.command, line) &&
           !interpreter_line_is_plain(line, "sh") &&
           !interpreter_line_is_plain(line, run->shell->program);
}

static int add_script(struct buf *out, struct guest_run *run, struct error *err)
{
    cleanup_buf struct buf script = { 0 };
    cleanup_buf struct buf argv = { 0 };
    struct interpreter_line line;
    buf_putc(&script, ' '); /* so that eval takes none of it for an option */
    if (run->spec.flags & RUN_ARGV) {
        add_words(&script, run->spec.command);
    } else if (needs_interpreter(run, &line)) {
        if (script_for_interpreter(run, &line, &argv, err) < 0)
            return -1;
        add_words(&script, buf_span(&argv));
    } else if (script_for_shell(run, errexit_guard(run->spec.command), &script, err) < 0) {
        return -1;
    }
    buf_quote(out, buf_string(&script));
    return 0;
}

static int add_cd(struct buf *out, const char *cwd, struct error *err)
{
    cleanup_free char *directory = launch_directory(cwd);
    cleanup_free char *inside = xasprintf("%s/.", directory);
    if (access(inside, X_OK) < 0)
        return error_errno(err, "cannot enter the directory %s", directory);
    buf_puts(out, "cd ");
    buf_quote(out, directory);
    buf_puts(out, " && ");
    return 0;
}

/* The shell opens the run's pipes where the supervisor holds them. */
static char *redirections(const struct guest_run *run)
{
    static const char *const operators[] = { "<", ">>", "2>>" };
    cleanup_buf struct buf text = { 0 };
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (run->stdio[fd] < 0)
            buf_printf(&text, " %s/dev/null", operators[fd]);
        else
            buf_printf(&text, " %s/proc/%d/fd/%d", operators[fd], getpid(), run->stdio[fd]);
    return xstrdup(buf_string(&text));
}

/*
 * `command` keeps a syntax error from ending the shell, and gets past functions, as the backslashes
 * get past aliases. The deliberate syntax error resets bash's parser: in 5.2 an unclosed "$("
 * leaves it in a state where the next quote corrupts the heap.
 */
int dialogue_ask(struct guest_shell *shell, struct guest_run *run, struct error *err)
{
    cleanup_buf struct buf text = { 0 };
    cleanup_free char *pipes = redirections(run);
    uint64_t nonce = shell->nonce = random_id();
    buf_puts(&text, "if \\command ");
    if (*run->spec.cwd && add_cd(&text, run->spec.cwd, err) < 0)
        return -1;
    buf_printf(&text, "%strue%s; then ", *run->spec.cwd ? "\\command " : "", pipes);
    if (add_variables(&text, run, err) < 0)
        return -1;
    buf_puts(&text, "\\command eval ");
    if (add_script(&text, run, err) < 0)
        return -1;
    buf_printf(&text,
               "%s; \\command printf '" NONCE " %%d\\0' \"${" STATUS_VARIABLE "-$?}\" >&0; fi; "
               "\\command unset " STATUS_VARIABLE "; \\command eval ')' || \\:\n"
               "\\command export -p >&0; \\command printf '\\0%%s\\0' " NONCE " >&0\n",
               pipes, nonce, nonce);
    buf_add_span(&shell->to_say, buf_span(&text));
    return 0;
}

/* One escape of $'...', after its backslash. */
static const char *read_escape(const char *at, struct buf *word)
{
    static const char letters[] = "abEefnrtv", bytes[] = "\a\b\033\033\f\n\r\t\v";
    const char *letter = strchr(letters, *at);
    int value = 0, digits = 0;
    for (; digits < 3 && at[digits] >= '0' && at[digits] <= '7'; digits++)
        value = value * 8 + at[digits] - '0';
    buf_putc(word, (char)(digits ? value : letter ? bytes[letter - letters] : *at));
    return at + MAX(digits, 1);
}

/* `at` is just inside the quote. */
static const char *read_quoted(const char *at, char quote, bool has_escapes, struct buf *word)
{
    while (*at && *at != quote) {
        bool is_escape = *at == '\\' && at[1];
        if (is_escape && has_escapes) {
            at = read_escape(at + 1, word);
            continue;
        }
        at += is_escape && quote == '"' && strchr("$`\"\\", at[1]);
        buf_putc(word, *at++);
    }
    return *at ? at + 1 : at;
}

static const char *read_word(const char *at, struct buf *word)
{
    buf_clear(word);
    while (*at && *at != ' ' && *at != '\n') {
        if (at[0] == '$' && at[1] == '\'') {
            at = read_quoted(at + 2, '\'', true, word);
        } else if (*at == '\'' || *at == '"') {
            at = read_quoted(at + 1, *at, false, word);
        } else {
            at += *at == '\\' && at[1];
            buf_putc(word, *at++);
        }
    }
    return at;
}

/*
 * Reads lines of "export NAME=VALUE" or "declare -x NAME=VALUE". Arrays are left out, since no
 * child process would get them.
 */
static void read_exports(const char *at, struct buf *exports)
{
    cleanup_buf struct buf word = { 0 };
    buf_clear(exports);
    for (bool is_array = false; *at; at += *at != '\0') {
        at = read_word(at, &word);
        const char *text = buf_string(&word);
        if (*text == '-')
            is_array |= strpbrk(text, "aA") != NULL;
        else if (!is_array && strchr(text, '=') && !after_prefix(text, RUN_VARIABLE "="))
            list_add(exports, text);
        is_array &= *at != '\n';
    }
}

static void read_directory(struct guest_shell *shell)
{
    cleanup_free char *link = xasprintf("/proc/%d/cwd", shell->pid);
    char directory[PATH_MAX] = { 0 };
    if (readlink(link, directory, sizeof directory - 1) > 0)
        set_string(&shell->directory, directory);
}

int dialogue_answer(struct guest_shell *shell, struct error *err)
{
    cleanup_free char *nonce = xasprintf(NONCE, shell->nonce);
    struct span heard = buf_span(&shell->heard);
    size_t ending = strlen(nonce) + 1;
    if (heard.len > ANSWER_MAX)
        return error_set(err, E2BIG, "shell %s exports more than %zu MiB", shell->name,
                         ANSWER_MAX / MIB);
    if (heard.len <= ending || memcmp(heard.data + heard.len - ending, nonce, ending) != 0)
        return 0;
    const char *status = after_prefix(list_next(&heard), nonce);
    const char *exports = list_next(&heard);
    if (!status || !exports)
        return error_set(err, EIO, "shell %s could not set up the run's directory, env or pipes",
                         shell->name);
    shell->status = (int)strtol(status, NULL, 10) & 0xff;
    read_exports(exports, &shell->exports);
    read_directory(shell);
    buf_free(&shell->heard);
    return 1;
}
