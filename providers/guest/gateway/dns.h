/* As much of DNS as it takes to answer one question about an address. */
#pragma once

#include "common/buf.h"
#include "common/gateway.h"

enum dns_result {
    DNS_OK = 0,
    DNS_NO_SUCH_NAME = 3,
    DNS_REFUSED = 5,
};

struct dns_question {
    struct span packet;             /* up to the end of the question */
    char name[HOST_NAME_LIMIT + 1]; /* in lower case; "" if no host could have it */
    bool wants_ipv4;
};

/* False if the packet deserves no answer. */
bool dns_parse(struct span packet, struct dns_question *question);
/* `ipv4` has four bytes, or none. */
void dns_answer(const struct dns_question *question, enum dns_result result, struct span ipv4,
                struct buf *out);
