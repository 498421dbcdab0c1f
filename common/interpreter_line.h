/* The "#!" line of a run's script. */
#pragma once

#include "common/buf.h"

/* As for the kernel, all that follows the program is one argument. Both point into the script. */
struct interpreter_line {
    struct span program, argument;
};

/* Whether the script has such a line, and it asks for more than the plain /bin/sh of any script. */
bool interpreter_line_parse(struct span script, struct interpreter_line *line);
/* Whether the line names that program, directly or through env, and gives it no argument. */
bool interpreter_line_is_plain(const struct interpreter_line *line, const char *name);
