/* The methods of the Model Context Protocol, in every revision that is served. */
#pragma once

#include "tools/mcp/call.h"

void protocol_handle(struct served_sandbox *sandbox, json_t *message);
