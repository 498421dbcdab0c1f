/* NVIDIA OpenShell, through its command for the lifecycle and through ssh for the stream. */
#pragma once

#include "providers/io/child.h"
#include "providers/kit/shell/bootstrap.h"
#include "providers/sandbox/sandbox.h"

/* provider->data */
struct gateway {
    char *name; /* "" until one is selected, and with an endpoint */
    char *workspace;
    uint64_t call_timeout_ms, change_timeout_ms;
};

struct errand;
/* `err` is NULL if the command succeeded. */
typedef void answer_fn(struct errand *errand, const struct error *err, struct span output);
/* `report` is the sandbox's own, not a namesake's; NULL with any error, ENODEV included. */
typedef void report_fn(struct errand *errand, const struct error *err, json_t *report);

/* A job, as a chain of commands. */
struct errand {
    struct job *job;
    struct sandbox *sandbox;
    uint64_t began; /* whatever is being waited for */
    const char *verb;
    json_t *listed; /* reports by name */
    size_t pages;
    struct bootstrap *bootstrap;

    /* The rest is errand.c's own. */
    struct child *child;
    struct words argv;
    uint64_t timeout_ms, throttled_ms;
    bool only_reads;
    answer_fn *answered;
    report_fn *reported;
    struct timer pause;
    uint64_t pause_ms, asked_at;
};

/* errand.c */
struct errand *errand_start(struct job *job);
void errand_end(struct errand *errand, const struct error *err);
#define ARGS(...) ((const char *const[]){ __VA_ARGS__, NULL })
/* A question, bounded by call-timeout. */
void errand_ask(struct errand *errand, const char *const *args, answer_fn *then);
/* A change. With a timeout of 0, the job's own deadline is its bound. */
void errand_order(struct errand *errand, const char *const *args, uint64_t timeout_ms,
                  answer_fn *then);
void errand_get(struct errand *errand, report_fn *then);
/* After a pause that grows each time. */
void errand_get_again(struct errand *errand, report_fn *then);
/* A new sandbox can be "not found" for about a second after `began`. */
bool errand_asked_too_soon(const struct errand *errand);

/* gateway.c */
/* The name that the command would use by itself, or "". The caller frees it. */
char *gateway_chosen(void);
/* A URL that overrides any name, or "". */
const char *gateway_endpoint(void);
/* Notes which gateway has the sandbox: on any other it would seem to be gone. */
void gateway_pin(struct sandbox *sandbox);
bool gateway_differs(const struct sandbox *sandbox);
/* The flags that lead to the sandbox's gateway or, given NULL, to the provider's. */
int gateway_add_flags(struct gateway *gateway, const struct sandbox *sandbox, struct words *argv,
                      struct error *err);

/* failure.c */
/* Gives whether the failure came before the gateway could have acted. EAGAIN is a rate limit. */
bool openshell_explain(const struct child_result *result, struct error *why);
json_t *openshell_parse(struct span output, struct error *err);

/* report.c: a report is the JSON object that describes one sandbox. */
const char *report_text(const json_t *report, const char *key);
int report_check(const json_t *report, struct error *err);
bool report_is_of(const json_t *report, const struct sandbox *sandbox);
bool report_has_phase(const json_t *report, const char *phase);
void report_keep_facts(struct sandbox *sandbox, json_t *report);
job_fn openshell_list, openshell_inspect;

/* create.c */
int openshell_check(struct provider *provider, const char *name, const struct options *options,
                    struct error *err);
job_fn openshell_create;

/* connect.c */
job_fn openshell_connect, openshell_renew;
