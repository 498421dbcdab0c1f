/* A provider's server: where it is, how it is trusted, and what it is told with every call. */
#pragma once

#include "common/text.h"
#include "providers/io/loop.h"

/* A driver embeds it, fills in what it needs, and frees it after its last call has ended. */
struct endpoint {
    const char *name;    /* for sentences, as "Docker" */
    char *url;           /* http or https, perhaps with a path; see endpoint_set_url */
    char *socket;        /* a unix socket to use in place of the URL's host */
    char *proxy;         /* NULL for the environment's, which loopback never uses */
    uint64_t timeout_ms; /* of a call that names none; 0 for 30 s */

    struct buf authority;        /* PEM, here and in the next two; empty for the system's */
    struct buf certificate, key; /* the client's */
    char *server_name;           /* what its certificate must name, if not the URL's host */
    bool skips_verification;     /* only where the user's own configuration says so */

    /*
     * For credentials that expire. It is called before a call once monotonic_ms() has reached
     * renew_at (so before the first), and after a 401. Calls wait until it has set new headers or
     * a certificate, and renew_at, and called endpoint_renewed, which it may do at once. It needs
     * a deadline of its own.
     */
    void (*renew)(struct endpoint *endpoint);
    uint64_t renew_at;

    /* The rest is private. */
    struct words headers, secrets;
    struct op *awaiting_renewal;
    bool is_renewing;
    unsigned renewals;
};

/* Refuses what is not an http or https URL, or holds a password. */
int endpoint_set_url(struct endpoint *endpoint, const char *url, struct error *err);
/* Replaces a header of every call. A NULL `value` removes it. */
int endpoint_set_header(struct endpoint *endpoint, const char *name, const char *value,
                        struct error *err);
/* Sets "NAME: SCHEME SECRET", without the spaces around the secret, and hides the secret. */
int endpoint_set_credential(struct endpoint *endpoint, const char *name, const char *scheme,
                            const char *secret, struct error *err);
/* From now on no error of this endpoint's calls quotes `secret`. */
void endpoint_hide(struct endpoint *endpoint, const char *secret);
/* With an error, the calls that waited fail with it. */
void endpoint_renewed(struct endpoint *endpoint, const struct error *err);
void endpoint_free(struct endpoint *endpoint);

/* Replaces `pem` with the contents of a file. */
int read_pem(const char *path, struct buf *pem, struct error *err);
