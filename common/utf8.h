#pragma once

#include "common/base.h"

/* The length of the character that starts `text`; 0 if it is a control or not UTF-8. */
size_t utf8_printable(struct span text);
