/* Cloudflare's containers have no public API, so this driver calls the Worker in worker/. */
#pragma once

#include "providers/kit/rest/rest.h"

enum {
    USUAL_IDLE_STOP_MS = 600000
};

/* lifecycle.c */
job_fn cloudflare_create, cloudflare_snapshot, cloudflare_connect;
