/* Where a connection may lead: destinations, and the rules that match them. */
#pragma once

#include "common/address.h"
#include "common/error.h"
#include "common/gateway.h"

enum {
    PORT_HTTP = 80,
    PORT_HTTPS = 443,
};

struct destination {
    char host[HOST_NAME_LIMIT + 1]; /* a name in lower case with no final dot, or an address */
    uint16_t port;
    bool is_address;
    struct address address;
};

/* HOST or HOST:PORT, with an IPv6 address in brackets. A `usual_port` of 0 demands a port. */
int destination_parse(struct span text, uint16_t usual_port, struct destination *destination,
                      struct error *err);
/* HOST:PORT. The caller frees it. */
char *destination_text(const struct destination *destination);
int port_parse(const char *text, uint16_t *port, struct error *err);

enum rule_kind {
    RULE_ANY,    /* "*" */
    RULE_SUFFIX, /* "*.example.org" */
    RULE_NAME,
    RULE_BLOCK,
};

struct network_rule {
    enum rule_kind kind;
    char *text; /* in one spelling, so that rules can be compared */
    char *host; /* the text without its port */
    struct address_block block;
    uint16_t port; /* 0 for both 80 and 443 */
    bool is_plain; /* a secret's host that was written with http:// */
};

struct rule_list {
    struct network_rule *rule;
    size_t count;
};

#define for_each_rule(each, list)                                                                  \
    for (const struct network_rule *(each) = (list)->rule;                                         \
         (each) && (each) < (list)->rule + (list)->count; (each)++)

/* Adds rules that commas or spaces separate. Only those of a secret may have a scheme. */
int rule_list_parse(struct rule_list *list, const char *text, bool is_for_secret,
                    struct error *err);
const struct network_rule *rule_list_find(const struct rule_list *list, const char *text);
void rule_list_free(struct rule_list *list);
#define cleanup_rule_list __attribute__((cleanup(rule_list_free)))

/* Whether the rule covers the destination as it was asked for, before any name is resolved. */
bool rule_matches(const struct network_rule *rule, const struct destination *destination);
/* Whether it is a block with that address and port in it. */
bool rule_contains(const struct network_rule *rule, struct address address, uint16_t port);
