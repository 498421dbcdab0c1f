/* sbxfs diff. */
#include "common/git/git.h"
#include "tools/apply/ask_git.h"
#include "tools/apply/commands.h"
#include "tools/apply/show.h"
#include "tools/apply/source.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/terminal.h"
#include "tools/sbxfs/visible.h"

#include <stdio.h>

static int copy_patch(const struct change_source *source, struct error *err)
{
    static char block[128 * KIB];
    cleanup_free char *file = xasprintf("diffs/%s", source->from);
    cleanup_close int fd = open_in(source->sandbox.path, file, O_RDONLY, err);
    ssize_t got = 0;
    while (fd >= 0 && (got = read(fd, block, sizeof block)) > 0)
        if (write_all(STDOUT_FILENO, (struct span){ block, (size_t)got }) < 0)
            return error_errno(err, "cannot write to standard output");
    return fd < 0 ? -1 : got < 0 ? explain_failure(source->sandbox.path, file, err) : 0;
}

static int print_statistics(const struct change_list *changes, struct error *err)
{
    cleanup_free char *option =
        xasprintf("--stat=%d", isatty(STDOUT_FILENO) ? terminal_size().ws_col : 80);
    cleanup_buf struct buf table = { 0 };
    cleanup_buf struct buf shown = { 0 };
    if (git_compare(changes, GIT_ARGS(option, "--summary"), &table, err) < 0)
        return -1;
    struct span rest = buf_span(&table), line;
    while (text_next_line(&rest, &line)) {
        add_visible_text(&shown, line);
        buf_putc(&shown, '\n');
    }
    return page(buf_span(&shown), err);
}

static int diff(struct change_source *source, bool wants_statistics, struct error *err)
{
    bool is_for_a_person = isatty(STDOUT_FILENO);
    if (!is_for_a_person && !wants_statistics && !source->paths.count)
        return copy_patch(source, err);
    if (source_read_changes(source, err) < 0)
        return -1;
    cleanup_changes struct change_list chosen = { 0 };
    for_each_change(change, &source->changes) if (source_selects(source, change->path))
        changes_add(&chosen, *change);
    if (wants_statistics)
        return print_statistics(&chosen, err);
    if (is_for_a_person)
        return source_write_record(source, source->shown_subject, source->encoded, err) < 0
                   ? -1
                   : show_changes(&chosen, err);
    cleanup_buf struct buf patch = { 0 };
    if (git_compare(&chosen, GIT_ARGS("--patch", "--binary", "--full-index"), &patch, err) < 0)
        return -1;
    return page(buf_span(&patch), err);
}

int diff_command(int argc, char **argv)
{
    static const struct option names[] = {
        { "from", required_argument, NULL, 'f' },
        { "stat", no_argument, NULL, 's' },
        { 0 },
    };
    cleanup_source struct change_source source = { 0 };
    bool wants_statistics = false;
    argc = source_take_paths(&source, argc, argv);
    for (int option; (option = next_option(argc, argv, ":", names)) != -1;) {
        if (option == 'f')
            source.from = optarg;
        wants_statistics |= option == 's';
    }
    expect_operands(argc, 1, 1);
    struct error err;
    if (source_find(&source, argv[optind], &err) < 0 || diff(&source, wants_statistics, &err) < 0)
        return fail(&err);
    return 0;
}
