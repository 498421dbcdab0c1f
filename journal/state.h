/* The state directory, which one daemon holds at a time. See docs/contributing/state.md. */
#pragma once

#include "common/error.h"

enum {
    STATE_FORMAT = 1
};

/* Makes it if need be, locks it, and completes whatever a crash cut short. */
int state_open(const char *path, struct error *err);

const char *state_path(void);
int state_dir(void);
/* Names this state directory to providers, as the owner label, and to guests, as the client. */
const char *state_owner(void);
uint64_t state_client(void);
/* EHOSTUNREACH unless state_path still leads to the directory that was opened. */
int state_check_unmoved(struct error *err);
/* Whether `path` is another state directory with the same id. */
bool state_is_copy_of(const char *path);
