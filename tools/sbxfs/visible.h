/* Text from a sandbox, written so that it cannot steer a terminal or pass for other text. */
#pragma once

#include "common/buf.h"

/* Adds a path as git writes it: in double quotes with C's escapes, if it needs them. */
void add_visible_path(struct buf *out, const char *path);
/* Adds a line with its controls and stray bytes spelt out, as in ^[ and <FF>. Tabs are kept. */
void add_visible_text(struct buf *out, struct span text);
/* Writes "sbxfs: PATH: TEXT" on standard error. */
void say_of_path(const char *path, const char *text);
