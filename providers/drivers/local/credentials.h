/* Telling from its text whether a file holds a password, a token or a key. */
#pragma once

#include "common/base.h"

/* In settings, any literal value under such a name counts. In a script it must also look like a
 * token, since programs name their variables `token` and `password` too. */
bool holds_credential(const char *text, bool is_script);
