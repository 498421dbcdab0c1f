/*
 * What the parts of the Blaxel driver share. A "record" is the control plane's account of a
 * sandbox. The data plane is the server inside it, at the record's URL; a call to that wakes it.
 */
#pragma once

#include "providers/io/environment.h"
#include "providers/kit/guest_image.h"
#include "providers/kit/task.h"
#include "providers/sandbox/sandbox.h"

/* Tells the sandbox of one create from any other of its name. */
#define ATTEMPT_LABEL "sbxfs.attempt"
#define HELPER_DIR "/var/tmp/.sbxfs"
#define PLAN(...) ((step_fn *const[]){ __VA_ARGS__, NULL })

enum {
    HELPER_PORT = 19087,
    MEGABYTES_PER_CPU = 2048,
};

struct account {
    struct endpoint endpoint;
    char *workspace;

    /* credentials.c */
    char *login_file; /* read again at each renewal; NULL if the credentials came another way */
    json_t *credentials;
    char *refresh_token; /* if Blaxel has replaced the one among them */
    bool has_tried_saved_token;
    int64_t token_expiry; /* in seconds since 1970 */
    struct http_call *renewal;
};

/* sandbox->data: the way to its helper. None of it goes into the record. */
struct route {
    const struct guest_image *image;
    char *data_plane;
    char *server_url, *key; /* the URL of the helper's port, and what admits us there */
    char *preview_token;    /* if that URL is a preview's */
    struct task *holding;
    bool cannot_hold;
};

static inline struct account *account_of(const struct provider *provider)
{
    return provider->data;
}

static inline struct endpoint *endpoint_of(const struct provider *provider)
{
    return &account_of(provider)->endpoint;
}

static inline int64_t unix_seconds(void)
{
    return realtime_ns() / 1000000000;
}

job_fn blaxel_list, blaxel_inspect, blaxel_create, blaxel_fork, blaxel_connect, blaxel_destroy,
    blaxel_stop, blaxel_start, blaxel_set, blaxel_snapshot;
job_fn blaxel_volume_verb, blaxel_drive_verb, blaxel_snapshot_verb, blaxel_mount_verb,
    blaxel_preview_verb;

/* credentials.c */
bool blaxel_is_present(void);
int blaxel_log_in(struct account *account, const struct options *settings, struct error *err);
void blaxel_log_out(struct account *account);

/* record.c */
/* How to page through any listing, giving each item to `function`. */
#define PAGES(function)                                                                            \
    {                                                                                              \
        "data", "meta.nextCursor", "cursor", "meta.hasMore", function                              \
    }
bool blaxel_status_is(const json_t *resource, const char *status);
bool blaxel_is_dying(const json_t *record);
/* Blaxel's last words on a resource. */
const char *blaxel_last_event(const json_t *resource);
/* 0 if the reply describes this very sandbox. ENODEV for none, another, or one that has ended. */
int blaxel_identify(const struct sandbox *sandbox, const struct http_reply *reply,
                    struct error *err);
/* Ties a sandbox to the workspace now in use, unless it is tied already. */
void blaxel_note_home(struct sandbox *sandbox);
/* Asks for a sandbox's record; `then` gets every outcome. */
void blaxel_ask(struct task *task, const struct sandbox *sandbox, reply_fn *then);
/* Notes the record, and takes the sandbox's id and facts from it. */
void blaxel_learn(struct task *task, json_t *record);
json_t *blaxel_record(const struct task *task);
/* Steps. The first learns the record, or fails; the second refuses one that is not running. */
step_fn blaxel_fetch, blaxel_need_running;

/* edits.c */
#define EVERY_DOMAIN "*"
typedef void edit_fn(json_t *record, const struct option_value *option);
/* NULL for an option that is not Blaxel's to carry out. */
edit_fn *blaxel_edit_for(const struct option_value *option);
bool blaxel_cares_for(const struct options *options);
json_t *blaxel_duration(uint64_t ms);
/* In seconds since 1970; 0 unless it is an RFC 3339 time or date. */
int64_t blaxel_parse_time(const char *text);
/* NULL unless it is NAME:/PATH[:ro]. */
json_t *blaxel_parse_volume(const char *text);
json_t *blaxel_split_domains(const char *text);
bool blaxel_list_has(const json_t *list, const char *text);
bool blaxel_has_proxy(const json_t *record);
int blaxel_check_domains(const json_t *record, struct error *err);
json_t *blaxel_limits(const json_t *record);

/* spec.c */
int blaxel_check_name(const char *name, struct error *err);
int blaxel_check(struct provider *provider, const char *name, const struct options *options,
                 struct error *err);
const char *blaxel_region(const struct options *options);
json_t *blaxel_new_record(const struct sandbox *sandbox);
/* Edits a record for those of the options that can change. */
int blaxel_amend(json_t *record, const struct options *options, struct error *err);
/* Fails the task, by name, for an option that the noted record does not show in force. */
void blaxel_verify(struct task *task, const struct options *options);

/* create.c: whether Blaxel may yet make a sandbox whose create had no clear answer. */
bool blaxel_may_appear(const struct sandbox *sandbox);

/* lifecycle.c: sends the noted record back, with the options applied. */
void blaxel_update(struct task *task, const struct options *options);

/* snapshot.c */
/* Notes the id of the snapshot so called as "snapshot", or fails. */
void blaxel_find_snapshot(struct task *task, const char *name);
/* Ends the job if the call failed. A rule's EOPNOTSUPP names the capability. */
bool blaxel_lacks(struct task *task, const struct http_reply *reply, const char *capability);

/* helper.c */
struct route *blaxel_route(struct sandbox *sandbox);
void blaxel_release(struct sandbox *sandbox);
/* Ends the job if a call to the data plane failed. That never says that a sandbox is gone. */
bool blaxel_is_unreached(struct task *task, const struct http_reply *reply);
/* Steps, each after a record is noted. The last leaves the helper listening, and its key known. */
step_fn blaxel_locate, blaxel_await_boot, blaxel_start_helper;
/* Keeps the sandbox awake for as long as it has a link or a live run, whatever becomes of us. */
void blaxel_hold(struct sandbox *sandbox);

/* preview.c: a step that notes a private preview of the helper's port as "url" and "token". */
step_fn blaxel_preview_helper;

/* verb.c: the driver's own control files. A form is WORD OPERAND... [KEY=VALUE...]. */
struct form {
    const char *word;
    size_t operands;
    step_fn *const *plan;
    const struct option_def *options;
};

/* `forms` ends with an empty row. NULL if the job has failed already. */
struct task *blaxel_obey(struct job *job, const struct form *forms, const char *usage);
const char *blaxel_operand(const struct task *task, size_t index);
const struct options *blaxel_given(const struct task *task);
/* Adds a line of fields to the result. */
void blaxel_report(struct task *task, const char *const *fields);
#define FIELDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

#define VOLUME_USAGE "create NAME size=SIZE [region=REGION] | delete NAME | list"
#define DRIVE_USAGE "create NAME [region=REGION] | delete NAME | list"
#define SNAPSHOT_USAGE "delete NAME | list"
#define MOUNT_USAGE "mount NAME PATH [ro] | unmount PATH | list"
#define PREVIEW_USAGE "open PORT [public] [ttl=TIME] | close PORT | list"
