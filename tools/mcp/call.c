#include "tools/mcp/call.h"

#include "tools/mcp/wire.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

enum {
    CALLS_MAX = 128,
    PROGRESS_MS = 2000,
    /* Requests that were piped in just before the end of input still get their results. */
    LEAVING_GRACE_MS = 1000,
};

static struct tool_call *calls;

static const struct {
    const char *schema, *in_words;
} types[] = {
    [PARAMETER_TEXT] = { "{\"type\":\"string\"}", "a string without NUL" },
    [PARAMETER_CONTENT] = { "{\"type\":\"string\"}", "a string" },
    [PARAMETER_COUNT] = { "{\"type\":\"integer\",\"minimum\":0}", "a whole number, 0 or more" },
    [PARAMETER_FLAG] = { "{\"type\":\"boolean\"}", "true or false" },
    [PARAMETER_TEXTS] = { "{\"type\":\"array\",\"items\":{\"type\":\"string\"}}",
                          "an array of strings without NUL" },
};

json_t *tool_describe(const struct mcp_tool *tool)
{
    json_t *properties = json_object(), *required = json_array();
    for (const struct tool_parameter *parameter = tool->parameters; parameter->name; parameter++) {
        json_t *schema = json_loads(types[parameter->type].schema, 0, NULL);
        json_object_set_new(schema, "description", json_string(parameter->description));
        json_object_set_new(properties, parameter->name, schema);
        if (parameter->is_required)
            json_array_append_new(required, json_string(parameter->name));
    }
    return json_pack("{s:s, s:s, s:{s:s, s:o, s:o, s:b}, s:{s:b, s:b}}", "name", tool->name,
                     "description", tool->description, "inputSchema", "type", "object",
                     "properties", properties, "required", required, "additionalProperties", false,
                     "annotations", "readOnlyHint", tool->is_read_only, "openWorldHint",
                     tool->may_use_network);
}

