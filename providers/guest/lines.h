/* `relay DIR lines`: the helper's end of common/armor.h. */
#pragma once

#include "common/error.h"

/* Joins standard input and output, as lines, to the supervisor's socket, until either ends. */
int relay_lines(int supervisor, struct error *err);
