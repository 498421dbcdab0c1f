/* What the files of this folder share about a call. Drivers need only http.h. */
#pragma once

#include "providers/net/http.h"
#include "providers/net/pump.h"

#define HEAD_MAX (256 * KIB)

/* A request with its own copy of everything, so that it can be sent again. */
struct prepared {
    struct http_request options; /* its pointers to the caller's memory are cleared */
    char *method, *base;
    struct buf target, body; /* the path and query that follow the base */
    struct words headers, secrets;
    struct error flaw; /* why it cannot be sent */
};

void prepare_request(struct prepared *out, const struct http_request *request, const char *format,
                     va_list args) printf_like(3, 0);
void prepared_copy(struct prepared *out, const struct prepared *from);
void prepared_free(struct prepared *request);

struct http_call {
    struct endpoint *endpoint;
    struct prepared request;
    http_done_fn *done;
    void *owner;

    uint64_t began;
    unsigned attempts, renewals_seen;
    bool may_have_acted, has_renewed, awaits_renewal, is_calling_back, is_cancelled;
    struct op renewal;
    struct timer deadline, pause;
    struct soon news;

    /* The rest is of the attempt under way, and is cleared after it. */
    struct http_reply reply;
    struct http_transfer transfer;
    struct pump *pump;
    CURL *easy;
    CURLU *url;
    struct curl_slist *headers, *connect_to;
    struct stream *tunnel;
    struct buf unsent, accept;
    size_t body_sent;
    size_t searched; /* how much of reply.body is known to hold no newline */
    char detail[CURL_ERROR_SIZE];
    bool has_head, is_open, is_over;
};

/* Takes `request`. */
struct http_call *call_start(struct endpoint *endpoint, struct prepared *request,
                             http_done_fn *done, void *owner);
/* The attempt is over, by `failure` if no whole reply came. The call goes on later in this turn. */
void attempt_over(struct http_call *call, const struct error *failure);

/* More of the reply has come. */
void attempt_progressed(struct http_call *call);
bool is_streaming(const struct http_call *call);

/* attempt.c */
void attempt_begin(struct http_call *call);
/* The transport failed. `code` is for a request that had been sent. */
void attempt_broke(struct http_call *call, int code, const char *why);
void attempt_drop(struct http_call *call);

/* endpoint.c */
int add_header(struct words *headers, const char *name, const char *value, struct error *err);
/* Sets call->url and call->headers, and where and how call->easy connects. */
int aim_call(struct http_call *call, struct error *err);

/* reply.c: gives a whole reply its json, message and error. */
void judge_reply(struct http_call *call);
/* Replaces each of `secrets` in `text`. */
void hide_secrets(struct buf *text, const struct words *secrets);
/* Adds header lines to reply->head. True once the blank line of a final status has come. */
bool take_head_line(struct http_reply *reply, struct span line);

/* upgrade.c: the connection is made, so ask for the upgrade. */
void begin_upgrade(struct http_call *call);

/* tunnel.c: takes a connected handle and its pump. NULL if the connection has gone already. */
struct stream *tunnel_open(struct pump *pump, CURL *easy);
/* Puts bytes back, to come first on the next turn of the loop. */
void tunnel_unread(struct stream *tunnel, struct span bytes);
