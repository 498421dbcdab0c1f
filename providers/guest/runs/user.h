/* A run's `user` option. */
#pragma once

#include "common/error.h"

struct run_user {
    uid_t uid;
    gid_t gid;
    const char *name, *home; /* NULL and "/" for a number that /etc/passwd does not have */
};

/* `text` is USER or USER:GROUP, each a name or a number. The result lasts until the next call. */
int user_find(const char *text, struct run_user *user, struct error *err);
/* EOPNOTSUPP if the helper may not change user. */
int user_become(const struct run_user *user, struct error *err);
