/* A sandbox's journal, and the bound on its size. */
#pragma once

#include "journal/journal.h"
#include "providers/sandbox/sandbox.h"

/* Made at first need, so that listing a provider writes nothing. */
struct journal *sandbox_journal(struct sandbox *sandbox, struct error *err);
/* A step of its own. Takes the reference to `details`. */
void sandbox_event(struct sandbox *sandbox, const char *type, json_t *details);

/* All that the state directory holds of a sandbox's runs and events, and may hold. */
uint64_t journal_bytes(const struct sandbox *sandbox);
uint64_t journal_limit(const struct sandbox *sandbox);
/* What is left; 0 comes with EDQUOT, and the first time with an event. Not within a step. */
uint64_t journal_room(struct sandbox *sandbox, struct error *err);
/* The size of a file below the state directory, or 0. */
uint64_t journal_file_size(const char *dir, const char *name);
