/*
 * What the parts of the Blaxel driver share. Records come from the control plane. The data plane is
 * the server inside a sandbox, at the URL in its record; a call to that wakes the sandbox.
 */
#pragma once

#include "providers/io/environment.h"
#include "providers/kit/form.h"
#include "providers/kit/guest_image.h"
#include "providers/kit/rest/edits.h"
#include "providers/kit/rest/rest.h"
#include "providers/net/oauth.h"

#define HELPER_DIR "/var/tmp/.sbxfs"
#define EVERY_DOMAIN "*"

enum {
    HELPER_PORT = 19087,
    MEGABYTES_PER_CPU = 2048,
};

/* The provider's data. */
struct account {
    struct rest_server rest;
    char *workspace;
    bool is_at_usual_url; /* so the environment's other URLs are meant for it */

    struct oauth oauth;
    char *login_file; /* read again at each renewal; NULL if the credentials came another way */
    json_t *credentials;
    bool has_tried_saved_token;
};

/* A sandbox's data: the way to its helper. None of it is saved. */
struct helper_route {
    const struct guest_image *image;
    bool is_new; /* the helper cannot be there yet */
    char *data_plane;
    char *port_url, *key; /* the URL of the helper's port, and what admits us there */
    char *preview_token;  /* if that URL is a preview's */
    struct task *keep_awake;
    bool cannot_keep_awake;
};

static inline int64_t unix_seconds(void)
{
    return realtime_ns() / 1000000000;
}

job_fn blaxel_create, blaxel_fork, blaxel_connect, blaxel_stop, blaxel_start, blaxel_set,
    blaxel_snapshot;
job_fn blaxel_volume_verb, blaxel_drive_verb, blaxel_snapshot_verb, blaxel_mount_verb,
    blaxel_preview_verb;

#define VOLUME_USAGE "create NAME size=SIZE [region=REGION] | delete NAME | list"
#define DRIVE_USAGE "create NAME [region=REGION] | delete NAME | list"
#define SNAPSHOT_USAGE "delete NAME | list"
#define MOUNT_USAGE "mount NAME PATH [ro] | unmount PATH | list"
#define PREVIEW_USAGE "open PORT [public] [ttl=TIME] | close PORT | list"

/* credentials.c */
bool blaxel_is_present(void);
int blaxel_log_in(struct provider *provider, struct error *err);
void blaxel_log_out(struct provider *provider);

/* record.c */
extern const struct rest_status blaxel_statuses[];
void blaxel_read(struct rest_record *record);
void blaxel_describe(const struct sandbox *sandbox, json_t *record, struct sandbox_report *report);
bool blaxel_status_is(const json_t *resource, const char *status);
/* Blaxel's last words on a resource, or NULL. */
const char *blaxel_last_event(const json_t *resource);
/* In seconds since 1970; 0 unless it is an RFC 3339 time or date. */
int64_t blaxel_parse_time(const char *text);

/* edits.c */
extern const struct edit blaxel_edits[];
json_t *blaxel_duration(uint64_t ms);
/* NULL unless it is NAME:/PATH[:ro]. */
json_t *blaxel_parse_volume(const char *text);

/* network.c */
edit_fn blaxel_edit_proxy, blaxel_edit_network, blaxel_edit_allowed, blaxel_edit_denied;
bool blaxel_has_proxy(const json_t *record);
bool blaxel_is_offline(const json_t *record);
int blaxel_check_domains(const json_t *record, struct error *err);

/* spec.c */
int blaxel_check_name(const char *name, struct error *err);
int blaxel_check(struct provider *provider, const char *name, const struct options *options,
                 struct error *err);
const char *blaxel_region(const struct options *options);
json_t *blaxel_new_record(const char *name, const struct options *options);
/* Edits a record for those of the options that can change. */
int blaxel_amend(json_t *record, const struct options *options, struct error *err);

/* snapshot.c */
/* Finds the id of the snapshot so called, for the second to give, or fails. */
void blaxel_find_snapshot(struct task *task, const char *name);
const char *blaxel_snapshot_id(const struct task *task);
/* Names the capability in an error that a rule has made EOPNOTSUPP. */
void blaxel_explain_lack(struct error *err, const char *capability);

/* helper.c */
struct helper_route *blaxel_route(struct sandbox *sandbox);
void blaxel_release(struct sandbox *sandbox);
/* Ends the job if a call to the data plane failed. That never says that a sandbox is gone. */
bool blaxel_is_unreached(struct task *task, const struct http_reply *reply);
/* The first finds the data plane in the record. The others need it. */
step_fn blaxel_locate, blaxel_await_boot, blaxel_start_helper;
/* Runs a shell command through the data plane. `then` gets every outcome. */
void blaxel_run(struct task *task, const char *command, reply_fn *then);
/* Keeps the sandbox awake for as long as it has a link or a live run, also with no mount. */
void blaxel_keep_awake(struct sandbox *sandbox);

/* preview.c: gives the route a private preview of the helper's port. */
step_fn blaxel_preview_helper;
