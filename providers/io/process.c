#include "providers/io/process.h"

#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "providers/io/environment.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <utlist.h>

enum {
    SAID_LIMIT = 4 * KIB,
    QUOTE_LIMIT = 320, /* of that, in a sentence that has to leave room for context */
    KILL_SWEEPS = 3,
};

static struct process *processes;
static uv_signal_t sigchld; /* keeps the loop turning while there are any */

static void process_free(struct process *process)
{
    if (process->pid > 0)
        waitpid(process->pid, NULL, WNOHANG);
    DL_DELETE(processes, process);
    if (!processes)
        uv_unref((uv_handle_t *)&sigchld);
    buf_free(&process->said);
    free(process->name);
    free(process);
}

static void tell_owner(struct soon *soon)
{
    struct process *process = container_of(soon, struct process, telling);
    process->exited(process);
}

static void note_exit(struct process *process)
{
    log_action("process %d (%s) ended with %s %d", process->pid, process->name,
               process->end.si_code == CLD_EXITED ? "status" : "signal", process->end.si_status);
    process->has_exited = true;
    if (process->exited)
        soon_start(&process->telling, tell_owner);
    else
        process_free(process);
}

static void on_sigchld(uv_signal_t *handle, int signal)
{
    struct process *process, *next;
    DL_FOREACH_SAFE (processes, process, next) {
        if (!process->has_exited &&
            waitid(P_PID, (id_t)process->pid, &process->end, WEXITED | WNOHANG | WNOWAIT) == 0 &&
            process->end.si_pid != 0)
            note_exit(process);
    }
}

static void expect_children(void)
{
    if (!sigchld.loop) {
        uv_signal_init(uv_default_loop(), &sigchld);
        uv_signal_start(&sigchld, on_sigchld, SIGCHLD);
    }
    uv_ref((uv_handle_t *)&sigchld);
}

/* One read takes all that a pipe holds. */
static void hear(struct process *process)
{
    static char heard[64 * KIB];
    ssize_t got = read(process->errors, heard, sizeof heard);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        watch_stop(&process->listening);
    for (ssize_t i = MAX(got - SAID_LIMIT, 0); i < got; i++)
        if (heard[i] != '\0' && heard[i] != '\r')
            buf_putc(&process->said, heard[i]);
    if (process->said.len > SAID_LIMIT)
        buf_drop(&process->said, process->said.len - SAID_LIMIT);
}

static void on_errors(struct watch *watch, int events)
{
    hear(container_of(watch, struct process, listening));
}

static _Noreturn void become(const struct child_spec *spec, const int stdio[3], int verdict)
{
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int fd = 0; fd < 3; fd++)
        dup2(stdio[fd], fd);
    close_others(&verdict, 1);
    reset_signals();
    struct words kept = { 0 };
    for (const char *const *name = spec->credentials; name && *name; name++)
        if (env_text(*name, NULL))
            words_add(&kept, xasprintf("%s=%s", *name, env_text(*name, "")));
    if (spec->has_bare_environment)
        clearenv();
    for (size_t i = 0; i < kept.count; i++)
        putenv(kept.word[i]);
    for (char *const *entry = spec->env; entry && *entry; entry++)
        putenv(*entry);
    if (!spec->dir || chdir(spec->dir) == 0)
        execvp(spec->argv[0], spec->argv);
    int cause = errno;
    write_all(verdict, (struct span){ (const char *)&cause, sizeof cause });
    _exit(127);
}

/* Not posix_spawn, which waits for the exec: the program's path may lead through this mount. */
static int spawn(struct process *process, const struct child_spec *spec, int in, int out)
{
    int errors[2] = { -1, -1 }, verdict[2] = { -1, -1 };
    if (in >= 0 && out >= 0 && pipe2(errors, O_CLOEXEC) == 0 &&
        pipe2(verdict, O_CLOEXEC | O_NONBLOCK) == 0) {
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        process->pid = fork();
        if (process->pid == 0)
            become(spec, (int[]){ in, out, errors[1] }, verdict[1]);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    process->errors = errors[0];
    process->verdict = verdict[0];
    close_at(&errors[1]);
    close_at(&verdict[1]);
    close_at(&in);
    close_at(&out);
    return process->pid > 0 ? 0 : -1;
}

static void fail_start(struct process *process, int cause)
{
    error_format(&process->failure, ENOEXEC, "cannot run %s: %s", process->name, strerror(cause));
}

struct process *process_start(const struct child_spec *spec, int in, int out,
                              void (*exited)(struct process *), void *owner)
{
    struct process *process = NEW(struct process);
    process->owner = owner;
    process->exited = exited;
    process->name = xstrdup(basename(spec->argv[0]));
    DL_APPEND(processes, process);
    expect_children();
    if (spawn(process, spec, in, out) == 0) {
        log_action("process %d (%s) started", process->pid, process->name);
        watch_start(&process->listening, process->errors, UV_READABLE, on_errors);
    } else {
        fail_start(process, errno);
        process->has_exited = true;
        soon_start(&process->telling, tell_owner);
    }
    return process;
}

struct child_result process_result(struct process *process)
{
    int cause = 0;
    if (read(process->verdict, &cause, sizeof cause) == sizeof cause)
        fail_start(process, cause);
    hear(process);
    struct child_result result = { process->name, process->failure, -1, NO_BYTES,
                                   buf_string(&process->said) };
    if (result.error.code)
        return result;

    struct span words = text_trim(buf_span(&process->said));
    words = span_after(words, words.len - MIN(words.len, QUOTE_LIMIT));
    int number = process->end.si_status;
    bool by_signal = process->end.si_code != CLD_EXITED;
    cleanup_free char *how = !process->has_exited ? xstrdup("closed its output")
                             : by_signal          ? xasprintf("was ended by signal %d", number)
                                                  : xasprintf("exited with status %d", number);
    if (process->has_exited)
        result.status = by_signal ? 128 + number : number;
    if (result.status != 0)
        error_format(&result.error, EREMOTEIO, "%s %s%s%.*s", process->name, how,
                     words.len ? ": " : "", (int)words.len, words.data);
    return result;
}

/* For those that have moved to another process group, as timeout(1) and job control do. */
static bool kill_strays(pid_t session)
{
    bool found = false;
    cleanup_dir DIR *all = open_dir(AT_FDCWD, "/proc");
    for (struct dirent *entry; all && (entry = next_entry(all));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || getsid(pid) != session)
            continue;
        pid_t group = getpgid(pid);
        if (group > 1 && group != session)
            found |= kill(-group, SIGKILL) == 0;
    }
    return found;
}

void process_kill(struct process *process)
{
    if (process->pid <= 0)
        return;
    kill(process->pid, SIGKILL); /* it may not have reached its setsid */
    kill(-process->pid, SIGKILL);
    for (int sweep = 0; sweep < KILL_SWEEPS && kill_strays(process->pid); sweep++)
        continue;
}

void process_let_go(struct process *process)
{
    process->exited = NULL;
    soon_stop(&process->telling);
    watch_stop(&process->listening);
    close_at(&process->errors);
    close_at(&process->verdict);
    if (process->has_exited)
        process_free(process);
}
