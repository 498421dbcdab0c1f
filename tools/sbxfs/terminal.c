#include "tools/sbxfs/terminal.h"

#include "common/base.h"

#include <termios.h>

static struct termios original;
static bool is_raw;

struct winsize terminal_size(void)
{
    struct winsize size;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
            return size;
    return (struct winsize){ .ws_row = 24, .ws_col = 80 };
}

void terminal_make_raw(void)
{
    if (!is_raw && (tcgetattr(STDIN_FILENO, &original) < 0 || atexit(terminal_restore) != 0))
        return;
    is_raw = true;
    struct termios raw = original;
    cfmakeraw(&raw);
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

void terminal_restore(void)
{
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &original);
    is_raw = false;
}
