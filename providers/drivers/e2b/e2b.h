/* E2B's API, and envd, which is its agent inside each sandbox. */
#pragma once

#include "providers/kit/form.h"
#include "providers/kit/rest/rest.h"

#define SNAPSHOT_USAGE "list | delete NAME"

/* driver.c: the API's URL as the SDK would have it. The caller frees it. */
char *e2b_usual_url(void);

/* record.c */
void e2b_read(struct rest_record *record);
void e2b_describe(const struct sandbox *sandbox, json_t *record, struct sandbox_report *report);
/* After rest_fetch: resumes a sandbox that E2B paused because its lease ran out. */
step_fn e2b_wake;

/* lifecycle.c */
json_t *e2b_lease(struct task *task);
job_fn e2b_create, e2b_fork, e2b_destroy, e2b_stop, e2b_pause, e2b_renew, e2b_set;

/* snapshot.c */
/* The first two act on the snapshot so called, and leave its id for the third to give. */
void e2b_find_snapshot(struct task *task, const char *name);
void e2b_take_snapshot(struct task *task, const char *name);
const char *e2b_snapshot_id(const struct task *task);
job_fn e2b_snapshot, e2b_snapshot_verb;

/* connect.c */
job_fn e2b_connect;

/* process.c */
/* How to reach envd. The strings are its own. */
struct envd {
    char *url, *sandbox_id, *token;
    char *authorization; /* chooses the user; NULL for the template's */
};

void envd_free(struct envd *envd);
/* Starts a call, for which `request` has all but what is in `envd` and the type of the body. */
struct http_call *envd_call(struct endpoint *endpoint, const struct envd *envd,
                            struct http_request request, const char *method, http_done_fn *done,
                            void *owner);
/* The input and output of a new /bin/sh, which has that tag. It takes the contents of `envd`. */
struct stream *envd_shell(struct endpoint *endpoint, struct envd *envd, const char *tag);
