/* Persistent shells: the runner of runs that name one. */
#pragma once

#include "providers/guest/runs/run.h"

/* Queues the run in its shell, which is started if it is new or dead. */
int shell_submit(struct run *run, struct error *err);
/* The directory and exports that its last run left; valid until the loop's next event. */
int shell_bequest(const char *name, const char **directory, struct span *exports,
                  struct error *err);
/* Some of its processes may have ended. */
void shell_recount(struct shell *shell);

/* For these two, no name means every shell. Later shells of that name are not counted. */
void shell_kill(const char *name, uint64_t grace_ms);
bool shell_has_processes(const char *name, uint64_t last_order);

/* Adds an INDEX_SHELL for each. */
void put_shells(struct buf *out);
