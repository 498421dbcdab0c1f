/* xxHash, compiled in: the static guest has no library to link. */
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

void hash_add_wide(XXH3_state_t *state, const void *data, size_t len);

/* XXH3_64bits_update, as fast as this processor can. */
static inline void hash_add(XXH3_state_t *state, const void *data, size_t len)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        hash_add_wide(state, data, len);
        return;
    }
#endif
    XXH3_64bits_update(state, data, len);
}
