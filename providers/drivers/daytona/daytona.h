/* Daytona. Its API manages sandboxes, and a proxy leads to the "toolbox" server inside each. */
#pragma once

#include "providers/kit/rest/rest.h"

#define SNAPSHOT_USAGE "list | delete NAME"
#define BUSY_WORDS "state change in progress"

/* Daytona counts its intervals in whole minutes. */
static inline int daytona_minutes(uint64_t ms)
{
    return (int)MIN((ms + 59999) / 60000, INT32_MAX);
}

/* record.c */
extern const struct rest_status daytona_statuses[];
void daytona_read(struct rest_record *record);
void daytona_describe(const struct sandbox *sandbox, json_t *json, struct sandbox_report *report);
/* "none" or "outbound", or NULL if the sandbox has a list of what it may reach. */
const char *daytona_network(const json_t *json);

/* create.c */
int daytona_check(struct provider *provider, const char *name, const struct options *options,
                  struct error *err);
job_fn daytona_create, daytona_fork, daytona_destroy, daytona_set;

/* snapshot.c */
/* Takes the snapshot that the job's sandbox is to be made from, of the subject. */
step_fn daytona_take_fork_snapshot;
step_fn daytona_delete_fork_snapshot;
/* The name of that snapshot, or NULL if the sandbox is not a fork. */
const char *daytona_fork_snapshot(const struct sandbox *sandbox);
job_fn daytona_snapshot, daytona_snapshot_verb;

/* connect.c */
job_fn daytona_connect, daytona_postpone_auto_stop;
