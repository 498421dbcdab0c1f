/* What the files of this folder share. Drivers need only rest.h. */
#pragma once

#include "providers/kit/rest/rest.h"

static inline const struct rest_api *api_of(const struct task *task)
{
    return rest_server(task->provider)->api;
}

/* server.c */
uint64_t rest_create_doubt_ms(const struct rest_server *server);

/* route.c */
void rest_vcall(struct task *task, const struct http_request *request, reply_fn *then,
                const char *route, va_list args);
/* For the table's routes, which the compiler cannot check as formats. */
void rest_call_route(struct task *task, const struct http_request *request, reply_fn *then,
                     const char *route, ...);
void rest_list_route(struct task *task, item_fn *each, reply_fn *then, const char *route, ...);

/* record.c */
/* After a failure too, `record` must be freed. */
int rest_record_read(const struct rest_api *api, json_t *json, struct rest_record *record,
                     struct error *err);
void rest_record_free(struct rest_record *record);
#define cleanup_record __attribute__((cleanup(rest_record_free)))
/* Whether the sandbox is being deleted, or has been. */
bool rest_record_is_ending(const struct rest_record *record);
bool rest_record_is_on_its_way(const struct rest_record *record);
/* "Acme reports STATUS: DETAIL", to be freed. */
char *rest_record_explain(const struct rest_api *api, const struct rest_record *record);
/* `tell` is sandbox_report or sandbox_describe. */
void rest_record_tell(const struct rest_record *record, struct sandbox *sandbox,
                      void (*tell)(struct sandbox *, const struct sandbox_report *));

/* lag.c */
/* The provider has confirmed that the subject is gone. */
void lag_note_deletion(const struct task *task);
bool lag_is_deleted(const struct task *task, const struct rest_record *record);
void lag_note_record(const struct rest_record *record, struct sandbox *sandbox);
/* Whether a newer record of that sandbox has been noted. */
bool lag_is_outdated(const struct rest_record *record, const struct sandbox *sandbox);

/* subject.c */
/* NULL until it is known. */
const char *subject_id(const struct task *task);
bool subject_is(const struct task *task, const struct rest_record *record);
void subject_set_id(struct task *task, const char *id);
/* False for a sandbox whose create was never sent. */
bool subject_may_exist(const struct task *task);
void subject_forget_record(struct task *task);

/* look.c: makes the error ENODEV only if the provider says that it has no such sandbox. */
bool rest_says_missing(const struct task *task, struct http_reply *reply);
/* As rest_look, but an ENODEV is proof. */
void rest_look_for_certain(struct task *task, outcome_fn *then);
