#include "providers/gateway/policy.h"

#include "common/text.h"

enum {
    REACHES_MAX = 64,
    SECRETS_MAX = 64,
};

int reach_parse(const char *text, struct reach *reach, struct error *err)
{
    size_t digits = strspn(text, "0123456789");
    cleanup_free char *first = xstrndup(text, digits);
    cleanup_free char *on_host = xasprintf("127.0.0.1:%s", text);
    bool has_own_port = digits && text[digits] == ':';
    const char *target = has_own_port ? text + digits + 1 : text[digits] ? text : on_host;
    if (has_own_port && !strchr(target, ':'))
        return error_set(err, EINVAL, "'%.80s' lacks a host: write PORT or [PORT:]HOST:PORT", text);
    if (destination_parse(span_of(target), 0, &reach->target, err) < 0)
        return -1;
    reach->port = reach->target.port;
    return has_own_port ? port_parse(first, &reach->port, err) : 0;
}

const struct reach *policy_find_reach(const struct policy *policy, uint16_t port)
{
    for_each_reach (reach, policy)
        if (reach->port == port)
            return reach;
    return NULL;
}

static int add_reach(struct policy *policy, const char *text, struct error *err)
{
    struct reach reach;
    if (reach_parse(text, &reach, err) < 0)
        return -1;
    const struct reach *rival = policy_find_reach(policy, reach.port);
    if (rival && rival->target.port == reach.target.port &&
        streq(rival->target.host, reach.target.host))
        return 0;
    if (rival)
        return error_set(err, EADDRINUSE, "port %u already leads to %s, port %u", reach.port,
                         rival->target.host, rival->target.port);
    if (policy->reach_count == REACHES_MAX)
        return error_set(err, E2BIG, "there are more than %d", REACHES_MAX);
    policy->reaches = xrealloc(policy->reaches, (policy->reach_count + 1) * sizeof reach);
    policy->reaches[policy->reach_count++] = reach;
    return 0;
}

static int add_secret(struct policy *policy, const char *name, const char *hosts, struct error *err)
{
    if (policy->secret_count == SECRETS_MAX)
        return error_set(err, E2BIG, "there are more than %d secrets", SECRETS_MAX);
    policy->secrets = xrealloc(policy->secrets, (policy->secret_count + 1) * sizeof(struct secret));
    struct secret *secret = &policy->secrets[policy->secret_count++];
    *secret = (struct secret){ xstrdup(name) };
    if (rule_list_parse(&secret->hosts, hosts, true, err) == 0 && secret->hosts.count)
        return 0;
    /* The text is not quoted, since people will put the key itself here by mistake. */
    return error_set(err, EINVAL,
                     "give the hosts that may see it, such as api.example.org, *.example.org:8443 "
                     "or http://example.org:8080, but not *; its value goes in secret-value.%s",
                     name);
}

int policy_add(struct policy *policy, const char *key, const char *text, struct error *err)
{
    const char *secret = after_prefix(key, "secret.");
    int result = 0;
    if (streq(key, "allow") || streq(key, "deny")) {
        policy->is_wall = true;
        result =
            rule_list_parse(streq(key, "allow") ? &policy->allow : &policy->deny, text, false, err);
    } else if (secret && *text) {
        result = add_secret(policy, secret, text, err);
    } else if (streq(key, "reach") && *text) {
        result = add_reach(policy, text, err);
    }
    return result < 0 ? error_prefix(err, "%s", key) : 0;
}

void policy_free(struct policy *policy)
{
    rule_list_free(&policy->allow);
    rule_list_free(&policy->deny);
    for (size_t i = 0; i < policy->secret_count; i++) {
        free(policy->secrets[i].name);
        rule_list_free(&policy->secrets[i].hosts);
    }
    free(policy->secrets);
    free(policy->reaches);
    *policy = (struct policy){ 0 };
}

/* `address` is NULL while a name has not been resolved. */
struct network_question {
    const struct destination *destination;
    const struct address *address;
    enum address_scope scope;
};

