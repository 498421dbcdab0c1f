/* JSON-RPC on standard input and output, a message a line. Any thread may send. */
#pragma once

#include "common/error.h"
#include "common/json.h"

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* The next message, or NULL at the end of input. Lines that are not JSON are answered here. */
json_t *wire_receive(struct buf *unread);

/* The revision that a request names in its metadata, as they do from 2026-07-28 on; or NULL. */
json_t *request_version(const json_t *request);
json_t *server_identity(void);

/* These take over `result`, `data` and `params`. `data` may be NULL. */
void wire_answer(const json_t *request, json_t *result);
void wire_refuse(const json_t *request, enum rpc_code code, json_t *data, const char *format, ...)
    printf_like(4, 5);
void wire_notify(const char *method, json_t *params);
