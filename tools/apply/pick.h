/* Questions to the user. They go to standard output, and each answer is a line of standard input.
 */
#pragma once

#include "tools/apply/changes.h"

/*
 * Repeats the question until the answer is one of `words`, written "yes|no", or the first letter of
 * one. Gives that letter in lower case, or 0 at the end of the input.
 */
char ask(const char *question, const char *words, const char *help);

/*
 * Asks about each hunk, and leaves in each change's `after` only what was accepted. Gives 1 if that
 * was everything, 0 if not, or -1.
 */
int pick_hunks(struct change_list *changes, struct error *err);
