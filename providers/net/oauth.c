#include "providers/net/oauth.h"

#include "common/base64.h"

enum {
    CALL_MS = 10000,
    RETRY_MS = 10000,
    LONGEST_LIFE_SECONDS = 86400,
};

static int64_t seconds_left(const struct oauth *oauth)
{
    return oauth->expiry - realtime_ns() / 1000000000;
}

json_t *oauth_claims(const char *token)
{
    const char *claims = strchr(token, '.');
    cleanup_buf struct buf text = { 0 };
    if (!claims || !base64_decode(&text, (struct span){ claims + 1, strcspn(claims + 1, ".") }))
        return NULL;
    return json_loads(buf_string(&text), 0, NULL);
}

int64_t oauth_expiry(const char *token)
{
    json_auto_t *claims = oauth_claims(token);
    return MAX(dig_number(claims, "exp", 0), 0);
}

void oauth_use(struct oauth *oauth, const char *token)
{
    struct endpoint *endpoint = oauth->endpoint;
    struct error err;
    if (endpoint_set_credential(endpoint, oauth->header, "Bearer", token, &err) < 0) {
        endpoint_renewed(endpoint, ERROR(EACCES, "%s", err.text));
        return;
    }
    oauth->expiry = oauth_expiry(token);
    int64_t left = MIN(seconds_left(oauth), LONGEST_LIFE_SECONDS);
    endpoint->renew_at = left > 0 ? monotonic_ms() + (uint64_t)left * 1000 / 2 : UINT64_MAX;
    endpoint_renewed(endpoint, NULL);
}

/* A token that has neither expired nor been refused still serves, and is renewed again soon. */
static void on_failure(struct oauth *oauth, struct error err)
{
    struct endpoint *endpoint = oauth->endpoint;
    bool was_refused = endpoint->renew_at == 0;
    if (!was_refused && seconds_left(oauth) > 0) {
        endpoint->renew_at = monotonic_ms() + RETRY_MS;
        endpoint_renewed(endpoint, NULL);
        return;
    }
    if (err.code == EACCES && oauth->advice)
        error_format_prefix(&err, "cannot get a token (%s)", oauth->advice);
    else
        error_format_prefix(&err, "cannot get a token");
    endpoint_renewed(endpoint, &err);
}

static void on_token(void *owner, struct http_reply *reply)
{
    struct oauth *oauth = owner;
    const char *token = dig_text(reply->json, "access_token");
    const char *refresh_token = dig_text(reply->json, "refresh_token");
    oauth->call = NULL;
    if (!reply->error.code && !*token)
        error_format(&reply->error, EREMOTEIO, "%s answered with no token", oauth->endpoint->name);
    if (reply->error.code) {
        on_failure(oauth, reply->error);
        return;
    }
    if (*refresh_token) {
        set_string(&oauth->refresh_token, refresh_token);
        endpoint_hide(oauth->endpoint, refresh_token);
    }
    oauth_use(oauth, token);
}

/* Only a client's credentials can be sent twice: a refresh token may be good for one use. */
static void ask_for_token(struct oauth *oauth, const char *authorization, json_t *grant)
{
    struct http_request request = {
        .path = oauth->path,
        .headers = PAIRS("Authorization", authorization),
        .json = grant,
        .timeout_ms = MIN(oauth->endpoint->timeout_ms, CALL_MS),
        .is_repeatable = authorization != NULL,
        .is_anonymous = true,
        .rules = { { 400, EACCES } },
    };
    oauth->call = http_start(oauth->endpoint, &request, on_token, oauth, "POST ");
}

void oauth_redeem_client(struct oauth *oauth, const char *credentials)
{
    cleanup_buf struct buf header = { 0 };
    buf_puts(&header, "Basic ");
    if (strchr(credentials, ':'))
        base64_encode(&header, text_trim(span_of(credentials)));
    else
        buf_add_span(&header, text_trim(span_of(credentials)));
    endpoint_hide(oauth->endpoint, buf_string(&header) + strlen("Basic "));
    ask_for_token(oauth, buf_string(&header),
                  json_pack("{s:s}", "grant_type", "client_credentials"));
}

void oauth_redeem_grant(struct oauth *oauth, json_t *grant)
{
    ask_for_token(oauth, NULL, grant);
}

void oauth_free(struct oauth *oauth)
{
    if (oauth->call)
        http_cancel(oauth->call);
    free(oauth->refresh_token);
}
