/* BoxLite's REST API, as `boxlite serve` and the hosted service each have it. */
#pragma once

#include "providers/kit/rest/rest.h"

/* driver.c */
/* Asks the server what it offers, unless that is known. */
step_fn boxlite_learn_features;
/* After that step: fails the task unless the server offers what `verb` needs. */
void boxlite_require(struct task *task, const char *verb);

/* box.c */
extern const struct rest_status boxlite_statuses[];
void boxlite_read(struct rest_record *record);
void boxlite_describe(const struct sandbox *sandbox, json_t *box, struct sandbox_report *report);
/* Whether a 404 is about that kind of thing, such as "box". */
bool boxlite_says_missing(const struct http_reply *reply, const char *thing);
job_fn boxlite_list, boxlite_stop;

/* spec.c */
int boxlite_check(struct provider *provider, const char *name, const struct options *options,
                  struct error *err);
bool boxlite_is_strict(const struct options *options);
bool boxlite_is_offline(const struct options *options);
/* The user that was asked for, or NULL. */
const char *boxlite_user(const struct options *options);
json_t *boxlite_spec(const struct sandbox *sandbox);
/* Refuses a box that has other processors or memory than were asked for. */
step_fn boxlite_verify_limits;

/* create.c */
job_fn boxlite_create, boxlite_fork, boxlite_snapshot;

/* snapshot.c */
job_fn boxlite_snapshot_disk, boxlite_restore_disk;

/* connect.c */
job_fn boxlite_connect;
