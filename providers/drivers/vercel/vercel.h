/* Vercel Sandbox. A sandbox has a name, and each boot of it is a session with an id of its own. */
#pragma once

#include "providers/kit/rest/rest.h"

#define SANDBOX_ROUTE(rest) "/v2/sandboxes/{name}" rest "?teamId={team}&projectId={project}"
#define SESSION_ROUTE(rest) "/v2/sandboxes/sessions/{session}" rest "?teamId={team}"

/* The provider's data. */
struct vercel_account {
    struct rest_server rest;
    char *team, *project;
};

/* A listing has bare sandboxes. Other replies have one beside its session. */
static inline const json_t *vercel_sandbox(const json_t *json)
{
    return dig(json, "sandbox") ?: json;
}

/* session.c */
extern const struct rest_status vercel_statuses[];
void vercel_read(struct rest_record *record);
void vercel_describe(const struct sandbox *sandbox, json_t *json, struct sandbox_report *report);
/* A new network policy, or NULL if the options name no network. */
json_t *vercel_policy(const struct options *options);
step_fn vercel_verify_network;
job_fn vercel_renew, vercel_set;

/* create.c */
int vercel_check(struct provider *provider, const char *name, const struct options *options,
                 struct error *err);
job_fn vercel_create, vercel_fork, vercel_snapshot;

/* connect.c */
job_fn vercel_connect;
