/* sbxfs top: the busiest sandboxes first, redrawn until `q`. */
#include "common/file.h"
#include "tools/sbxfs/activity.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/survey.h"
#include "tools/sbxfs/table.h"
#include "tools/sbxfs/terminal.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>

/* The other screen, with no cursor, and no wrapping of characters that are wider than we think. */
#define SCREEN_ENTER "\033[?1049h\033[?25l\033[?7l"
#define SCREEN_LEAVE "\033[?7h\033[?25h\033[?1049l"

enum {
    MEASURE_WAIT_US = 300000,
    REFUSAL_NOTES = 5,
};

struct row {
    const json_t *info;
    struct activity activity;
};

struct top_view {
    struct mount_line mount;
    json_t *memos; /* by sandbox */
};

static int busiest_first(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    if (!a->activity.live_runs != !b->activity.live_runs)
        return a->activity.live_runs ? -1 : 1;
    int more_cpu = (int)b->activity.cpu_percent - (int)a->activity.cpu_percent;
    return more_cpu ? more_cpu
                    : strverscmp(dig_text(a->info, "sandbox"), dig_text(b->info, "sandbox"));
}

static struct row *measure_all(struct top_view *view, const json_t *sandboxes)
{
    struct row *rows = xcalloc(json_array_size(sandboxes) + 1, sizeof *rows);
    json_auto_t *old_memos = view->memos;
    view->memos = json_object();
    size_t i;
    json_t *info;
    json_array_foreach (sandboxes, i, info) {
        cleanup_free char *dir = xasprintf("%s/%s", view->mount.path, dig_text(info, "sandbox"));
        cleanup_free char *key =
            xasprintf("%s %s", dig_text(info, "sandbox"), dig_text(info, "created_at"));
        json_t *memo = json_incref(json_object_get(old_memos, key)) ?: json_object();
        rows[i].info = info;
        activity_measure(dir, info, memo, &rows[i].activity);
        json_object_set_new(view->memos, key, memo);
    }
    qsort(rows, json_array_size(sandboxes), sizeof *rows, busiest_first);
    return rows;
}

static void add_row(struct table *table, const struct row *row)
{
    const struct activity *activity = &row->activity;
    cleanup_free char *runs = xasprintf("%u/%u", activity->live_runs, activity->runs);
    cleanup_free char *cpu = xasprintf("%.0f%%", activity->cpu_percent);
    table_add(table, dig_text(row->info, "sandbox"));
    table_add(table, dig_text(row->info, "status"));
    table_add(table, runs);
    table_add(table, activity->cpu_percent < 0 ? "" : cpu);
    if (activity->memory < 0)
        table_add(table, "");
    else
        table_add_size(table, (uint64_t)activity->memory);
    table_add(table, activity->last_line);
}

/* Says what to allow next, for the first few sandboxes that have been refused a connection. */
static void note_refusals(struct table *notes, const struct row *rows, size_t count)
{
    for (size_t i = 0, noted = 0; i < count && noted < REFUSAL_NOTES; i++) {
        const json_t *gateway = dig(rows[i].info, "gateway");
        if (!dig(gateway, "refusals.0"))
            continue;
        cleanup_free char *note = xasprintf(
            "%s: %jd refused; the last: %s", dig_text(rows[i].info, "sandbox"),
            (intmax_t)dig_number(gateway, "refused", 0), dig_text(gateway, "refusals.0.reason"));
        table_add(notes, note);
        noted++;
    }
}

static int render(struct top_view *view, size_t height, size_t width, struct buf *out,
                  struct error *err)
{
    cleanup_survey struct survey survey = { 0 };
    if (survey_take(view->mount.path, &survey, err) < 0)
        return -1;
    size_t count = json_array_size(survey.sandboxes), live_runs = 0, i;
    cleanup_free struct row *rows = measure_all(view, survey.sandboxes);
    cleanup_table struct table table =
        table_with("SANDBOX\tSTATUS\tRUNS\tCPU\tMEMORY\tLAST OUTPUT");
    for (i = 0; i < count; i++) {
        live_runs += rows[i].activity.live_runs;
        add_row(&table, &rows[i]);
    }

