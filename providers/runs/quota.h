/* What a sandbox's runs may take of the host's disk and memory, whatever its helper says. */
#pragma once

#include "providers/runs/run.h"

#define OUTPUT_LIMIT (4 * GIB) /* of a run that gives none */

/* These are for one sandbox. */
#define RUNS_MAX 100000
#define LIVE_RUNS_MAX 4096 /* that this mount starts */
#define COMMANDS_MAX (128 * MIB)

/* Counts it again, after a change to its sizes, its drafts or its being listed. */
void run_weigh(struct run *run);
/* The bytes in stdout and stderr of a run's journal. */
uint64_t stored_output(const struct sandbox *sandbox, const char *run);

/* An archive is the journal, named ID~N, of a run whose name another has taken. */
void roster_find_archives(struct sandbox *sandbox, struct words *names);
void roster_weigh_archive(struct sandbox *sandbox, const char *name);
/* Counts them all again, from the disk. */
void roster_weigh_archives(struct sandbox *sandbox);

/* EDQUOT unless it can keep another command, or another run. */
int roster_check_commands(struct sandbox *sandbox, struct error *err);
int roster_check_room(struct sandbox *sandbox, struct error *err);
