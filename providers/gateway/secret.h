/* A secret's name, its placeholder and its value. No error here quotes a value. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

/* The placeholder is the same in every sandbox, so a file that holds one works in a fork. */
#define PLACEHOLDER_START "sbxfs-secret-"
#define PLACEHOLDER_END "-placeholder"

int secret_check_name(const char *name, struct error *err);
/* Adds the value to `out`: `given` unless it is NULL, or else the file `name` in `dir`. */
int secret_read(const char *dir, const char *name, const char *given, struct buf *out,
                struct error *err);
