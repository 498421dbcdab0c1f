/*
 * Rules, reaches and destinations. What is accepted can be written and read back unchanged, and a
 * wildcard allows only a name that the resolver will take as a name below it.
 */
#include "providers/gateway/policy.h"
#include "tests/fuzz/fuzz.h"

#include <arpa/inet.h>
#include <fnmatch.h>

void sow(void)
{
    SEED("A.example.org.:443");
    SEED("*.example.org:22, *, 10.0.0.0/8:80 [2001:db8::/32]:53");
    SEED("[::ffff:10.0.0.1%.example.org]:80");
    SEED("evil\0.example.org");
    SEED("http://example.org:8080/");
    SEED("15432:[::1]:5432");
}

static void check_destination(struct span input)
{
    cleanup_policy struct policy policy = { 0 };
    struct destination destination, again;
    struct error err;
    if (destination_parse(input, PORT_HTTPS, &destination, &err) < 0) {
        check_error(&err);
        return;
    }
    cleanup_free char *text = destination_text(&destination);
    check(destination_parse(span_of(text), 0, &again, &err) == 0);
    check(streq(again.host, destination.host) && again.port == destination.port);
    check(destination.is_address || !inet_aton(destination.host, &(struct in_addr){ 0 }));
    check(!policy_judge_destination(&policy, &destination, &err));
    check(policy_add(&policy, "allow", "*.example.org", &err) == 0);
    if (policy_judge_destination(&policy, &destination, &err))
        check(!destination.is_address && fnmatch("?*.example.org", destination.host, 0) == 0);
}

void fuzz(struct span input)
{
    static const char *const keys[] = { "allow", "reach", "secret.KEY" };
    cleanup_free char *text = xstrndup(input.data, input.len);
    cleanup_policy struct policy policy = { 0 };
    struct error err;
    check_destination(input);
    for_each_row (key, keys)
        if (policy_add(&policy, *key, text, &err) < 0)
            check_error(&err);
    for_each_rule (rule, &policy.allow) {
        cleanup_rule_list struct rule_list again = { 0 };
        check(rule_list_parse(&again, rule->text, false, &err) == 0);
        check(again.count == 1 && streq(again.rule->text, rule->text));
        check(again.rule->kind == rule->kind && again.rule->port == rule->port);
    }
}
