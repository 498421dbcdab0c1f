/* Compiled for AVX2, which hashes twice as fast. Nothing here may run on a processor without it. */
#if defined __x86_64__ && !defined __clang__
#pragma GCC target("avx2")
#endif

#include "common/hash.h"

void hash_add_wide(XXH3_state_t *state, const void *data, size_t len)
{
    XXH3_64bits_update(state, data, len);
}
