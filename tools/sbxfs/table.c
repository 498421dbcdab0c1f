#include "tools/sbxfs/table.h"

#include "common/utf8.h"

#include <stdio.h>

/* The length of the colour sequence that starts `text`, or 0. */
static size_t colour_length(const char *text)
{
    const char *rest = after_prefix(text, "\033[");
    rest = rest ? rest + strspn(rest, "0123456789;:") : "";
    return *rest == 'm' ? (size_t)(rest + 1 - text) : 0;
}

void table_add(struct table *table, const char *text)
{
    cleanup_buf struct buf cell = { 0 };
    for (struct span rest = span_of(text); rest.len;) {
        size_t printable = utf8_printable(rest), colour = colour_length(rest.data);
        if (printable)
            buf_add(&cell, rest.data, printable);
        else if (!colour)
            buf_putc(&cell, *rest.data == '\t' ? ' ' : '?');
        rest = span_after(rest, MAX(1, printable + colour));
    }
    words_add(&table->cells, cell.len ? buf_string(&cell) : "-");
}

struct table table_with(const char *headings)
{
    struct table table = { 0 };
    cleanup_free char *copy = xstrdup(headings);
    for (char *rest = copy; rest; table.columns++)
        table_add(&table, strsep(&rest, "\t"));
    return table;
}

void table_add_duration(struct table *table, uint64_t seconds)
{
    static const struct {
        uint64_t seconds;
        char letter;
    } units[] = { { 86400, 'd' }, { 3600, 'h' }, { 60, 'm' }, { 1, 's' } };
    size_t unit = 0;
    while (unit + 1 < ARRAY_LEN(units) && seconds < 2 * units[unit].seconds)
        unit++;
    cleanup_free char *text =
        xasprintf("%ju%c", (uintmax_t)(seconds / units[unit].seconds), units[unit].letter);
    table_add(table, text);
}

void table_add_size(struct table *table, uint64_t bytes)
{
    const char *unit = "KMGTPE";
    double amount = (double)bytes / KIB;
    for (; amount >= 1000; unit++)
        amount /= KIB;
    cleanup_free char *text = xasprintf("%.*f%c", amount < 10, amount, *unit);
    table_add(table, text);
}

static bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

static size_t characters(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += starts_character(*text);
    return count;
}

static void add_cut(struct buf *out, const char *line, size_t width)
{
    for (; *line && (!starts_character(*line) || width-- > 0); line++)
        buf_putc(out, *line);
    buf_putc(out, '\n');
}

void table_format(const struct table *table, size_t rows, size_t width, struct buf *out)
{
    char **cells = table->cells.word;
    size_t count = MIN(rows, table->cells.count / table->columns) * table->columns;
    cleanup_free size_t *widths = xcalloc(table->columns, sizeof *widths);
    for (size_t i = 0; i < count; i++)
        widths[i % table->columns] = MAX(widths[i % table->columns], characters(cells[i]));

    cleanup_buf struct buf line = { 0 };
    for (size_t i = 0; i < count; i++) {
        buf_puts(&line, cells[i]);
        if ((i + 1) % table->columns) {
            buf_printf(&line, "%*s", (int)(widths[i % table->columns] - characters(cells[i]) + 2),
                       "");
        } else {
            add_cut(out, buf_string(&line), width);
            buf_clear(&line);
        }
    }
}

void table_free(struct table *table)
{
    words_free(&table->cells);
}

void table_add_exit(struct table *table, const json_t *exit)
{
    cleanup_free char *number = xasprintf("%d", (int)json_integer_value(exit));
    table_add(table, json_is_integer(exit) ? number : dig_text(exit, ""));
}

void table_print(const struct table *table)
{
    cleanup_buf struct buf text = { 0 };
    table_format(table, SIZE_MAX, SIZE_MAX, &text);
    fputs(buf_string(&text), stdout);
}
