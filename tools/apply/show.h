/* Changes as a person reads them: in colour, paged, and with no byte that a terminal would obey. */
#pragma once

#include "tools/apply/changes.h"

/* Adds the patch that a person is shown, before colour. `options` are for git diff-tree. */
int render_for_reading(const struct change_list *changes, const char *const *options,
                       struct buf *patch, struct error *err);
/* Adds lines of a patch in colour, if standard output is a terminal, and with controls spelt out.
 */
void add_patch_lines(struct buf *out, struct span patch);
/* Writes to standard output; on a terminal, through $PAGER. */
int page(struct span text, struct error *err);

/* All three together. */
int show_changes(const struct change_list *changes, struct error *err);
