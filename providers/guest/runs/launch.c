#include "providers/guest/runs/launch.h"

#include "common/file.h"
#include "common/text.h"
#include "providers/guest/gateway/gateway.h"
#include "providers/guest/guest.h"
#include "providers/guest/runs/limits.h"
#include "providers/guest/runs/user.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

char *launch_directory(const char *cwd)
{
    if (*cwd == '/')
        return xstrdup(cwd);
    return xasprintf("%s%s%s", guest.workspace, *cwd ? "/" : "", cwd);
}

/* The last value that a list of NAME=VALUE gives after `prefix`, or else `otherwise`. */
static const char *find_value(struct span list, const char *prefix, const char *otherwise)
{
    for (const char *entry; (entry = list_next(&list));)
        if (after_prefix(entry, prefix))
            otherwise = after_prefix(entry, prefix);
    return otherwise;
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Scripts are written for /bin/sh, which fish, csh and nologin cannot stand in for. */
static bool is_usable_shell(const char *path)
{
    static const char *const names[] = { "bash", "dash", "ash", "sh", "busybox" };
    for_each_row (name, names)
        if (streq(base_name(path), *name))
            return !strchr(path, '/') || access(path, X_OK) == 0;
    return false;
}

static const char *choose_shell(struct span env)
{
    const char *sandboxes = find_value(buf_span(&guest.env), "SHELL=", getenv("SHELL"));
    const char *const choices[] = { find_value(env, "SHELL=", sandboxes), "/bin/bash",
                                    "/usr/bin/bash", "/usr/local/bin/bash" };
    for_each_row (choice, choices)
        if (*choice && is_usable_shell(*choice))
            return *choice;
    return "/bin/sh";
}

const char *launch_shell_name(struct span env)
{
    return base_name(choose_shell(env));
}

void launch_add_shell(struct buf *argv, struct span env, bool is_login)
{
    const char *shell = choose_shell(env);
    list_add(argv, shell);
    if (streq(base_name(shell), "busybox"))
        list_add(argv, "sh");
    if (is_login)
        list_add(argv, "-l");
}

/*
 * The mark names the helper by its directory, so that a later supervisor recognises the processes
 * of an earlier one.
 */
char *run_mark(const char *id)
{
    struct stat st = { 0 };
    fstat(guest.dir, &st);
    return xasprintf("%s@%jx.%jx", id, (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
}

char *marked_run(pid_t pid)
{
    cleanup_free char *path = xasprintf("/proc/%d/environ", pid);
    cleanup_free char *ours = run_mark("");
    cleanup_buf struct buf env = { 0 };
    read_file(AT_FDCWD, path, 4 * MIB, &env);
    const char *mark = find_value(buf_span(&env), RUN_VARIABLE "=", "");
    const char *helper = strchr(mark, '@');
    return helper && streq(helper, ours) ? xstrndup(mark, (size_t)(helper - mark)) : NULL;
}

static int take_stdio(const struct launch *launch, struct error *err)
{
    if (setsid() < 0)
        return error_errno(err, "cannot start a session");
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        int given = launch->stdio[fd];
        if (dup2(given >= 0 ? given : open("/dev/null", O_RDWR | O_CLOEXEC), fd) < 0)
            return error_errno(err, "cannot open /dev/null");
    }
    if (launch->has_terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
        return error_errno(err, "cannot take the terminal");
    return 0;
}

static void put_variables(struct span list)
{
    for (const char *entry; (entry = list_next(&list));)
        if (strchr(entry, '='))
            putenv((char *)entry);
}

static void take_environment(const struct launch *launch, const struct run_user *user)
{
    cleanup_free char *mark = run_mark(launch->run);
    if (launch->inherited.len)
        clearenv();
    put_variables(launch->inherited.len ? launch->inherited : buf_span(&guest.env));
    put_variables(launch->inherited.len ? NO_BYTES : gateway_variables());
    unsetenv(CGROUP_VARIABLE);
    cleanup_free char *directory = getcwd(NULL, 0);
    setenv("PWD", directory ? directory : launch->directory, true);
    const char *terminal = getenv("TERM");
    if (launch->has_terminal && (!terminal || streq(terminal, "dumb")))
        setenv("TERM", "xterm", true);
    if (launch->user) {
        setenv("HOME", user->home, true);
        setenv("USER", user->name ?: launch->user, true);
        setenv("LOGNAME", user->name ?: launch->user, true);
    }
    put_variables(launch->env);
    setenv(RUN_VARIABLE, mark, true);
}

static int lower_limit(int resource, uint64_t most, const char *what, struct error *err)
{
    struct rlimit limit;
    if (!most)
        return 0;
    bool is_known = getrlimit(resource, &limit) == 0;
    limit.rlim_cur = limit.rlim_max = is_known ? MIN(most, limit.rlim_max) : most;
    return setrlimit(resource, &limit) < 0 ? error_errno(err, "cannot limit %s", what) : 0;
}

int launch_limit_processes(struct error *err)
{
    return lower_limit(RLIMIT_NPROC, guest.run_limits.processes, "processes", err);
}

static int limit_files(struct error *err)
{
    struct rlimit limit;
    if (guest.inherited_open_files && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = guest.inherited_open_files;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    if (lower_limit(RLIMIT_NOFILE, guest.run_limits.open_files, "open files", err) < 0)
        return -1;
    return lower_limit(RLIMIT_FSIZE, guest.run_limits.file_size, "the size of files", err);
}

/* When memory runs out the kernel should take a run, and leave the helper to tell of it. */
static void raise_oom_score(void)
{
    cleanup_close int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score >= 0)
        write_all(score, span_of("1000"));
}

/* The user must own these to open them again by name, as /dev/stdout for example. */
static int change_user(const struct launch *launch, const struct run_user *user, struct error *err)
{
    int fds[] = { launch->stdio[0], launch->stdio[1], launch->stdio[2], -1 };
    if (launch->script_path &&
        (fds[3] = dup2(open(launch->script_path, O_RDONLY | O_CLOEXEC), HANDED_SCRIPT_FD)) < 0)
        return error_errno(err, "cannot open the script");
    for_each_row (fd, fds)
        if (*fd >= 0 && fchown(*fd, user->uid, (gid_t)-1) < 0)
            break; /* the run can still use its descriptors, if the change itself is allowed */
    return user_become(user, err);
}

static int explain_exec(const char *program, struct error *err)
{
    int cause = errno;
    if (cause == ENOENT && !strchr(program, '/'))
        return error_set(err, cause, "cannot run '%s': there is no such program in PATH", program);
    if (cause == ENOENT && access(program, F_OK) == 0)
        return error_set(err, cause, "cannot run '%s': its interpreter is missing", program);
    if (cause == ENOEXEC)
        return error_set(err, cause, "cannot run '%s': it is no program, and has no #! line",
                         program);
    errno = cause;
    return error_errno(err, "cannot run '%s'", program);
}

int launch_become(const struct launch *launch, struct error *err)
{
    if (launch->starts_killed)
        kill(getpid(), SIGKILL);
    cleanup_words struct words argv = { 0 };
    struct span list = launch->argv;
    for (const char *word; (word = list_next(&list));)
        words_add(&argv, word);
    if (!argv.count || !*argv.word[0])
        return error_set(err, EINVAL, "argv names no program");
    if (limits_enter(err) < 0 || take_stdio(launch, err) < 0)
        return -1;
    raise_oom_score();
    struct run_user user = { 0 };
    if (launch->user &&
        (user_find(launch->user, &user, err) < 0 || change_user(launch, &user, err) < 0))
        return -1;
    if (chdir(launch->directory) < 0)
        return error_errno(err, "cannot enter the directory %s", launch->directory);
    take_environment(launch, &user);
    if (limit_files(err) < 0)
        return -1;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(argv.word[0], argv.word);
    return explain_exec(argv.word[0], err);
}
