/* What `find`, `du` and `grep -r` may walk into. */
#pragma once

#include "fs/tree.h"

/* Whether a sandbox's directory lists the entries that look inside it. They can always be named. */
bool may_be_crawled(const struct place *place);
