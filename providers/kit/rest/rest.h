/*
 * A driver for a provider with a REST API: a table, and steps that read it. The jobs declared here
 * go straight into struct driver. Where a provider has a quirk, its driver makes the job from the
 * same steps with JOB(), and puts a step of its own among them.
 *
 * A record is the provider's JSON account of one sandbox. A route is a method and a path, such as
 * "POST /boxes/{id}/stop", in which {id} and {name} are the subject's. The subject is the job's
 * sandbox, unless a step has turned to another.
 */
#pragma once

#include "providers/kit/task.h"

/* The table. */

enum rest_status_trait {
    STATUS_IS_PASSING = 1 << 0, /* these three are as in struct sandbox_report */
    STATUS_IS_IN_TRANSIT = 1 << 1,
    STATUS_CAN_RESTART = 1 << 2,
};

/* A table of these ends with an empty row. A word that it lacks is a passing SB_CREATING. */
struct rest_status {
    const char *word;
    enum sandbox_state state;
    unsigned traits;
    const char *reason; /* NULL quotes the word */
};

struct rest_record {
    /* The driver's `read` fills these in. The kit frees the first two. */
    char *id;
    char *detail; /* the provider's last words on it, for errors; may be NULL */
    const char *name, *status;
    const json_t *labels; /* NULL if the provider has none */

    json_t *json;
    struct rest_status meaning;
};

/* A start, stop, pause or resume. Statuses are written "a|b". */
struct rest_change {
    const char *verb, *route;
    const char *done;
    const char *under_way;  /* it is waited for, and not asked for again; may be NULL */
    bool answers_when_done; /* so the old status after a success means that it has come back */
    json_t *(*body)(struct task *task); /* may be NULL */
};

struct rest_api {
    const char *name;   /* for sentences */
    size_t server_size; /* of the driver's struct that begins with a rest_server, if it has one */
    uint64_t call_ms;   /* the default of call-timeout */
    uint64_t change_ms; /* the default of change-timeout; 0 for the same as call-timeout */
    uint64_t
        lease_ms; /* the default of the setting `lease`, where sandboxes expire unless renewed */
    unsigned create_doubt_in_calls; /* for how many call-timeouts a lost create may yet appear */

    /* The defaults of the settings url and api-key. With no url_variable, log_in sets both, perhaps
     * with rest_aim. */
    const char *url_variable, *usual_url;
    const char *key_variable, *key_header, *key_scheme;
    bool needs_url; /* usual_url is no default, and only says where the environment's key belongs */
    int (*log_in)(struct provider *provider, struct error *err); /* the rest of `open`, or NULL */

    const char *list;
    struct paging paging; /* without `each` */
    /* Where listings lag behind `get`: the path of a record's time of last change. Else NULL. */
    const char *updated_at;
    const char *get;
    const char *get_by_name; /* where `get` takes an {id}. NULL leaves it to `search` */
    const char *search;      /* a listing that has {name}, and perhaps others */
    const char *delete;
    struct rest_change start, stop, pause, resume;
    /* Gives the text for any other {key} in a route. It may be NULL. */
    const char *(*route_value)(const struct task *task, const char *key);

    const char *snapshot_prefix; /* for snapshot.c, where a snapshot is a stopped copy */
    bool names_may_repeat;       /* a second sandbox of one name is then listed under its id */
    const struct rest_status *statuses;
    const char *busy_words; /* "a|b": a refusal that has one means "ask again"; may be NULL */
    /* Whether a 404 in JSON is about the sandbox. With NULL, `search` has to agree, if it is set.
     */
    bool (*says_missing)(const struct http_reply *reply);

    /* Leaves the id NULL or the name empty if record->json does not describe a sandbox. */
    void (*read)(struct rest_record *record);
    /* Completes a report. `json` is a copy of the record for `info`: remove its secrets. */
    void (*describe)(const struct sandbox *sandbox, json_t *json, struct sandbox_report *report);
};

/* server.c: the provider's data. */

struct rest_server {
    struct endpoint endpoint;
    const struct rest_api *api;
    uint64_t change_ms; /* for a call that may pull an image or copy a disk */
    uint64_t lease_ms;
    uint32_t key_fingerprint;
    json_t *deleted_ids; /* the keys of an object, oldest first; see lag.c */
};

/* Rows for the driver's `settings`. */
/* clang-format off */
#define REST_SETTINGS                                                                              \
    { "url" },                                                                                     \
    { "api-key", OPTION_TEXT, OPTION_SECRET },                                                     \
    { "ca-file" },                                                                                 \
    { "call-timeout", OPTION_DURATION, OPTION_POSITIVE },                                          \
    { "change-timeout", OPTION_DURATION, OPTION_POSITIVE }
#define LEASE_SETTING { "lease", OPTION_DURATION, OPTION_POSITIVE }
/* clang-format on */

/* After a failure it has called the driver's `close`, which ends with rest_close. */
int rest_open(struct provider *provider, const struct rest_api *api, struct error *err);
/*
 * Sets the URL and the key from the section, or else `usual_url` and the variable. It fails without
 * a key, for which the variable counts only at `usual_url`.
 */
int rest_aim(struct provider *provider, const char *usual_url, const char *key_variable,
             struct error *err);
