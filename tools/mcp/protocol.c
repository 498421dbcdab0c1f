#include "tools/mcp/protocol.h"

#include "tools/mcp/wire.h"

/* Each request names this revision. Those before it are agreed on once, with `initialize`. */
static const char current_version[] = "2026-07-28";
static const char *const initialize_versions[] = { "2025-11-25", "2025-06-18" };

static const struct mcp_tool *const tools[] = {
    &run_tool,       &read_output_tool, &kill_tool,       &read_file_tool, &write_file_tool,
    &edit_file_tool, &diff_tool,        &checkpoint_tool, &restore_tool,
};

static const char instructions[] =
    "These tools work in one Linux sandbox. Commands start in its workspace, and relative paths "
    "start there too. The user has chosen what it can reach on the network, and you cannot change "
    "that: if a connection is refused, tell the user which host you need.";

static json_t *supported_versions(void)
{
    json_t *versions = json_pack("[s]", current_version);
    for_each_row (version, initialize_versions)
        json_array_append_new(versions, json_string(*version));
    return versions;
}

/* Nothing that these results hold changes while the server runs. */
static void answer_cacheable(const json_t *request, json_t *result)
{
    if (request_version(request))
        json_object_update_new(result,
                               json_pack("{s:i, s:s}", "ttlMs", 3600000, "cacheScope", "private"));
    wire_answer(request, result);
}

static void on_discover(struct served_sandbox *sandbox, json_t *request)
{
    answer_cacheable(request,
                     json_pack("{s:o, s:{s:{}}, s:s}", "supportedVersions", supported_versions(),
                               "capabilities", "tools", "instructions", instructions));
}

static void on_initialize(struct served_sandbox *sandbox, json_t *request)
{
    const char *wanted = dig_text_or(request, "params.protocolVersion", NULL);
    if (!wanted) {
        wire_refuse(request, RPC_INVALID_PARAMS, NULL, "initialize needs a protocolVersion");
        return;
    }
    int known = word_index(wanted, initialize_versions, ARRAY_LEN(initialize_versions));
    sandbox->is_initialized = true;
    wire_answer(request, json_pack("{s:s, s:{s:{}}, s:o, s:s}", "protocolVersion",
                                   initialize_versions[MAX(known, 0)], "capabilities", "tools",
                                   "serverInfo", server_identity(), "instructions", instructions));
}

static void on_ping(struct served_sandbox *sandbox, json_t *request)
{
    wire_answer(request, json_object());
}

static void on_list(struct served_sandbox *sandbox, json_t *request)
{
    if (json_is_string(dig(request, "params.cursor"))) {
        wire_refuse(request, RPC_INVALID_PARAMS, NULL, "the list has one page, and no cursor");
        return;
    }
    json_t *list = json_array();
    for_each_row (tool, tools)
        json_array_append_new(list, tool_describe(*tool));
    answer_cacheable(request, json_pack("{s:o}", "tools", list));
}

static void on_call(struct served_sandbox *sandbox, json_t *request)
{
    const char *name = dig_text(request, "params.name");
    const json_t *arguments = dig(request, "params.arguments");
    if (arguments && !json_is_object(arguments) && !json_is_null(arguments)) {
        wire_refuse(request, RPC_INVALID_PARAMS, NULL, "arguments must be an object");
        return;
    }
    for_each_row (tool, tools) {
        if (streq((*tool)->name, name)) {
            tool_call_start(sandbox, *tool, request);
            return;
        }
    }
    wire_refuse(request, RPC_INVALID_PARAMS, NULL, "there is no tool '%.80s'", name);
}

enum revisions {
    CURRENT = 1,
    BEFORE_INITIALIZE = 2,
    AFTER_INITIALIZE = 4,
};

static const struct mcp_method {
    const char *name;
    unsigned served_in;
    void (*handle)(struct served_sandbox *sandbox, json_t *request);
} methods[] = {
    { "server/discover", CURRENT, on_discover },
    { "initialize", BEFORE_INITIALIZE | AFTER_INITIALIZE, on_initialize },
    { "ping", BEFORE_INITIALIZE | AFTER_INITIALIZE, on_ping },
    { "tools/list", CURRENT | AFTER_INITIALIZE, on_list },
    { "tools/call", CURRENT | AFTER_INITIALIZE, on_call },
};

/* Answers a request whose metadata is wrong, and then gives false. */
static bool check_metadata(const json_t *request)
{
    json_t *version = request_version(request);
    const json_t *capabilities =
        json_object_get(dig(request, "params._meta"), "io.modelcontextprotocol/clientCapabilities");
    if (json_is_string(version) && !streq(json_string_value(version), current_version))
        wire_refuse(
            request, RPC_UNSUPPORTED_VERSION,
            json_pack("{s:o, s:O}", "supported", supported_versions(), "requested", version),
            "a request can name only %s; earlier revisions begin with initialize", current_version);
    else if (!json_is_string(version) || !json_is_object(capabilities))
        wire_refuse(request, RPC_INVALID_PARAMS, NULL,
                    "_meta needs io.modelcontextprotocol/protocolVersion and "
                    "io.modelcontextprotocol/clientCapabilities, or else begin with initialize");
    else
        return true;
    return false;
}

static void handle_request(struct served_sandbox *sandbox, json_t *request, const char *name)
{
    enum revisions revision = request_version(request)  ? CURRENT
                              : sandbox->is_initialized ? AFTER_INITIALIZE
                                                        : BEFORE_INITIALIZE;
    const struct mcp_method *method = NULL;
    for_each_row (row, methods)
        if (streq(row->name, name))
            method = row;
    bool is_served = method && (method->served_in & revision);
    if ((revision == CURRENT || (method && !is_served)) && !check_metadata(request))
        return;
    if (is_served)
        method->handle(sandbox, request);
    else
        wire_refuse(request, RPC_NO_METHOD, NULL, "there is no method '%.80s'", name);
}

void protocol_handle(struct served_sandbox *sandbox, json_t *message)
{
    const char *method = dig_text_or(message, "method", NULL);
    const json_t *id = dig(message, "id");
    if (!method && (dig(message, "result") || dig(message, "error")))
        return; /* an answer is never answered */
    if (!method || !streq(dig_text(message, "jsonrpc"), "2.0") ||
        (id && !json_is_string(id) && !json_is_integer(id)))
        wire_refuse(message, RPC_INVALID_REQUEST, NULL,
                    "a request is one JSON-RPC 2.0 object, with a method and a string or whole "
                    "number as its id");
    else if (id)
        handle_request(sandbox, message, method);
    else if (streq(method, "notifications/cancelled"))
        tool_call_cancel(dig(message, "params.requestId"));
}
