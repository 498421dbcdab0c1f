/*
 * usage: warden SECONDS COMMAND...
 *
 * Runs a test in a new scratch directory, named by SCRATCH. The test fails if it passes its
 * deadline, leaves a process or a mount behind, or has a sanitizer report anything; then the files
 * in SCRATCH/logs are shown. Being a subreaper, the warden knows exactly which processes are the
 * test's, and ends no others. KEEP=1 leaves the directory for a look afterwards.
 */
#include "common/file.h"
#include "common/text.h"

#include <err.h>
#include <mntent.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
    SKIPPED = 77,
    GRACE_MS = 10000, /* for processes that were told to end, on a loaded machine */
    LOG_TAIL = 12000,
};

/* Short, because socket paths are; under /tmp, because any user can reach it. */
static char scratch[] = "/tmp/sbxt.XXXXXX";
static sigset_t watched;
static pid_t test;
static int test_status = -1;

static pid_t parent_of(pid_t pid)
{
    cleanup_free char *path = xasprintf("/proc/%d/stat", pid);
    cleanup_buf struct buf stat = { 0 };
    if (read_file(AT_FDCWD, path, 4 * KIB, &stat) < 0)
        return 0;
    const char *after_name = strrchr(buf_string(&stat), ')');
    return after_name ? (pid_t)strtol(after_name + strlen(") S "), NULL, 10) : 0;
}

static bool is_descendant(pid_t pid)
{
    while (pid > 1) {
        pid = parent_of(pid);
        if (pid == getpid())
            return true;
    }
    return false;
}

