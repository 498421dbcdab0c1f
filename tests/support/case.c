#include "tests/support/case.h"

#include "common/file.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum {
    SKIPPED = 77
};

/* In one write, so that cases running side by side do not mix their lines. */
static void show(const char *name, const char *shell, int output)
{
    cleanup_buf struct buf text = { 0 };
    buf_printf(&text, "---- %s (%s)\n", name, shell);
    lseek(output, 0, SEEK_SET);
    read_all(output, MIB, &text);
    write_all(STDERR_FILENO, buf_span(&text));
}

void run_case(const char *name, const char *shell)
{
    static const char runner[] = SOURCE_DIR "/tests/support/run-case";
    cleanup_close int output = memfd_create("output", MFD_CLOEXEC);
    cr_assert(output >= 0 && fcntl(output, F_SETFL, O_APPEND) == 0);

    pid_t pid = fork();
    cr_assert_geq(pid, 0);
    if (pid == 0) {
        dup2(output, STDOUT_FILENO);
        dup2(output, STDERR_FILENO);
        execl(runner, runner, BUILD_DIR, name, shell, NULL);
        perror(runner);
        _exit(127);
    }

    int status;
    cr_assert_eq(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)), pid);
    if (status != 0)
        show(name, shell, output);
    if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED)
        cr_skip_test();
    cr_assert_eq(status, 0, "to repeat it: tests/run %s %s", name, shell);
}
