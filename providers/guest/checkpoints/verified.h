/*
 * Files that were found equal to a record although their stamps differ, as every file's does in a
 * fork and each replaced file's does after a restore. Remembering them spares each later comparison
 * from reading both copies again. Losing this costs only time. The store must be locked.
 */
#pragma once

#include "providers/guest/checkpoints/store.h"

#define VERIFIED_OBJECT "verified"

bool is_verified(const struct store *store, const struct record *saved, const struct stat *live);
/* Only for a file whose stamp will hold. */
void note_verified(const struct store *store, const struct record *saved, const struct stat *live);
