/* A request, copied out of its caller's memory. */
#include "common/base64.h"
#include "providers/net/call.h"
#include "providers/net/url.h"

#include <inttypes.h>

char *http_basic_authorization(const char *user, const char *password)
{
    cleanup_free char *pair = xasprintf("%s:%s", user, password);
    cleanup_buf struct buf encoded = { 0 };
    base64_encode(&encoded, span_of(pair));
    return xasprintf("Basic %s", buf_string(&encoded));
}

char *http_form_with_file(struct buf *body, const char *field, struct span contents)
{
    cleanup_free char *boundary = xasprintf("%016" PRIx64 "%016" PRIx64, random_id(), random_id());
    buf_printf(body,
               "--%s\r\nContent-Disposition: form-data; name=\"%s\"; filename=\"file\"\r\n"
               "Content-Type: application/octet-stream\r\n\r\n",
               boundary, field);
    buf_add_span(body, contents);
    buf_printf(body, "\r\n--%s--\r\n", boundary);
    return xasprintf("multipart/form-data; boundary=%s", boundary);
}

static void add_json(struct prepared *out, json_t *json)
{
    cleanup_free char *text = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(json);
    if (!text)
        error_format(&out->flaw, EINVAL, "the request cannot be written as JSON");
    buf_puts(&out->body, text ? text : "");
    for (size_t i = 0; i < out->headers.count; i++)
        if (after_prefix(out->headers.word[i], "Content-Type:"))
            return;
    words_add(&out->headers, "Content-Type: application/json");
}

void prepare_request(struct prepared *out, const struct http_request *request, const char *format,
                     va_list args)
{
    static const struct http_request plain;
    request = request ? request : &plain;
    *out = (struct prepared){ .options = *request };
    url_vformat(&out->target, format, args);
    buf_puts(&out->target, request->path ? request->path : "");
    size_t len = strcspn(buf_string(&out->target), " ");
    out->method = xstrndup(out->target.data, len);
    buf_drop(&out->target, MIN(len + 1, out->target.len));
    set_string(&out->base, request->base);

    for (const char *const *pair = request->query; pair && *pair; pair += 2)
        if (pair[1])
            url_add_query(&out->target, pair[0], pair[1]);
    for (const char *const *pair = request->headers; pair && *pair; pair += 2)
        if (pair[1])
            add_header(&out->headers, pair[0], pair[1], &out->flaw);
    for (const char *const *secret = request->secrets; secret && *secret; secret++)
        words_add(&out->secrets, *secret);
    if (request->json)
        add_json(out, request->json);
    else
        buf_add_span(&out->body, request->body);

    struct http_request *options = &out->options;
    options->query = options->headers = options->secrets = NULL;
    options->base = options->path = NULL;
    options->json = NULL;
    options->body = NO_BYTES;
    options->limit = options->limit ? options->limit : 32 * MIB;
    options->is_repeatable |= streq(out->method, "GET") || streq(out->method, "HEAD");
}

void prepared_copy(struct prepared *out, const struct prepared *from)
{
    *out = (struct prepared){ from->options, xstrdup(from->method), .flaw = from->flaw };
    set_string(&out->base, from->base);
    buf_add_span(&out->target, buf_span(&from->target));
    buf_add_span(&out->body, buf_span(&from->body));
    for (size_t i = 0; i < from->headers.count; i++)
        words_add(&out->headers, from->headers.word[i]);
    for (size_t i = 0; i < from->secrets.count; i++)
        words_add(&out->secrets, from->secrets.word[i]);
}

void prepared_free(struct prepared *request)
{
    free(request->method);
    free(request->base);
    buf_free(&request->target);
    buf_free(&request->body);
    words_free(&request->headers);
    words_free(&request->secrets);
    *request = (struct prepared){ 0 };
}
