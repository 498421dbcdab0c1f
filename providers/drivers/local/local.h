/* What the files that make up the driver's table share. */
#pragma once

#include "providers/drivers/local/box.h"
#include "providers/drivers/local/worker.h"

/* report.c */
struct box box_of(const struct sandbox *sandbox);
/* After a job: tells the core the sandbox's limits, image and process. */
job_fn describe_sandbox;
/* The same, with its state. */
job_fn report_sandbox;

/* set.c */
job_fn local_set;

/* verbs.c */
extern const struct driver_verb local_verbs[];
