/*
 * NVIDIA OpenShell, through its command for the lifecycle and through ssh for the stream. A record
 * is the JSON object in which that command describes one sandbox.
 */
#pragma once

#include "providers/kit/task.h"

enum {
    /* A new sandbox can be "not found" for about a second. */
    APPEARANCE_MS = 1500
};

/* The provider's data. */
struct gateway {
    char *name; /* "" until one is selected, and with an endpoint */
    char *workspace;
    uint64_t call_timeout_ms, change_timeout_ms;
};

/* For JOB(): this driver makes no HTTP calls. */
static inline struct endpoint *endpoint_of(const struct provider *provider)
{
    return NULL;
}

/* command.c */
extern const char *const openshell_credentials[];
/* `err` is NULL if the command succeeded. */
typedef void answer_fn(struct task *task, const struct error *err, struct span output);
#define ARGS(...) ((const char *const[]){ __VA_ARGS__, NULL })
/* Runs a command that only reads, for at most call-timeout. */
void openshell_ask(struct task *task, const char *const *args, answer_fn *then);
/*
 * Runs one that changes something. With a timeout of 0, the job's own deadline is its bound. After
 * a rate limit the whole step is repeated, so that it can check again whose name it is giving.
 */
void openshell_order(struct task *task, const char *const *args, uint64_t timeout_ms,
                     answer_fn *then);

/* gateway.c */
/* The name that the command would use by itself, or "". The caller frees it. */
char *gateway_chosen(void);
/* A URL that overrides any name, or "". */
const char *gateway_endpoint(void);
/* Notes which gateway and workspace have the sandbox, so that calls about it go there. */
void gateway_pin(struct sandbox *sandbox);
bool gateway_differs(const struct sandbox *sandbox);
/* The flags that lead to the sandbox's gateway or, given NULL, to the provider's. */
void gateway_add_flags(const struct provider *provider, const struct sandbox *sandbox,
                       struct words *argv);
char *gateway_home(const struct provider *provider, const struct sandbox *sandbox);

/* failure.c */
/* Gives whether the failure came before the gateway could have acted. EAGAIN is a rate limit. */
bool openshell_explain(const struct child_result *result, struct error *why);
json_t *openshell_parse(struct span output, struct error *err);

/* record.c */
/* `record` is the sandbox's own, not a namesake's. It is NULL with any error, ENODEV included. */
typedef void record_fn(struct task *task, const struct error *err, json_t *record);
void openshell_get(struct task *task, record_fn *then);
/* Tells the core all that the record says but the state. */
void openshell_describe(struct sandbox *sandbox, const json_t *record);
job_fn openshell_list, openshell_inspect;

/* create.c */
int openshell_check(struct provider *provider, const char *name, const struct options *options,
                    struct error *err);
job_fn openshell_create;

/* lifecycle.c */
job_fn openshell_start, openshell_stop, openshell_destroy;

/* connect.c */
job_fn openshell_connect, openshell_renew;
