/* Bearer tokens that expire, from an OAuth 2 token service at an endpoint's own URL. */
#pragma once

#include "providers/net/http.h"

/* A driver embeds it, and fills in the first four fields. */
struct oauth {
    struct endpoint *endpoint;
    const char *header; /* the one that carries the token */
    const char *path;   /* of the token service, as "/oauth/token" */
    const char *advice; /* what to do when the credentials are refused; may be NULL */

    char *refresh_token; /* the newest that the service has given, or NULL */
    int64_t expiry;      /* of the token in use, in seconds since 1970; 0 if it is not known */
    struct http_call *call;
};

/* What a JSON Web Token says of itself, unverified. NULL for any other token. */
json_t *oauth_claims(const char *token);
/* When a JSON Web Token says that it expires, in seconds since 1970. 0 for any other token. */
int64_t oauth_expiry(const char *token);

/*
 * An endpoint's `renew` calls one of these three, which ends the renewal. The next one is due at
 * half the token's life or, if that is not known, at the first 401.
 */
void oauth_use(struct oauth *oauth, const char *token);
/* `credentials` is ID:SECRET, or that in base64. */
void oauth_redeem_client(struct oauth *oauth, const char *credentials);
/* Takes `grant`, which is the body of the request. */
void oauth_redeem_grant(struct oauth *oauth, json_t *grant);

void oauth_free(struct oauth *oauth);
