#include "tools/sbxfs/subprocess.h"

#include "common/file.h"
#include "tools/sbxfs/command.h"

#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

static volatile sig_atomic_t child, last_signal;

static bool is_final(int signal)
{
    return signal == SIGHUP || signal == SIGTERM;
}

/* A signal from the kernel, such as Ctrl-C, has gone to the whole process group already. */
static void on_signal(int signal, siginfo_t *info, void *unused)
{
    int saved = errno;
    if (!is_final(last_signal))
        last_signal = signal;
    if (child && (is_final(signal) || info->si_code != SI_KERNEL))
        kill(child, signal);
    errno = saved;
}

void subprocess_catch_signals(void)
{
    static const int caught[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
    struct sigaction before, interrupts = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO };
    for_each_row (number, caught)
        if (sigaction(*number, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(*number, &interrupts, NULL);
}

int subprocess_take_signal(void)
{
    int signal = last_signal;
    if (!is_final(signal))
        last_signal = 0;
    return signal;
}

static int spawn_self(const char *const *args, int output, pid_t *pid)
{
    cleanup_words struct words argv = { 0 };
    words_add(&argv, "sbxfs");
    for (; *args; args++)
        words_add(&argv, *args);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (output >= 0) {
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    }
    /* The link is resolved so that a daemon which this starts is named sbxfs, and not exe. */
    cleanup_free char *self = realpath("/proc/self/exe", NULL);
    int code = posix_spawn(pid, self ? self : "/proc/self/exe", &actions, NULL, argv.word, environ);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

int subprocess_run(const char *const *args, struct buf *output)
{
    int ends[2] = { -1, -1 }, status = 0;
    pid_t pid = 0;
    fflush(stdout);
    int code = output && pipe2(ends, O_CLOEXEC) < 0 ? errno : spawn_self(args, ends[1], &pid);
    close_at(&ends[1]);
    child = code ? 0 : pid;
    if (!code && output)
        read_all(ends[0], MIB, output);
    close_at(&ends[0]);
    if (code) {
        say("cannot run 'sbxfs %s': %s", args[0], strerror(code));
        return EXIT_NO_STATUS;
    }
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    child = 0;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
