/* Keeps a project's work in its journal, as `diff` and `commits`. These are hooks of its part. */
#pragma once

#include "providers/sandbox/part.h"

part_step_fn save_before_going_down;
void save_after_run(struct sandbox *sandbox, const char *run);
void save_link_up(struct sandbox *sandbox);
bool save_is_needed(const struct sandbox *sandbox);
void save_load(struct sandbox *sandbox);
void save_close(struct sandbox *sandbox);
