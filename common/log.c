#include "common/log.h"

#include "common/file.h"
#include "common/json.h"

#include <pthread.h>
#include <stdio.h>

enum {
    FILE_LIMIT = 4 * MIB,
    LINE_LIMIT = 2 * KIB,
};

_Atomic enum log_level log_level;
static char *own_path;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static int open_with_room(const char *path)
{
    cleanup_free char *aside = xasprintf("%s.old", path);
    struct stat st;
    if (lstat(path, &st) == 0 && st.st_size >= FILE_LIMIT && rename(path, aside) < 0)
        return -1;
    return open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
}

int log_open(const char *state_dir, struct error *err)
{
    cleanup_free char *path = xasprintf("%s/" LOG_FILE, state_dir);
    int fd = open_with_room(path);
    return fd < 0 ? error_errno(err, "cannot write %s", path) : fd;
}

static void send_output_to(int fd)
{
    dup2(fd, STDOUT_FILENO);
    dup2(fd, STDERR_FILENO);
}

void log_take_over(const char *state_dir, int fd)
{
    own_path = xasprintf("%s/" LOG_FILE, state_dir);
    send_output_to(fd);
}

const char *log_path(void)
{
    return own_path;
}

/* Begins a new file when this one is full, or someone has deleted it. */
static bool make_room(void)
{
    struct stat st;
    if (!own_path || fstat(STDERR_FILENO, &st) < 0 || (st.st_size < FILE_LIMIT && st.st_nlink))
        return true;
    cleanup_close int fd = open_with_room(own_path);
    if (fd >= 0)
        send_output_to(fd);
    return fd >= 0;
}

void log_vline(const char *format, va_list args)
{
    int saved = errno;
    char text[LINE_LIMIT];
    vsnprintf(text, sizeof text, format, args);
    make_one_line(text);
    cleanup_json json_t *time = json_time(realtime_ns());
    cleanup_free char *line = xasprintf("%s %s\n", json_string_value(time) ?: "-", text);
    pthread_mutex_lock(&turn);
    if (make_room())
        write_all(STDERR_FILENO, span_of(line));
    pthread_mutex_unlock(&turn);
    errno = saved;
}

void log_line(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    log_vline(format, args);
    va_end(args);
}
