/* IP addresses and blocks of them, and which ones belong to the public internet. */
#pragma once

#include "common/base.h"

#include <netinet/in.h>

/* An IPv4 address is held in its mapped form, ::ffff:A.B.C.D. */
struct address {
    struct in6_addr bits;
};

struct address_block {
    struct address base;
    unsigned prefix; /* of the 128 bits */
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
};

/* Only the standard forms: no zone, and no short, octal or hexadecimal IPv4. */
bool address_parse(const char *text, struct address *address);
const char *address_text(struct address address, char text[INET6_ADDRSTRLEN]);
bool address_is_ipv4(struct address address);
/* Its 4 or 16 bytes. */
struct span address_bytes(const struct address *address);
struct address address_of_socket(const struct sockaddr *name);
/* Gives the length of what it filled in. */
socklen_t address_to_socket(struct address address, uint16_t port, union socket_address *name);

/* ADDRESS or ADDRESS/BITS. */
bool block_parse(const char *text, struct address_block *block);
/* An IPv6 address that leads to an IPv4 one, as NAT64 and 6to4 do, is in the blocks of both. */
bool block_contains(struct address_block block, struct address address);

enum address_scope {
    SCOPE_PUBLIC,
    SCOPE_PRIVATE,
    SCOPE_SENSITIVE, /* loopback, link-local, metadata services and the like */
};

struct address_range {
    const char *block;
    enum address_scope scope;
    const char *description; /* completes "it is ..." */
};

/* Every range that is not public. The first match counts, and an empty row ends the table. */
extern const struct address_range reserved_ranges[];

const struct address_range *address_classify(struct address address);
