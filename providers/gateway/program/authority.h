/* A sandbox's own certificate authority, which only that sandbox trusts. */
#pragma once

#include "providers/gateway/rule.h"

#include <openssl/types.h>

/* Makes one, and prints its key and then its certificate in PEM. */
int authority_print_new(struct error *err);
/* Gives `tls` a key, and a certificate for that host signed by the authority in `pem`. */
int authority_certify(const char *pem, const struct destination *destination, SSL *tls,
                      struct error *err);
