/* The bridge from Criterion to the cases in tests/mount. */
#pragma once

#include <criterion/criterion.h>

/* `name` is AREA/NAME. Shows what the case printed only if it fails or is skipped. */
void run_case(const char *name, const char *shell);