static bool rule_allows(const struct network_rule *rule, struct network_question question)
{
    if (question.address && rule->kind == RULE_BLOCK)
        return rule_contains(rule, *question.address, question.destination->port);
    return rule_matches(rule, question.destination) &&
           (question.scope == SCOPE_PUBLIC ||
            (question.scope == SCOPE_PRIVATE && rule->kind == RULE_NAME));
}

static const struct network_rule *find_allowance(const struct policy *policy,
                                                 struct network_question question)
{
    for_each_rule (rule, &policy->allow)
        if (rule_allows(rule, question))
            return rule;
    for_each_secret (secret, policy)
        for_each_rule (rule, &secret->hosts)
            if (rule_allows(rule, question))
                return rule;
    return NULL;
}

static int check_denials(const struct policy *policy, struct network_question question,
                         struct error *err)
{
    const struct destination *destination = question.destination;
    for_each_rule (rule, &policy->deny) {
        if (!rule_matches(rule, destination) &&
            !(question.address && rule_contains(rule, *question.address, destination->port)))
            continue;
        cleanup_free char *asked = destination_text(destination);
        return error_set(err, EACCES, "%s is denied by the rule %s: deny-=%s would lift that",
                         asked, rule->text, rule->text);
    }
    return 0;
}

/* The shortest rule for just that host and port. */
static char *suggest_rule(struct destination destination)
{
    bool is_usual = destination.port == PORT_HTTP || destination.port == PORT_HTTPS;
    return is_usual ? xstrdup(destination.host) : destination_text(&destination);
}

const struct network_rule *policy_judge_destination(const struct policy *policy,
                                                    const struct destination *destination,
                                                    struct error *err)
{
    struct network_question question = { destination };
    if (check_denials(policy, question, err) < 0)
        return NULL;
    const struct network_rule *rule = find_allowance(policy, question);
    if (rule)
        return rule;
    cleanup_free char *asked = destination_text(destination);
    cleanup_free char *cure = suggest_rule(*destination);
    if (streq(destination->host, "localhost")) /* no rule for a name leads to the loopback */
        error_format(err, EACCES, "%s is not allowed: reach=%u would lead to that port of the host",
                     asked, destination->port);
    else
        error_format(err, EACCES, "%s is not allowed: allow+=%s would allow it", asked, cure);
    return NULL;
}

const struct network_rule *
policy_judge_address(const struct policy *policy, const struct destination *destination,
                     struct address address, const struct address_range *range, struct error *err)
{
    struct network_question question = { destination, &address, range->scope };
    if (!policy_judge_destination(policy, destination, err) ||
        check_denials(policy, question, err) < 0)
        return NULL;
    const struct network_rule *rule = find_allowance(policy, question);
    if (rule)
        return rule;
    struct destination numeric = { .port = destination->port };
    address_text(address, numeric.host);
    cleanup_free char *asked = destination_text(destination);
    cleanup_free char *cure = suggest_rule(range->scope == SCOPE_PRIVATE ? *destination : numeric);
    error_format(err, EACCES, "%s is not allowed, since %s is %s: allow+=%s would allow it", asked,
                 numeric.host, range->description, cure);
    return NULL;
}

/* `reach=PORT` leads to 127.0.0.1, which people also call localhost. */
static bool names_loopback(const struct network_rule *rule, const struct destination *destination)
{
    return streq(rule->host, "localhost") && streq(destination->host, "127.0.0.1") &&
           rule->port == destination->port;
}

bool secret_is_for(const struct secret *secret, const struct destination *destination, bool is_tls)
{
    for_each_rule (rule, &secret->hosts)
        if (rule->is_plain != is_tls &&
            (rule_matches(rule, destination) || names_loopback(rule, destination)))
            return true;
    return false;
}

bool policy_has_secret_for(const struct policy *policy, const struct destination *destination,
                           bool is_tls)
{
    for_each_secret (secret, policy)
        if (secret_is_for(secret, destination, is_tls))
            return true;
    return false;
}
