/* Tools and their calls. Each call has a thread, so a long one holds up no other message. */
#pragma once

#include "tools/mcp/sandbox.h"

struct tool_call {
    struct served_sandbox *sandbox;
    const char *dir; /* the sandbox's */
    const struct mcp_tool *tool;
    json_t *request;
    const json_t *arguments; /* they have been checked against the tool's parameters */
    struct buf text;         /* the result, as any bytes */
    bool has_failed;         /* for a result that is a failure, such as a command's exit 1 */

    /* The rest is call.c's. */
    int wake; /* readable once the call is cancelled, or the client has left */
    int done; /* readable once it has been answered */
    int turn; /* the `done` of the call before it in its queue, or -1 */
    const char *queue;
    uint64_t started_ms;
    _Atomic bool is_cancelled;
    pthread_t thread;
    _Atomic bool is_done;
    struct tool_call *next;
};

enum parameter_type {
    PARAMETER_TEXT,    /* without NUL */
    PARAMETER_CONTENT, /* text that may hold NUL */
    PARAMETER_COUNT,
    PARAMETER_FLAG,
    PARAMETER_TEXTS,
};

struct tool_parameter {
    const char *name;
    enum parameter_type type;
    const char *description;
    bool is_required;
};

struct mcp_tool {
    const char *name, *description;
    int (*call)(struct tool_call *call, struct error *err);
    struct tool_parameter parameters[5]; /* the last has no name */
    /* Calls with the same queue take turns, in the order of their arrival. NULL for none. */
    const char *(*queue_of)(const json_t *arguments);
    bool is_read_only, may_use_network;
};

extern const struct mcp_tool run_tool, read_output_tool, kill_tool;
extern const struct mcp_tool read_file_tool, write_file_tool, edit_file_tool;
extern const struct mcp_tool diff_tool, checkpoint_tool, restore_tool;

/* Its entry in tools/list. */
json_t *tool_describe(const struct mcp_tool *tool);

/* These three are for the thread that reads messages. */
void tool_call_start(struct served_sandbox *sandbox, const struct mcp_tool *tool, json_t *request);
void tool_call_cancel(const json_t *id);
/* The input has ended: waits until every call has been answered. */
void tool_calls_finish(void);

enum wait_outcome {
    WAIT_READY,
    WAIT_EXPIRED,
    WAIT_ABANDONED, /* the call was cancelled, or the client has left */
};

/* Waits up to `seconds` for `fd` to be readable, and reports progress if the client asked for it.
 */
enum wait_outcome call_wait(struct tool_call *call, int fd, int64_t seconds);
/* Adds a line in square brackets, which is how the server's own remarks are set apart. */
void call_remark(struct tool_call *call, const char *format, ...) printf_like(2, 3);
