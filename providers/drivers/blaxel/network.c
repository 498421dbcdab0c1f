/*
 * Options for the network, as edits of a record. Each list of domains belongs to the proxy, but a
 * sandbox that was made elsewhere may have it one level up, in an older spelling that still binds.
 */
#include "providers/drivers/blaxel/blaxel.h"

#define NETWORK "spec.network"
#define PROXY NETWORK ".proxy"
#define RULESETS NETWORK ".firewall.rulesets"
#define ALLOWED "allowedDomains"
#define DENIED "forbiddenDomains"

bool blaxel_has_proxy(const json_t *record)
{
    return json_is_object(dig(record, PROXY));
}

static size_t count_domains(const json_t *record, const char *key)
{
    return json_array_size(json_object_get(dig(record, PROXY), key)) +
           json_array_size(json_object_get(dig(record, NETWORK), key));
}

static bool denies_every_domain(const json_t *record)
{
    return array_has(dig(record, PROXY "." DENIED), EVERY_DOMAIN) ||
           array_has(dig(record, NETWORK "." DENIED), EVERY_DOMAIN);
}

bool blaxel_is_offline(const json_t *record)
{
    return denies_every_domain(record) && array_has(dig(record, RULESETS), "proxy");
}

static void add_proxy(json_t *record)
{
    if (!blaxel_has_proxy(record))
        edit_put(record, PROXY, "routing", json_array());
}

/* Without the firewall, the proxy's lists bind only programs that choose to use it. */
static void force_proxy(json_t *record)
{
    array_add(edit_list(record, RULESETS), "proxy");
    add_proxy(record);
}

/* With no list left to enforce, the firewall would only cut off what does not speak HTTP. */
static void relax_proxy(json_t *record)
{
    if (!count_domains(record, ALLOWED) && !count_domains(record, DENIED))
        array_remove(dig(record, RULESETS), "proxy");
}

void blaxel_edit_proxy(json_t *record, const struct option_value *option)
{
    if (option->number)
        add_proxy(record);
}

void blaxel_edit_network(json_t *record, const struct option_value *option)
{
    if (streq(option->text, "none")) {
        force_proxy(record);
        array_add(edit_list(record, PROXY "." DENIED), EVERY_DOMAIN);
    } else {
        array_remove(dig(record, PROXY "." DENIED), EVERY_DOMAIN);
        array_remove(dig(record, NETWORK "." DENIED), EVERY_DOMAIN);
        relax_proxy(record);
    }
}

static void put_domains(json_t *record, const char *key, json_t *domains)
{
    bool had_any = count_domains(record, key) > 0;
    json_array_clear(json_object_get(dig(record, NETWORK), key));
    if (json_array_size(domains)) {
        force_proxy(record);
        edit_put(record, PROXY, key, json_incref(domains));
    } else if (had_any) {
        json_array_clear(json_object_get(dig(record, PROXY), key));
        relax_proxy(record);
    }
}

void blaxel_edit_allowed(json_t *record, const struct option_value *option)
{
    json_auto_t *domains = array_from_text(option->text);
    put_domains(record, ALLOWED, domains);
}

/* network=none is an entry of the same list, and has to stay. */
void blaxel_edit_denied(json_t *record, const struct option_value *option)
{
    json_auto_t *domains = array_from_text(option->text);
    if (denies_every_domain(record))
        array_add(domains, EVERY_DOMAIN);
    put_domains(record, DENIED, domains);
}

/* Blaxel's guide says that the denied list wins, and its API reference says the opposite. */
int blaxel_check_domains(const json_t *record, struct error *err)
{
    if (count_domains(record, ALLOWED) && count_domains(record, DENIED))
        return error_set(err, EINVAL,
                         "allow-domains cannot be enforced beside deny-domains or network=none: "
                         "leave one of them empty");
    return 0;
}
