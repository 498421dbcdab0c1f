/* Text in columns. A cell may come from a sandbox, so nothing in one reaches the terminal as a
 * control. */
#pragma once

#include "common/json.h"
#include "common/text.h"

struct table {
    size_t columns;
    struct words cells; /* row by row */
};

/* A table whose first row is `headings`, which are separated by tabs. */
struct table table_with(const char *headings);
void table_add(struct table *table, const char *text);
/* These add a cell such as "5m" and "1.5G". */
void table_add_duration(struct table *table, uint64_t seconds);
void table_add_size(struct table *table, uint64_t bytes);
/* Adds a run's `exit`, which is a number, a word or null. */
void table_add_exit(struct table *table, const json_t *exit);
void table_print(const struct table *table);
/* A line for each of the first `rows` rows, cut at `width`. */
void table_format(const struct table *table, size_t rows, size_t width, struct buf *out);
void table_free(struct table *table);
#define cleanup_table __attribute__((cleanup(table_free)))
