#pragma once

#include "common/buf.h"

/* Both add padding. */
void base64_encode(struct buf *out, struct span bytes);
void base64url_encode(struct buf *out, struct span bytes);
/* Takes either alphabet, with or without padding and white space. False for anything else. */
bool base64_decode(struct buf *out, struct span text);
