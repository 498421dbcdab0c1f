/* From a route to a call. */
#include "providers/kit/rest/internal.h"

#include "providers/net/url.h"

static const char *value_of(const struct task *task, const char *key)
{
    if (streq(key, "id"))
        return subject_id(task);
    if (streq(key, "name"))
        return rest_subject_name(task);
    return api_of(task)->route_value(task, key);
}

/* Gives a format for url_vformat, with the value of each {key} in its place. */
static void fill_keys(const struct task *task, const char *route, struct buf *format)
{
    for (const char *brace; (brace = strchr(route, '{')); route = strchr(brace, '}') + 1) {
        cleanup_free char *key = xstrndup(brace + 1, strcspn(brace + 1, "}"));
        cleanup_buf struct buf value = { 0 };
        url_escape(&value, value_of(task, key));
        buf_add(format, route, (size_t)(brace - route));
        for (const char *at = buf_string(&value); *at; at++)
            buf_add(format, *at == '%' ? "%%" : at, *at == '%' ? 2 : 1);
    }
    buf_puts(format, route);
}

/* A copy of the request, for a call whose own format is empty. `line` must outlive it. */
static struct http_request addressed(const struct task *task, const struct http_request *request,
                                     struct buf *line, const char *route, va_list args)
{
    struct http_request copy = request ? *request : (struct http_request){ 0 };
    cleanup_buf struct buf format = { 0 };
    fill_keys(task, route, &format);
    url_vformat(line, buf_string(&format), args); /* NOLINT: the route was checked as a format */
    copy.path = buf_string(line);
    return copy;
}

void rest_vcall(struct task *task, const struct http_request *request, reply_fn *then,
                const char *route, va_list args)
{
    cleanup_buf struct buf line = { 0 };
    struct http_request copy = addressed(task, request, &line, route, args);
    task_call(task, &copy, then, "%s", "");
}

void rest_call(struct task *task, const struct http_request *request, reply_fn *then,
               const char *route, ...)
{
    va_list args;
    va_start(args, route);
    rest_vcall(task, request, then, route, args);
    va_end(args);
}

static void list_pages(struct task *task, const struct http_request *request, item_fn *each,
                       reply_fn *then, const char *route, va_list args)
{
    cleanup_buf struct buf line = { 0 };
    struct http_request copy = addressed(task, request, &line, route, args);
    struct paging paging = api_of(task)->paging;
    paging.each = each;
    task_list(task, &copy, &paging, then, "%s", "");
}

void rest_each(struct task *task, const struct http_request *request, item_fn *each, reply_fn *then,
               const char *route, ...)
{
    va_list args;
    va_start(args, route);
    list_pages(task, request, each, then, route, args);
    va_end(args);
}

void rest_call_route(struct task *task, const struct http_request *request, reply_fn *then,
                     const char *route, ...)
{
    va_list args;
    va_start(args, route);
    rest_vcall(task, request, then, route, args);
    va_end(args);
}

void rest_list_route(struct task *task, item_fn *each, reply_fn *then, const char *route, ...)
{
    va_list args;
    va_start(args, route);
    list_pages(task, NULL, each, then, route, args);
    va_end(args);
}
