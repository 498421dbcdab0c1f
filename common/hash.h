/* xxHash, compiled in: the static guest has no library to link. */
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>
