/* What one sandbox may reach. The daemon checks options with it, and the gateway enforces it. */
#pragma once

#include "common/buf.h"
#include "providers/gateway/rule.h"

struct reach {
    uint16_t port; /* on the sandbox's loopback */
    struct destination target;
};

struct secret {
    char *name;
    struct rule_list hosts;
};

/* All zeros allows nothing. */
struct policy {
    bool is_wall; /* it has `allow` or `deny`, even an empty one */
    struct rule_list allow, deny;
    struct reach *reaches;
    size_t reach_count;
    struct secret *secrets;
    size_t secret_count;
};

#define for_each_reach(each, policy)                                                               \
    for (const struct reach *(each) = (policy)->reaches;                                           \
         (each) && (each) < (policy)->reaches + (policy)->reach_count; (each)++)
#define for_each_secret(each, policy)                                                              \
    for (const struct secret *(each) = (policy)->secrets;                                          \
         (each) && (each) < (policy)->secrets + (policy)->secret_count; (each)++)

/* Takes in a sandbox's option, and ignores one that is not about the network. */
int policy_add(struct policy *policy, const char *key, const char *text, struct error *err);
void policy_free(struct policy *policy);
#define cleanup_policy __attribute__((cleanup(policy_free)))

/* PORT, HOST:PORT or PORT:HOST:PORT. */
int reach_parse(const char *text, struct reach *reach, struct error *err);
const struct reach *policy_find_reach(const struct policy *policy, uint16_t port);

/*
 * These two give the rule that allows a connection; or NULL, with EACCES and a sentence that says
 * which rule would. A name may be resolved only if the first allows it. The second then judges each
 * of its addresses, given the range that the address is in.
 */
const struct network_rule *policy_judge_destination(const struct policy *policy,
                                                    const struct destination *destination,
                                                    struct error *err);
const struct network_rule *
policy_judge_address(const struct policy *policy, const struct destination *destination,
                     struct address address, const struct address_range *range, struct error *err);

/* Whether the secret may be sent there, over TLS or without it. */
bool secret_is_for(const struct secret *secret, const struct destination *destination, bool is_tls);
bool policy_has_secret_for(const struct policy *policy, const struct destination *destination,
                           bool is_tls);
