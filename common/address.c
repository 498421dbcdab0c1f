#include "common/address.h"

#include <arpa/inet.h>
#include <ctype.h>

enum {
    IPV4_AT = 12,
    IPV4_PREFIX = 8 * IPV4_AT,
};

#define METADATA SCOPE_SENSITIVE, "a metadata service"
#define PRIVATE SCOPE_PRIVATE, "a private address"
#define SPECIAL SCOPE_SENSITIVE, "a reserved address"

/* The ranges for documentation are left out, so that tests can use them as the internet. */
const struct address_range reserved_ranges[] = {
    { "100.100.100.200", METADATA },
    { "168.63.129.16", METADATA },
    { "169.254.169.254", METADATA },
    { "fd00:42::/64", METADATA },
    { "fd00:c1::/64", METADATA },
    { "fd00:ec2::/64", METADATA },
    { "fd00:a9fe:a9fe::/64", METADATA },
    { "fd20:ce::/64", METADATA },
    { "127.0.0.0/8", SCOPE_SENSITIVE, "a loopback address" },
    { "::1", SCOPE_SENSITIVE, "a loopback address" },
    { "169.254.0.0/16", SCOPE_SENSITIVE, "a link-local address" },
    { "fe80::/10", SCOPE_SENSITIVE, "a link-local address" },
    { "0.0.0.0/8", SPECIAL },
    { "192.0.0.0/24", SPECIAL },
    { "224.0.0.0/3", SPECIAL },
    { "::/96", SPECIAL },
    { "64:ff9b:1::/48", SPECIAL },
    { "2001::/32", SPECIAL },
    { "ff00::/8", SPECIAL },
    { "10.0.0.0/8", PRIVATE },
    { "100.64.0.0/10", PRIVATE },
    { "172.16.0.0/12", PRIVATE },
    { "192.168.0.0/16", PRIVATE },
    { "198.18.0.0/15", PRIVATE },
    { "fc00::/7", PRIVATE },
    { "fec0::/10", PRIVATE },
    { 0 },
};

static struct address from_ipv4(const void *four)
{
    struct address address = { .bits.s6_addr = { [10] = 0xff, [11] = 0xff } };
    memcpy(address.bits.s6_addr + IPV4_AT, four, sizeof(struct in_addr));
    return address;
}

bool address_is_ipv4(struct address address)
{
    return IN6_IS_ADDR_V4MAPPED(&address.bits);
}

struct span address_bytes(const struct address *address)
{
    struct span all = { (const char *)&address->bits, sizeof address->bits };
    return span_after(all, address_is_ipv4(*address) ? IPV4_AT : 0);
}

bool address_parse(const char *text, struct address *address)
{
    struct in_addr four;
    if (inet_pton(AF_INET, text, &four) != 1)
        return inet_pton(AF_INET6, text, &address->bits) == 1;
    *address = from_ipv4(&four);
    return true;
}

const char *address_text(struct address address, char text[INET6_ADDRSTRLEN])
{
    return inet_ntop(address_is_ipv4(address) ? AF_INET : AF_INET6, address_bytes(&address).data,
                     text, INET6_ADDRSTRLEN);
}

struct address address_of_socket(const struct sockaddr *name)
{
    if (name->sa_family == AF_INET)
        return from_ipv4(&((const struct sockaddr_in *)name)->sin_addr);
    return (struct address){ ((const struct sockaddr_in6 *)name)->sin6_addr };
}

socklen_t address_to_socket(struct address address, uint16_t port, union socket_address *name)
{
    if (!address_is_ipv4(address)) {
        name->six = (struct sockaddr_in6){ AF_INET6, htons(port), .sin6_addr = address.bits };
        return sizeof name->six;
    }
    name->four = (struct sockaddr_in){ AF_INET, htons(port) };
    memcpy(&name->four.sin_addr, address_bytes(&address).data, sizeof name->four.sin_addr);
    return sizeof name->four;
}

bool block_parse(const char *text, struct address_block *block)
{
    const char *slash = strchrnul(text, '/');
    cleanup_free char *base = xstrndup(text, (size_t)(slash - text));
    block->prefix = 128;
    if (!address_parse(base, &block->base))
        return false;
    if (!*slash)
        return true;
    char *end;
    unsigned long bits = strtoul(slash + 1, &end, 10),
                  skipped = strchr(base, ':') ? 0 : IPV4_PREFIX;
    block->prefix = (unsigned)(skipped + bits);
    return isdigit((unsigned char)slash[1]) && !*end && bits <= 128 - skipped;
}

static bool has_prefix(struct address_block block, struct address address)
{
    const uint8_t *base = block.base.bits.s6_addr, *bytes = address.bits.s6_addr;
    unsigned whole = block.prefix / 8, rest = block.prefix % 8;
    return address_is_ipv4(block.base) == address_is_ipv4(address) &&
           memcmp(base, bytes, whole) == 0 &&
           (!rest || (base[whole] ^ bytes[whole]) >> (8 - rest) == 0);
}

/* The IPv4 address that a translator or a tunnel would deliver to, or else the address itself. */
static struct address unwrap(struct address address)
{
    static const struct {
        struct address_block block;
        size_t ipv4_at;
    } wrappers[] = {
        { { { .bits.s6_addr = { 0x00, 0x64, 0xff, 0x9b } }, 96 }, IPV4_AT }, /* NAT64 */
        { { { .bits.s6_addr = { [8] = 0xff, [9] = 0xff } }, 96 }, IPV4_AT }, /* SIIT */
        { { { .bits.s6_addr = { 0x20, 0x02 } }, 16 }, 2 },                   /* 6to4 */
    };
    for_each_row (wrapper, wrappers)
        if (has_prefix(wrapper->block, address))
            return from_ipv4(address.bits.s6_addr + wrapper->ipv4_at);
    return address;
}

bool block_contains(struct address_block block, struct address address)
{
    return has_prefix(block, address) || has_prefix(block, unwrap(address));
}

const struct address_range *address_classify(struct address address)
{
    static const struct address_range public = { "", SCOPE_PUBLIC, "a public address" };
    static struct address_block blocks[ARRAY_LEN(reserved_ranges)];
    for (size_t i = 0; reserved_ranges[i].block; i++) {
        if (!blocks[i].prefix)
            block_parse(reserved_ranges[i].block, &blocks[i]);
        if (block_contains(blocks[i], address))
            return &reserved_ranges[i];
    }
    return &public;
}
