/* What the gateway's rules allow. Nothing here is resolved or dialled. */
#include "providers/gateway/policy.h"

#include <criterion/criterion.h>

static bool allows(const char *allow, const char *deny, const char *asked, const char *resolved)
{
    cleanup_policy struct policy policy = { 0 };
    struct destination destination;
    struct error err;
    cr_assert_eq(policy_add(&policy, "allow", allow, &err), 0, "%s", err.text);
    cr_assert_eq(policy_add(&policy, "deny", deny, &err), 0, "%s", err.text);
    cr_assert_eq(destination_parse(span_of(asked), PORT_HTTPS, &destination, &err), 0, "%s", asked);
    struct address address = destination.address;
    cr_assert(destination.is_address || address_parse(resolved, &address));
    return policy_judge_address(&policy, &destination, address, address_classify(address), &err);
}

#define PUBLIC "192.0.2.1"

Test(network_rules, names_and_ports_match_as_written)
{
    static const struct {
        const char *allow, *deny, *asked;
        bool is_allowed;
    } cases[] = {
        { "", "", "example.org", false },
        { " , ", "", "example.org", false },
        { "Example.ORG.", "", "eXample.org.:80", true },
        { "example.org", "", "example.org:22", false },
        { "example.org:22", "", "example.org:22", true },
        { "example.org:22", "", "example.org", false },
        { "example.org", "", "www.example.org", false },
        { "example.org", "", "example.org.example.net", false },
        { "example.org", "", PUBLIC, false },
        { "*.example.org", "", "a.b.example.org", true },
        { "*.example.org", "", "example.org", false },
        { "*.example.org", "", "badexample.org", false },
        { "*", "", PUBLIC, true },
        { "*", "", "example.org:22", false },
        { "*", "*.example.org", "a.example.org.", false },
        { "example.org", "*", "example.org", false },
        { "example.org", "192.0.2.0/24", "example.org", false },
        { "192.0.2.0/24", "", "example.org", false },
        { "192.0.2.0/31", "", PUBLIC, true },
        { "192.0.2.2/31", "", PUBLIC, false },
        { "[2001:db8::/32]:22", "", "[2001:DB8::1]:22", true },
        { "2001:db8::1", "", "[2001:db8:0::1]", true },
        { "::/0", "", PUBLIC, false },
        { "*", PUBLIC, "[::ffff:192.0.2.1]", false },
        { "*", PUBLIC, "[64:ff9b::c000:201]", false },
    };
    for_each_row (row, cases)
        cr_expect_eq(allows(row->allow, row->deny, row->asked, PUBLIC), row->is_allowed,
                     "allow=%s deny=%s %s", row->allow, row->deny, row->asked);
}

static void expect_reach(const char *addresses, bool by_wildcard, bool by_name)
{
    cleanup_free char *list = xstrdup(addresses);
    for (char *rest = list, *address; (address = strsep(&rest, " "));) {
        cleanup_free char *both = xasprintf("*,%s", address);
        cr_expect_eq(allows("*", "", address, NULL), by_wildcard, "%s", address);
        cr_expect_eq(allows("*.org", "", "example.org", address), by_wildcard, "%s", address);
        cr_expect_eq(allows("example.org", "", "example.org", address), by_name, "%s", address);
        cr_expect(allows(address, "", address, NULL), "%s", address);
        cr_expect(allows(both, "", "example.org", address), "%s", address);
    }
}

Test(network_rules, each_kind_of_rule_has_its_addresses)
{
    expect_reach("192.0.2.1 198.51.100.1 203.0.113.1 2001:db8::1 172.32.0.1 100.128.0.1 "
                 "64:ff9b::c000:201 2002:c000:201::",
                 true, true);
    expect_reach("10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 198.18.0.1 fd12::1 "
                 "::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::",
                 false, true);
    expect_reach("127.0.0.1 127.255.0.1 0.0.0.0 :: ::1 169.254.169.254 169.254.170.2 fe80::1 "
                 "100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 fd20:ce::254 224.0.0.1 "
                 "255.255.255.255 ff02::1 ::ffff:127.0.0.1 ::ffff:0:7f00:1 ::127.0.0.1 "
                 "64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:a9fe:a9fe:: 2001:0:1::1",
                 false, false);
}

Test(network_rules, a_host_has_one_reading)
{
    static const char *const hosts[] = {
        "",
        ".",
        "a..org",
        ".org",
        "a b.org",
        "127.1",
        "2130706433",
        "0x7f.1",
        "0x7f000001",
        "010.0.0.1",
        "1.2.3.4.",
        "fe80::1%.org",
        "[::1",
        "[::1]x",
        "a.org:0",
        "a.org:65536",
        "a.org:+80",
        "a.org:",
        "user@a.org",
        "a.org/",
        "b\303\274cher.org",
        "*.org",
    };
    struct destination destination;
    struct error err;
    for_each_row (host, hosts)
        cr_expect_lt(destination_parse(span_of(*host), PORT_HTTP, &destination, &err), 0, "%s",
                     *host);
    cr_expect_lt(destination_parse((struct span){ "a\0.org", 6 }, PORT_HTTP, &destination, &err),
                 0);
}
