#include "tools/transfer/progress.h"

#include "tools/sbxfs/terminal.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    REDRAW_MS = 100,
    BAR_LEAST = 10,
    BAR_MOST = 40,
};

static struct {
    bool is_wanted, is_showing;
    uint64_t began_ms, due_ms;
} progress;

void progress_begin(void)
{
    const char *terminal = getenv("TERM");
    progress.is_wanted = isatty(STDERR_FILENO) && !(terminal && streq(terminal, "dumb"));
    progress.began_ms = monotonic_ms();
}

static void add_size(struct buf *out, double bytes)
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
    size_t unit = 0;
    for (; bytes >= 1000 && unit + 1 < ARRAY_LEN(units); unit++)
        bytes /= 1024;
    buf_printf(out, "%.*f %s", unit > 0, bytes, units[unit]);
}

static double seconds_passed(void)
{
    return (double)MAX(monotonic_ms() - progress.began_ms, 1) / 1000;
}

static void draw(const struct tally *tally)
{
    /* Files may grow after they are counted. */
    uint64_t total = MAX(tally->total_bytes, tally->bytes);
    double done = total ? (double)tally->bytes / (double)total : 1;
    cleanup_buf struct buf figures = { 0 };
    buf_printf(&figures, "%3d%%  ", (int)(done * 100));
    add_size(&figures, (double)tally->bytes);
    buf_puts(&figures, " of ");
    add_size(&figures, (double)total);
    buf_puts(&figures, "  ");
    add_size(&figures, (double)tally->bytes / seconds_passed());
    buf_puts(&figures, "/s");

    /* Room for the longest figures, so that the bar keeps its width. */
    int columns = terminal_size().ws_col - 1;
    int width =
        MIN(columns - (int)strlen("[] 100%  999.9 MiB of 999.9 MiB  999.9 MiB/s"), BAR_MOST);
    cleanup_buf struct buf line = { 0 };
    if (width >= BAR_LEAST) {
        buf_putc(&line, '[');
        for (int cell = 1; cell <= width; cell++)
            buf_putc(&line, cell <= done * width ? '#' : '.');
        buf_puts(&line, "] ");
    }
    buf_add_span(&line, buf_span(&figures));
    fprintf(stderr, "\r%.*s\033[K", columns, buf_string(&line));
}

void progress_show(const struct wire *wire)
{
    if (!progress.is_wanted || monotonic_ms() < progress.due_ms)
        return;
    draw(&wire->tally);
    progress.is_showing = true;
    progress.due_ms = monotonic_ms() + REDRAW_MS;
}

void progress_hide(void)
{
    if (progress.is_showing)
        fputs("\r\033[K", stderr);
    progress.is_showing = false;
}

void progress_end(const struct tally *tally)
{
    if (!progress.is_wanted)
        return;
    progress_hide();
    cleanup_buf struct buf size = { 0 };
    add_size(&size, (double)tally->bytes);
    fprintf(stderr, "%" PRIu64 " file%s up to date; %s transferred in %.1f s\n", tally->files,
            tally->files == 1 ? "" : "s", buf_string(&size), seconds_passed());
}
