/* The sandbox's end of the gateway, as the rest of the helper sees it. */
#pragma once

#include "common/gateway.h"
#include "providers/guest/guest.h"

service_fn gateway_service, accept_service;

/* What a new process gets in its environment: a list of NAME=VALUE. */
struct span gateway_variables(void);
