/* What the helper is told: enough to lead programs to the gateway, and nothing that is secret. */
#include "providers/gateway/internal.h"
#include "providers/gateway/secret.h"

#define CERTIFICATE_START "-----BEGIN CERTIFICATE-----"

static bool has_plain_secret(const struct policy *policy)
{
    for_each_secret (secret, policy)
        for_each_rule (rule, &secret->hosts)
            if (rule->is_plain)
                return true;
    return false;
}

unsigned gateway_flags_of(const struct sandbox_gateway *gateway)
{
    const struct policy *policy = &gateway->policy;
    const char *network = own_network(gateway->sandbox);
    bool is_optional = !policy->is_wall && !streq(network, "none");
    bool is_exposed = streq(network, "host") || gateway->sandbox->provider->driver->shares_loopback;
    bool proxies = policy->is_wall || policy->secret_count;
    return (proxies ? GATEWAY_PROXIES_TLS : 0) |
           (proxies && (!is_optional || has_plain_secret(policy)) ? GATEWAY_PROXIES_HTTP : 0) |
           (is_optional ? GATEWAY_IS_OPTIONAL : 0) | (is_exposed ? GATEWAY_IS_EXPOSED : 0);
}

static void add_patterns(struct buf *patterns, const struct rule_list *rules)
{
    for_each_rule (rule, rules) {
        if (!rule->port)
            buf_printf(patterns, "%u %s%c", PORT_HTTP, rule->host, '\0');
        buf_printf(patterns, "%u %s%c", rule->port ?: PORT_HTTPS, rule->host, '\0');
    }
}

void gateway_tell_helper(struct sandbox_gateway *gateway, struct op *op)
{
    const struct policy *policy = &gateway->policy;
    cleanup_buf struct buf ports = { 0 };
    cleanup_buf struct buf patterns = { 0 };
    cleanup_buf struct buf placeholders = { 0 };
    for_each_reach (reach, policy)
        put_u32(&ports, reach->port);
    add_patterns(&patterns, &policy->allow);
    for_each_secret (secret, policy) {
        add_patterns(&patterns, &secret->hosts);
        buf_printf(&placeholders, "%s=" PLACEHOLDER_START "%s" PLACEHOLDER_END "%c", secret->name,
                   secret->name, '\0');
    }
    cleanup_buf struct buf args = { 0 };
    put_u8(&args, (uint8_t)gateway_flags_of(gateway));
    put_bytes(&args, buf_span(&ports));
    put_bytes(&args, buf_span(&patterns));
    put_bytes(&args, buf_span(&placeholders));
    put_string(&args, gateway->authority ? strstr(gateway->authority, CERTIFICATE_START) : NULL);
    /* Opening the first channel can begin a session, which would bring us back here. */
    carry_offer_channels(gateway);
    link_call(gateway->sandbox->link, SERVICE_GATEWAY, buf_span(&args), op);
}