    cleanup_free char *summary = xasprintf("sandboxes: %zu   live runs: %zu   mount: %s", count,
                                           live_runs, view->mount.path);
    cleanup_table struct table notes = { .columns = 1 };
    table_add(&notes, summary);
    json_t *provider;
    json_array_foreach (survey.providers, i, provider)
        if (provider_trouble(provider, err))
            table_add(&notes, err->text);
    note_refusals(&notes, rows, count);
    table_format(&notes, height, width, out);
    table_format(&table, height - MIN(height, notes.cells.count), width, out);
    return 0;
}

/* A mount that fails is shown as such, since it may come back. */
static void draw(struct top_view *view)
{
    struct error err;
    struct winsize size = terminal_size();
    cleanup_buf struct buf text = { 0 }, screen = { 0 };
    if (render(view, size.ws_row, size.ws_col, &text, &err) < 0)
        buf_puts(&text, err.text);
    struct span rest = buf_span(&text), line;
    for (int row = 1; row <= size.ws_row; row++) {
        buf_printf(&screen, "\033[%dH\033[K", row);
        if (text_next_line(&rest, &line))
            buf_add_span(&screen, line);
    }
    write_all(STDOUT_FILENO, buf_span(&screen));
}

/* Waits for the next frame. False for `q`, Ctrl-C, Ctrl-D, the terminal's end or a signal to end.
 */
static bool wants_more(int signals, uint64_t delay_ms)
{
    struct pollfd sources[] = { { signals, POLLIN }, { STDIN_FILENO, POLLIN } };
    poll(sources, isatty(STDIN_FILENO) ? 2 : 1, (int)MIN(delay_ms, INT_MAX));
    struct signalfd_siginfo signal;
    if (sources[0].revents)
        return read(signals, &signal, sizeof signal) > 0 && signal.ssi_signo == SIGWINCH;
    char key;
    return !sources[1].revents ||
           (read(STDIN_FILENO, &key, 1) == 1 && (!key || !strchr("qQ\003\004", key)));
}

static int show_live(struct top_view *view, uint64_t delay_ms)
{
    sigset_t set;
    sigemptyset(&set);
    static const int heeded[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH };
    for_each_row (number, heeded)
        sigaddset(&set, *number);
    sigprocmask(SIG_BLOCK, &set, NULL);
    cleanup_close int signals = signalfd(-1, &set, SFD_CLOEXEC);

    terminal_make_raw();
    write_all(STDOUT_FILENO, span_of(SCREEN_ENTER));
    do
        draw(view);
    while (wants_more(signals, delay_ms));
    write_all(STDOUT_FILENO, span_of(SCREEN_LEAVE));
    terminal_restore();
    return 0;
}

/* The first look makes the daemon ask for measurements, and the second finds them. */
static int show_once(struct top_view *view)
{
    struct error err;
    cleanup_buf struct buf text = { 0 };
    if (render(view, 0, 0, &text, &err) < 0)
        return fail(&err);
    usleep(MEASURE_WAIT_US);
    if (render(view, SIZE_MAX, SIZE_MAX, &text, &err) < 0)
        return fail(&err);
    fputs(buf_string(&text), stdout);
    return 0;
}

int top_command(int argc, char **argv)
{
    static const struct option names[] = {
        { "delay", required_argument, NULL, 'd' },
        { "once", no_argument, NULL, '1' },
        { 0 },
    };
    struct error err;
    uint64_t delay_ms = 2000;
    bool is_live = isatty(STDOUT_FILENO);
    for (int option; (option = next_option(argc, argv, ":d:", names)) != -1;) {
        if (option == '1')
            is_live = false;
        else if (parse_duration(optarg, &delay_ms, &err) < 0)
            usage_error("%s", err.text);
        else if (delay_ms == 0)
            usage_error("the delay must be more than 0");
    }
    expect_operands(argc, 0, 0);

    struct top_view view = { 0 };
    if (mount_find(NULL, &view.mount, &err) < 0)
        return fail(&err);
    int status = is_live ? show_live(&view, delay_ms) : show_once(&view);
    json_decref(view.memos);
    return status;
}
