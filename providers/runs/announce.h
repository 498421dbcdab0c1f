/*
 * The lines and events that tell of a run's start and end. Each journal gets each exactly once,
 * also when the disk refuses it at first: run->unannounced, which is part of the run's record,
 * says which journals are still waiting.
 */
#pragma once

#include "providers/runs/run.h"

/* The journal_files that can take it now. No journal tells of the end before the start. */
unsigned announcement_due(const struct run *run, enum announcement which);
/* Adds it to the current step, for those journal_files. */
void announcement_add(struct run *run, enum announcement which, unsigned files);
/* For a run that has no record any more: keeps trying these files while the daemon lives. */
void announce_without_record(struct run *run, unsigned files);
