#include "common/git/git.h"

#include "common/text.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
    QUOTE_LIMIT = 300, /* of git's last words, in a sentence that has to leave room for context */
    STATUS_NOT_RUN = 127,
};

static const char *const safe_settings[] = {
    "core.hooksPath=/dev/null", "core.fsmonitor=false", "protocol.allow=never", "gc.auto=0",
    "maintenance.auto=false",
};

static const char *const safe_env[] = {
    "GIT_OPTIONAL_LOCKS=0", "GIT_TERMINAL_PROMPT=0", "GIT_NO_LAZY_FETCH=1",
    "GIT_ALLOW_PROTOCOL=",  "GIT_PAGER=cat",         "LC_ALL=C",
};

static const char *const unconfigured_env[] = {
    "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_ATTR_NOSYSTEM=1",
    "HOME=/dev/null",        "XDG_CONFIG_HOME=/dev/null",   "GIT_NO_REPLACE_OBJECTS=1",
};

static bool is_inherited(const struct git_call *call, const char *variable)
{
    return !after_prefix(variable, "GIT_") || after_prefix(variable, "GIT_EXEC_PATH=") ||
           (call->is_users && (after_prefix(variable, "GIT_CONFIG_GLOBAL=") ||
                               after_prefix(variable, "GIT_CONFIG_SYSTEM=") ||
                               after_prefix(variable, "GIT_CONFIG_NOSYSTEM=")));
}

static void set_environment(const struct git_call *call)
{
    char **inherited = environ;
    environ = NULL;
    for (char **variable = inherited; variable && *variable; variable++)
        if (is_inherited(call, *variable) && strchr(*variable, '='))
            putenv(*variable);
    for_each_row (variable, safe_env)
        putenv(xstrdup(*variable));
    if (!call->is_users) {
        for_each_row (variable, unconfigured_env)
            putenv(xstrdup(*variable));
        setenv("GIT_DIR", call->git_dir ? call->git_dir : "/dev/null", true);
    }
    for (const char *const *variable = call->env; variable && *variable; variable++)
        putenv(xstrdup(*variable));
}

static _Noreturn void become_git(const struct git_call *call, const char *const *args,
                                 const int stdio[3])
{
    struct words argv = { 0 };
    words_add(&argv, "git");
    for_each_row (setting, safe_settings) {
        words_add(&argv, "-c");
        words_add(&argv, *setting);
    }
    while (*args)
        words_add(&argv, *args++);
    for (int fd = 0; fd < 3; fd++)
        dup2(stdio[fd], fd);
    close_others(NULL, 0);
    reset_signals();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    set_environment(call);
    if (!call->dir || chdir(call->dir) == 0)
        execvp("git", argv.word);
    write_all(STDERR_FILENO, span_of(strerror(errno)));
    _exit(STATUS_NOT_RUN);
}

/* Files in memory stand in for pipes, so neither side ever waits for the other to read. */
static int memory_file(struct span contents)
{
    cleanup_close int fd = memfd_create("git", MFD_CLOEXEC);
    return fd >= 0 && pwrite_all(fd, contents, 0) == 0 ? steal_fd(&fd) : -1;
}

static const char *subcommand_of(const char *const *args)
{
    while (args[1] && args[0][0] == '-')
        args += streq(args[0], "-c") && args[2] ? 2 : 1;
    return *args;
}

static int explain_status(const char *const *args, int status, int errors, struct error *err)
{
    char said[QUOTE_LIMIT];
    ssize_t got =
        pread(errors, said, sizeof said, MAX(lseek(errors, 0, SEEK_END) - QUOTE_LIMIT, 0));
    struct span words = text_trim((struct span){ said, (size_t)MAX(got, 0) });
    for (char *end; (end = memchr(words.data, '\n', words.len));)
        *end = ' ';
    if (WIFSIGNALED(status))
        return error_set(err, EIO, "git %s was ended by signal %d", subcommand_of(args),
                         WTERMSIG(status));
    if (WEXITSTATUS(status) == STATUS_NOT_RUN)
        return error_set(err, ENOEXEC, "cannot run git, which this needs on the host: %.*s",
                         (int)words.len, words.data);
    return error_set(err, EIO, "git %s failed: %.*s", subcommand_of(args), (int)words.len,
                     words.data);
}

int git_run(const struct git_call *call, const char *const *args, struct error *err)
{
    cleanup_close int in = memory_file(call->input);
    cleanup_close int out = memory_file(NO_BYTES);
    cleanup_close int errors = memory_file(NO_BYTES);
    /* With fork, libuv would reopen a pipe of its own in the child, over descriptors that a worker
     * of the daemon has since closed and used again. No caller has a second thread. */
    pid_t pid = in < 0 || out < 0 || errors < 0 ? -1 : _Fork();
    if (pid == 0)
        become_git(call, args,
                   (int[]){ call->input_fd > 0 ? call->input_fd : in,
                            call->output_fd > 0 ? call->output_fd : out, errors });
    if (pid < 0)
        return error_errno(err, "cannot start git");
    int status;
    while (waitpid(pid, &status, 0) < 0)
        if (errno != EINTR)
            return error_errno(err, "cannot wait for git");
    if (!WIFEXITED(status) || WEXITSTATUS(status) > MIN(call->worst_status, STATUS_NOT_RUN - 1))
        return explain_status(args, status, errors, err);
    if (call->output && (lseek(out, 0, SEEK_SET) < 0 || read_all(out, 4 * GIB, call->output) < 0))
        return error_errno(err, "cannot read what git said");
    return WEXITSTATUS(status);
}

int git_make_repository(const char *path, bool is_sha256, struct error *err)
{
    static const char *const folders[] = { "objects/pack", "objects/info", "refs/heads",
                                           "refs/tags", "info" };
    const char *config = is_sha256 ? "[core]\n\trepositoryformatversion = 1\n"
                                     "[extensions]\n\tobjectformat = sha256\n"
                                   : "[core]\n\trepositoryformatversion = 0\n";
    cleanup_close int dir =
        make_dirs(AT_FDCWD, path, 0755) < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_made = dir >= 0 && replace_file(dir, "config", span_of(config), 0644) == 0 &&
                   replace_file(dir, "HEAD", span_of("ref: refs/heads/main\n"), 0644) == 0;
    for_each_row (folder, folders)
        is_made = is_made && make_dirs(dir, *folder, 0755) == 0;
    return is_made ? 0 : error_errno(err, "cannot make a repository in %s", path);
}

void git_quote(struct buf *out, const char *path)
{
    buf_putc(out, '"');
    for (const unsigned char *byte = (const void *)path; *byte; byte++) {
        if (*byte < ' ' || *byte > '~' || *byte == '"' || *byte == '\\')
            buf_printf(out, "\\%03o", *byte);
        else
            buf_putc(out, (char)*byte);
    }
    buf_putc(out, '"');
}
