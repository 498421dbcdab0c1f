/* BoxLite's REST API, as `boxlite serve` and the hosted service each have it. */
#pragma once

#include "providers/kit/task.h"
#include "providers/sandbox/sandbox.h"

/* A snapshot is a clone that is never started, under this prefix and its name. */
#define SNAPSHOT_PREFIX "snapshot."

struct server {
    struct endpoint endpoint; /* URL/v1, and the prefix */
    char *root;               /* URL/v1 */
    uint64_t change_ms;       /* for a call that may pull an image or copy a disk */
    json_t *features;         /* from /v1/config; NULL until it has answered */
};

static inline struct server *server_of(const struct task *task)
{
    return task->provider->data;
}

static inline struct endpoint *endpoint_of(struct provider *provider)
{
    return &((struct server *)provider->data)->endpoint;
}

/* driver.c */
step_fn boxlite_learn_features;
/* Fails the task unless the server offers what `verb` needs; after boxlite_learn_features. */
void boxlite_require(struct task *task, const char *verb);

/* box.c */
job_fn boxlite_list, boxlite_inspect;
#define BOX_PAGING(each_box)                                                                       \
    {                                                                                              \
        "boxes", "next_page_token", "pageToken", .each = (each_box)                                \
    }
/* Ties a sandbox to this server, whose "not found" alone means that it is gone. */
void boxlite_note_home(struct sandbox *sandbox);
/* Asks for the box with that id or name. `then` gets every outcome, and gives it to boxlite_found.
 */
void boxlite_ask_for(struct task *task, const char *key, reply_fn *then);
/* Notes the box and gives true. Otherwise reply->error says why: ENODEV if there is none. */
bool boxlite_found(struct task *task, struct http_reply *reply);
bool boxlite_says_missing(const struct http_reply *reply, const char *thing);
/* Notes the sandbox's own box, or ends the task. */
step_fn boxlite_fetch;
/* These are of the box noted last. */
const json_t *boxlite_noted(const struct task *task);
bool boxlite_is(const struct task *task, const char *statuses);
bool boxlite_is_settling(const json_t *box);
step_fn boxlite_report;

/* spec.c */
int boxlite_check(struct provider *provider, const char *name, const struct options *options,
                  struct error *err);
bool boxlite_is_strict(const struct options *options);
json_t *boxlite_spec(const struct sandbox *sandbox);
/* Refuses a box that has other processors or memory than were asked for. */
int boxlite_check_granted(const struct options *options, const json_t *box, struct error *err);
json_t *boxlite_limits(const struct sandbox *sandbox, const json_t *box);

/* create.c */
job_fn boxlite_create; /* and fork */
/* Steps that make the box named by the note "name", as a clone if there is a note "source". */
step_fn boxlite_check_name_is_free, boxlite_make;

/* lifecycle.c */
job_fn boxlite_start, boxlite_stop, boxlite_destroy;
/* These act on the box noted last. */
step_fn boxlite_boot, boxlite_delete;

/* snapshot.c */
#define SNAPSHOT_USAGE "list | delete NAME"
job_fn boxlite_snapshot, boxlite_manage_snapshots, boxlite_snapshot_disk, boxlite_restore_disk;

/* Notes the snapshot's box, and its id as "source"; or fails. */
void boxlite_find_snapshot(struct task *task, const char *name);

/* connect.c */
job_fn boxlite_connect;