void rest_close(struct provider *provider);
/* The endpoint's URL, which is enough where a key cannot change the account. */
char *rest_home(const struct provider *provider, const struct sandbox *sandbox);
/* The URL and a fingerprint of the key, where only the key says whose account it is. */
char *rest_home_by_key(const struct provider *provider, const struct sandbox *sandbox);

static inline struct rest_server *rest_server(const struct provider *provider)
{
    return provider_data(provider);
}

static inline struct endpoint *endpoint_of(const struct provider *provider)
{
    return &rest_server(provider)->endpoint;
}

/* record.c: for `describe`. A value that is missing or makes no sense gives 0. */

/* An RFC 3339 time, in nanoseconds since 1970. */
int64_t rest_time(const json_t *json, const char *path);
/* A count of some unit, such as MIB, multiplied by that. */
uint64_t rest_amount(const json_t *json, const char *path, uint64_t unit);

/* route.c: as task_call and task_list, with a route as the format. */

void rest_call(struct task *task, const struct http_request *request, reply_fn *then,
               const char *route, ...) printf_like(4, 5);
void rest_each(struct task *task, const struct http_request *request, item_fn *each, reply_fn *then,
               const char *route, ...) printf_like(5, 6);

/* subject.c: which sandbox the steps are about, and what the provider last said of it. */

/* The first turns to job->source and gets its record. The second turns to the job's own sandbox. */
step_fn rest_fetch_source, rest_turn_back;
/* To whatever has that name at the provider, and of which the core need not know. */
void rest_turn_to_name(struct task *task, const char *name);
const char *rest_subject_name(const struct task *task);
/* NULL after rest_turn_to_name. */
struct sandbox *rest_subject(const struct task *task);
/* The record that came last. Its `json` is NULL if the last look found none. */
const struct rest_record *rest_record(const struct task *task);
bool rest_status_is(const struct task *task, const char *statuses);
/* Fails the task with `what`, and what the record says: "WHAT: Acme reports STATUS: DETAIL". */
void rest_fail_by_status(struct task *task, int code, const char *what);
/* Takes a record from any reply. ENODEV if it is another sandbox's, or says that this has ended. */
int rest_take_record(struct task *task, json_t *json, struct error *err);

/* look.c */

/* Asks for the subject's record. `then` gets ENODEV if there is none, or only a namesake's. */
void rest_look(struct task *task, outcome_fn *then);
/* Gets the subject's record, or ends the job. Its ENODEV is proof that the sandbox is gone. */
step_fn rest_fetch;
/* After rest_fetch, for `connect`: a call into a sandbox that is not running may start it. */
step_fn rest_need_running;
/* The first tells the core of every sandbox. The second has the core ask for that. */
step_fn rest_report_all, rest_relist;
job_fn rest_list, rest_inspect;

/*
 * create.c. A create or a fork is rest_begin_create, a step of the driver's that calls
 * rest_send_create, and rest_await_creation. A sandbox whose answer is lost has to be told from a
 * namesake: either send rest_labels with it, or have rest_check_name_is_free come first.
 */

/* Tells the sandbox of one create from any other of its name. */
#define ATTEMPT_LABEL "sbxfs.attempt"
/* Holds the name, where the provider's sandboxes have none. */
#define NAME_LABEL "sbxfs.name"

/* For the driver's `check`: refuses options that JSON cannot carry, and labels that are sbxfs's
 * own. */
int rest_check_options(const struct options *options, struct error *err);
/* Also for `check`: refuses network=host, and every profile but standard. */
int rest_check_isolation(const struct provider *provider, const struct options *options,
                         struct error *err);
step_fn rest_begin_create, rest_check_name_is_free;
/* A new object, with the "label." options and ATTEMPT_LABEL. */
json_t *rest_labels(const struct task *task);
/* `then` gets every outcome. It deals with the provider's quirks, and leaves the rest to the next.
 */
void rest_send_create(struct task *task, const struct http_request *request, reply_fn *then,
                      const char *route, ...) printf_like(4, 5);
reply_fn rest_on_created;
/* Waits until the sandbox is there and is no longer SB_CREATING. */
step_fn rest_await_creation;

/* change.c. Each of these steps needs the subject's record. */

step_fn rest_ask_to_start, rest_ask_to_stop;
/* Waits until the provider shows what the step before has asked for. */
step_fn rest_await_change;
step_fn rest_ask_to_delete, rest_await_deletion;
job_fn rest_start, rest_stop, rest_pause, rest_resume, rest_destroy;
/* Begins a `set` for a provider that changes only the network, and ends one that does not ask so.
 */
step_fn rest_need_network_change;

/* snapshot.c: for a provider where a snapshot has to be a stopped copy, under snapshot_prefix. */

/* For the driver's `check`. */
int rest_check_not_snapshot(const struct provider *provider, const char *name, struct error *err);
/* Turns to the copy that job->name is to be, for the steps of a create. */
step_fn rest_turn_to_new_snapshot;
/* Turns to the copy that is the snapshot so called, and gets its record or fails. */
void rest_find_snapshot(struct task *task, const char *name);
/* For /ctl/PROVIDER.snapshot. */
#define REST_SNAPSHOT_USAGE "list | delete NAME"
job_fn rest_snapshot_verb;