static void each_descendant(void (*visit)(pid_t))
{
    cleanup_dir DIR *proc = open_dir(AT_FDCWD, "/proc");
    for (struct dirent *entry; proc && (entry = next_entry(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (is_descendant(pid))
            visit(pid);
    }
}

static void print_proc_file(pid_t pid, const char *name)
{
    cleanup_free char *path = xasprintf("/proc/%d/%s", pid, name);
    cleanup_buf struct buf text = { 0 };
    read_file(AT_FDCWD, path, MIB, &text);
    for (size_t i = 0; i < text.len; i++)
        if ((unsigned char)text.data[i] < ' ')
            text.data[i] = ' ';
    fprintf(stderr, " %.160s", buf_string(&text));
}

static void describe(pid_t pid)
{
    fprintf(stderr, "  %d, child of %d, in", pid, parent_of(pid));
    print_proc_file(pid, "wchan");
    fputc(':', stderr);
    print_proc_file(pid, "cmdline");
    fputc('\n', stderr);
}

static void end_process(pid_t pid)
{
    kill(pid, SIGKILL);
}

/* Whether any child is left. */
static bool reap(void)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
        if (pid == test)
            test_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    return pid == 0;
}

static bool test_has_ended(void)
{
    reap();
    return test_status >= 0;
}

static bool all_have_ended(void)
{
    return !reap();
}

/* False if the time runs out, or the warden itself is told to stop. */
static bool await(bool (*condition)(void), uint64_t ms)
{
    uint64_t deadline = monotonic_ms() + ms;
    while (!condition()) {
        int signal = sigtimedwait(&watched, NULL, &(struct timespec){ .tv_nsec = 100000000 });
        if ((signal > 0 && signal != SIGCHLD) || monotonic_ms() > deadline)
            return false;
    }
    return true;
}

static void unmount(const char *path)
{
    /* Forcing aborts a FUSE connection, which frees whatever is stuck on it. */
    umount2(path, MNT_FORCE | UMOUNT_NOFOLLOW);
    if (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0 || errno != EPERM)
        return;
    pid_t pid = fork();
    if (pid == 0) {
        execlp("fusermount3", "fusermount3", "-uz", path, NULL);
        _exit(127);
    }
    waitpid(pid, NULL, 0);
}

/* How many mounts there were under the scratch directory. */
static size_t clear_mounts(void)
{
    cleanup_words struct words found = { 0 };
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        err(1, "/proc/self/mounts");
    for (struct mntent *mount; (mount = getmntent(table));)
        if (after_prefix(mount->mnt_dir, scratch))
            words_add(&found, mount->mnt_dir);
    endmntent(table);

    for (size_t i = found.count; i-- > 0;) {
        warnx("still mounted: %s", found.word[i]);
        unmount(found.word[i]);
    }
    return found.count;
}

static void end_descendants(void)
{
    for (int round = 0; round < 50 && reap(); round++) {
        each_descendant(end_process);
        await(all_have_ended, 100);
    }
}

/* Whether a sanitizer reported anything. Prints the end of each log if `is_shown`. */
static bool read_logs(bool is_shown)
{
    bool has_report = false;
    cleanup_dir DIR *logs = open_dir(AT_FDCWD, "logs");
    for (struct dirent *entry; logs && (entry = next_entry(logs));) {
        cleanup_buf struct buf log = { 0 };
        read_file(dirfd(logs), entry->d_name, 64 * MIB, &log);
        const char *text = buf_string(&log);
        has_report |= strstr(text, "SUMMARY: ") || strstr(text, ": runtime error: ");
        if (is_shown && log.len)
            fprintf(stderr, "-- logs/%s\n%s\n", entry->d_name,
                    text + (log.len > LOG_TAIL ? log.len - LOG_TAIL : 0));
    }
    return has_report;
}

static void add_sanitizer_options(const char *variable, const char *options)
{
    const char *given = getenv(variable);
    cleanup_free char *all =
        xasprintf("log_path=%s/logs/sanitizer:%s:%s", scratch, options, given ? given : "");
    setenv(variable, all, 1);
}

static void enter_scratch(void)
{
    umask(022);
    if (!mkdtemp(scratch) || chmod(scratch, 0755) < 0 || chdir(scratch) < 0 ||
        mkdir("logs", 0755) < 0 || chmod("logs", 01777) < 0)
        err(1, "%s", scratch);
    setenv("SCRATCH", scratch, 1);
    add_sanitizer_options("ASAN_OPTIONS", "handle_abort=1");
    add_sanitizer_options("UBSAN_OPTIONS", "halt_on_error=1:abort_on_error=1:print_stacktrace=1");
}

static void start_test(char **command)
{
    test = fork();
    if (test < 0)
        err(1, "fork");
    if (test > 0)
        return;
    /* The same start whatever ran the suite: a shell ignores some signals for its background. */
    reset_signals();
    close_others(NULL, 0);
    setsid();
    execvp(command[0], command);
    err(127, "%s", command[0]);
}

static bool has_passed(void)
{
    return test_status == 0 || test_status == SKIPPED;
}

/* Whether the test ended in time and took its processes with it. */
static bool watch_test(uint64_t ms)
{
    if (!await(test_has_ended, ms))
        warnx("interrupted, or not done in %d s; still running:", (int)(ms / 1000));
    else if (!await(all_have_ended, has_passed() ? GRACE_MS : 500))
        warnx("processes left behind:");
    else
        return true;
    each_descendant(describe);
    return false;
}

int main(int argc, char **argv)
{
    uint64_t ms;
    struct error error;
    if (argc < 3 || parse_duration(argv[1], &ms, &error) < 0)
        errx(2, "usage: warden SECONDS COMMAND...");

    static const int signals[] = { SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGPIPE };
    for_each_row (number, signals)
        sigaddset(&watched, *number);
    sigprocmask(SIG_BLOCK, &watched, NULL);
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || prctl(PR_SET_PDEATHSIG, SIGTERM) < 0)
        err(1, "prctl");

    enter_scratch();
    start_test(argv + 2);
    bool is_clean = watch_test(ms);
    each_descendant(end_process);
    is_clean &= clear_mounts() == 0;
    end_descendants();

    bool is_good = is_clean && has_passed() && !read_logs(false);
    if (!is_good)
        read_logs(true);
    /* Removal must never reach through a mount. */
    if (getenv("KEEP") || clear_mounts() > 0 || remove_tree(AT_FDCWD, scratch) < 0)
        warnx("kept %s", scratch);
    return is_good ? test_status : 1;
}
