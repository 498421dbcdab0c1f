/*
 * HTTP on the loop. A driver's jobs use it through task.h. No redirect is followed, every status
 * is checked, and no callback comes before the call that asked for it has returned.
 */
#pragma once

#include "common/json.h"
#include "providers/io/stream.h"
#include "providers/net/endpoint.h"

#define HTTP_NO_DEADLINE UINT64_MAX

/* Names and values in turn. A pair whose value is NULL is left out. */
#define PAIRS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* What a status means for one call: an errno, or 0 if it is an answer and not a failure. */
struct http_rule {
    int status, code;
};

enum http_upgrade {
    UPGRADE_NONE,
    UPGRADE_RAW,       /* "Upgrade: tcp" */
    UPGRADE_WEBSOCKET, /* give reply->stream to websocket_open or websocket_stream */
};

/* All zeros, or NULL, is a call with no body that wants JSON back. Everything is copied. */
struct http_request {
    const char *base;           /* in place of the endpoint's URL; https stays https */
    const char *path;           /* follows the format's, and is escaped already */
    const char *const *query;   /* PAIRS, which are escaped */
    const char *const *headers; /* PAIRS; a control character in one fails the call */
    const char *const *secrets; /* ends in NULL: more text that no error may quote */
    json_t *json;               /* the body; the call takes this reference */
    struct span body;           /* or this, with a Content-Type among the headers */
    struct span lent_body;      /* or this, which is not copied and must outlast the call */

    /* For all attempts, and for a streamed reply until it opens. 0 for the endpoint's. */
    uint64_t timeout_ms;
    size_t limit;       /* of the reply, or of one line of it; 0 for 32 MiB */
    bool is_repeatable; /* doing it twice is harmless, as GET and HEAD are taken to be */
    /* On a kept connection although it is not repeatable, so it may fail for that. Needs a body. */
    bool keeps_connection;
    bool is_anonymous;   /* without the endpoint's headers, and without waiting for their renewal */
    bool takes_any_body; /* a success need not be JSON. Otherwise only a 204 may be empty */
    bool takes_failure;  /* for task_call: `then` gets every outcome, and checks reply->error */
    /* A rule for 404 holds only if the provider itself said so, in JSON and not as "retryable". */
    struct http_rule rules[4];
    enum http_upgrade upgrade;

    /* With either of the first two, a 2xx reply is streamed. Any may cancel the call. */
    void (*on_bytes)(void *owner, struct span bytes);
    void (*on_line)(void *owner, json_t *line); /* a line that is not JSON fails the call */
    void (*on_open)(void *owner);
    uint64_t silence_ms; /* how long an open reply may say nothing; 0 for ever */
};

/* It lasts until the callback that got it returns. */
struct http_reply {
    /*
     * Code 0 for success. Unless a rule says otherwise: EACCES for 401 and 403; EDQUOT for 402, a
     * quota, or a 429 that outlasts the retries; EOPNOTSUPP for 501; EHOSTUNREACH if nothing was
     * sent; ETIMEDOUT for silence, 408 and 504; EREMOTEIO for the rest, cut and empty replies too.
     */
    struct error error;
    int status;          /* 0 if none came */
    bool may_have_acted; /* false if it was never sent, or was refused with a 4xx */
    bool is_transient;   /* asking again may help */
    struct buf body;
    json_t *json;          /* the body, if it is JSON */
    struct error message;  /* .text: the provider's own words for a status above 299 */
    struct buf head;       /* for http_header */
    struct stream *stream; /* after an upgrade; steal() it, or it is closed */
};

/* The value of an Authorization header, to be freed. */
char *http_basic_authorization(const char *user, const char *password);
/* Makes the body of a form with one part, a file. Gives its Content-Type, to be freed. */
char *http_form_with_file(struct buf *body, const char *field, struct span contents);

/* The value of a header, to be freed; or NULL. */
char *http_header(const struct http_reply *reply, const char *name);

struct http_call;
typedef void http_done_fn(void *owner, struct http_reply *reply);

/*
 * `format` is a method and a path, as "POST /boxes/%s/stop?t=%d"; see url_format. `done` is called
 * once, unless the call is cancelled, and then the call is gone. A 429, or a 401 where credentials
 * can be renewed, is retried for any method; 502, 503, 504 and a broken connection only if the
 * call is repeatable.
 */
struct http_call *http_start(struct endpoint *endpoint, const struct http_request *request,
                             http_done_fn *done, void *owner, const char *format, ...)
    printf_like(5, 6);
void http_cancel(struct http_call *call);
