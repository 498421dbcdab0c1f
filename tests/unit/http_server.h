/* A loopback server on the test's own loop, which answers each request with the next of a script.
 */
#pragma once

#include "providers/net/http.h"

#define SILENCE "<silence>"
#define HANG_UP "<hang up>"
/* At the end of a reply: leave the connection open, as server.last. */
#define STAY "<stay>"
/* Accepts a WebSocket handshake. What follows it in the string is sent with it. */
#define WEBSOCKET "<websocket>"

#define REPLY(status, body) "HTTP/1.1 " #status " X\r\nConnection: close\r\n\r\n" body

extern struct test_server {
    struct endpoint endpoint; /* aimed at it */
    struct words requests;    /* each with its head and body */
    struct stream *last;      /* the connection that was left open */
    struct buf after;         /* what has come on it since */
} server;

/* The last reply is repeated. */
#define serve(...) serve_script((const char *const[]){ __VA_ARGS__, NULL })
void serve_script(const char *const *script);
void stop_serving(void);
void hang_up_last(void);

void turn_loop(void);
#define run_until(condition)                                                                       \
    while (!(condition))                                                                           \
    turn_loop()

/* What a call ended with. */
extern struct outcome_of_call {
    bool is_done, may_have_acted;
    int status;
    struct error error;
    json_t *json;
    struct stream *stream;
} got;

void keep_reply(void *owner, struct http_reply *reply);

/* Makes a call to /a and waits for it. Gives its errno. */
int call(const struct http_request *request, const char *method);

#define assert_has(text, part) cr_assert(strstr(text, part), "'%s' is not in '%s'", part, text)