static bool is_text(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static bool has_type(const json_t *value, enum parameter_type type)
{
    switch (type) {
    case PARAMETER_TEXT:
        return is_text(value);
    case PARAMETER_CONTENT:
        return json_is_string(value);
    case PARAMETER_COUNT:
        return json_is_integer(value) && json_integer_value(value) >= 0;
    case PARAMETER_FLAG:
        return json_is_boolean(value);
    case PARAMETER_TEXTS:
        for (size_t i = 0; i < json_array_size(value); i++)
            if (!is_text(json_array_get(value, i)))
                return false;
        return json_is_array(value);
    }
    return false;
}

/* Some models give null for an argument that they mean to leave out. */
static int check_arguments(const struct mcp_tool *tool, json_t *arguments, struct error *err)
{
    cleanup_json json_t *unknown = json_copy(arguments);
    cleanup_buf struct buf known = { 0 };
    for (const struct tool_parameter *parameter = tool->parameters; parameter->name; parameter++) {
        json_object_del(unknown, parameter->name);
        buf_printf(&known, "%s%s", known.len ? ", " : "", parameter->name);
    }
    if (json_object_size(unknown))
        return error_set(err, EINVAL, "%s has no argument '%.80s'; it takes %s", tool->name,
                         json_object_iter_key(json_object_iter(unknown)), buf_string(&known));
    for (const struct tool_parameter *parameter = tool->parameters; parameter->name; parameter++) {
        const json_t *value = json_object_get(arguments, parameter->name);
        if (value && !json_is_null(value) ? !has_type(value, parameter->type)
                                          : parameter->is_required)
            return error_set(err, EINVAL, "%s needs '%s' as %s", tool->name, parameter->name,
                             types[parameter->type].in_words);
    }
    return 0;
}

static void end_line(struct buf *text)
{
    if (text->len && text->data[text->len - 1] != '\n')
        buf_putc(text, '\n');
}

void call_remark(struct tool_call *call, const char *format, ...)
{
    struct error line;
    va_list args;
    va_start(args, format);
    error_vformat(&line, EIO, format, args);
    va_end(args);
    end_line(&call->text);
    buf_printf(&call->text, "[%s]", line.text);
}

static void *call_main(void *context)
{
    struct tool_call *call = context;
    struct error err;
    /* Even a cancelled call waits, since the next in its queue waits only for this one. */
    if (call->turn >= 0 && call_wait(call, call->turn, INT32_MAX) != WAIT_READY)
        poll(&(struct pollfd){ call->turn, POLLIN }, 1, -1);
    if (check_arguments(call->tool, dig(call->request, "params.arguments"), &err) < 0 ||
        served_prepare(call->sandbox, &err) < 0 ||
        (!call->is_cancelled && call->tool->call(call, &err) < 0)) {
        call->has_failed = true;
        end_line(&call->text);
        buf_puts(&call->text, err.text);
    }
    if (!call->is_cancelled)
        wire_answer(call->request,
                    json_pack("{s:[{s:s, s:o}], s:b}", "content", "type", "text", "text",
                              json_from_text(buf_span(&call->text)), "isError", call->has_failed));
    eventfd_write(call->done, 1);
    call->is_done = true;
    return NULL;
}

static void call_free(struct tool_call *call)
{
    close_at(&call->wake);
    close_at(&call->done);
    close_at(&call->turn);
    buf_free(&call->text);
    json_decref(call->request);
    free(call);
}

/* Frees the calls that are done, or waits for all. Gives the number that are left. */
static size_t collect_calls(bool waits)
{
    size_t left = 0;
    for (struct tool_call **link = &calls, *call; (call = *link);) {
        if (waits || call->is_done) {
            pthread_join(call->thread, NULL);
            *link = call->next;
            call_free(call);
        } else {
            link = &call->next;
            left++;
        }
    }
    return left;
}

static int open_descriptors(struct tool_call *call)
{
    const struct tool_call *before = call->queue ? calls : NULL; /* the newest comes first */
    while (before && !(before->queue && streq(before->queue, call->queue)))
        before = before->next;
    call->wake = eventfd(0, EFD_CLOEXEC);
    call->done = eventfd(0, EFD_CLOEXEC);
    call->turn = before ? fcntl(before->done, F_DUPFD_CLOEXEC, 0) : -1;
    return call->wake < 0 || call->done < 0 || (before && call->turn < 0) ? -1 : 0;
}

void tool_call_start(struct served_sandbox *sandbox, const struct mcp_tool *tool, json_t *request)
{
    if (collect_calls(false) >= CALLS_MAX) {
        wire_refuse(request, RPC_INTERNAL_ERROR, NULL, "%d calls are under way already", CALLS_MAX);
        return;
    }
    struct tool_call *call = NEW(struct tool_call);
    call->sandbox = sandbox;
    call->dir = sandbox->place.path;
    call->tool = tool;
    call->request = json_incref(request);
    call->arguments = dig(request, "params.arguments");
    call->queue = tool->queue_of ? tool->queue_of(call->arguments) : NULL;
    call->started_ms = monotonic_ms();
    int code =
        open_descriptors(call) < 0 ? errno : pthread_create(&call->thread, NULL, call_main, call);
    if (code) {
        wire_refuse(request, RPC_INTERNAL_ERROR, NULL, "cannot start a call: %s", strerror(code));
        call_free(call);
        return;
    }
    call->next = calls;
    calls = call;
}

void tool_call_cancel(const json_t *id)
{
    for (struct tool_call *call = calls; call; call = call->next) {
        if (json_equal(dig(call->request, "id"), id)) {
            call->is_cancelled = true;
            eventfd_write(call->wake, 1);
        }
    }
}

void tool_calls_finish(void)
{
    for (struct tool_call *call = calls; call; call = call->next)
        eventfd_write(call->wake, 1);
    collect_calls(true);
}

static void report_progress(const struct tool_call *call)
{
    json_t *token = dig(call->request, "params._meta.progressToken");
    if ((json_is_string(token) || json_is_integer(token)) && !call->is_cancelled)
        wire_notify("notifications/progress",
                    json_pack("{s:O, s:I, s:s}", "progressToken", token, "progress",
                              (json_int_t)(monotonic_ms() - call->started_ms), "message",
                              "Waiting for a command to end."));
}

enum wait_outcome call_wait(struct tool_call *call, int fd, int64_t seconds)
{
    struct pollfd watched[] = { { fd, POLLIN }, { call->wake, POLLIN } };
    uint64_t start = monotonic_ms(), limit = (uint64_t)MIN(seconds, INT32_MAX) * 1000;
    for (uint64_t waited = 0;;) {
        poll(watched, ARRAY_LEN(watched), (int)MIN(limit - waited, PROGRESS_MS));
        if (watched[0].revents)
            return WAIT_READY;
        if (watched[1].revents)
            return !call->is_cancelled && poll(watched, 1, LEAVING_GRACE_MS) > 0 ? WAIT_READY
                                                                                 : WAIT_ABANDONED;
        waited = monotonic_ms() - start;
        if (waited >= limit)
            return WAIT_EXPIRED;
        report_progress(call);
    }
}
