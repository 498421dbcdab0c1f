#include "providers/drivers/local/public_only.h"

#include "common/address.h"
#include "common/netlink.h"

#include <fcntl.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <linux/if_tun.h>
#include <linux/rtnetlink.h>

/* A program that dials there fails at once, with EACCES. */
static int prohibit(int kernel, struct address_block block)
{
    struct rtmsg route = { .rtm_family = AF_INET,
                           .rtm_dst_len = (unsigned char)(block.prefix - 96),
                           .rtm_table = RT_TABLE_MAIN,
                           .rtm_protocol = RTPROT_STATIC,
                           .rtm_type = RTN_PROHIBIT };
    cleanup_buf struct buf request = { 0 };
    buf_add_span(&request, BYTES_OF(route));
    netlink_add_attribute(&request, RTA_DST, address_bytes(&block.base));
    return netlink_ask(kernel, RTM_NEWROUTE, NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE,
                       buf_span(&request), NULL, 0);
}

/* The sandbox's loopback and slirp4netns's own subnet have routes that come before these. */
static int add_routes(const struct ifaddrs *own)
{
    cleanup_close int kernel = netlink_open(NETLINK_ROUTE);
    struct address_block block;
    for (const struct address_range *range = reserved_ranges; range->block; range++)
        if (block_parse(range->block, &block) && address_is_ipv4(block.base) &&
            prohibit(kernel, block) < 0)
            return -1;
    for (; own; own = own->ifa_next) {
        if (!own->ifa_addr || own->ifa_addr->sa_family != AF_INET)
            continue;
        block = (struct address_block){ address_of_socket(own->ifa_addr), 128 };
        if (address_classify(block.base)->scope == SCOPE_PUBLIC && prohibit(kernel, block) < 0)
            return -1;
    }
    return 0;
}

/*
 * A socket that is bound to the device needs no route. Its packets for one host go nowhere, since
 * nothing answers ARP for that host, but multicast needs no ARP and would reach the LAN. So the
 * device passes only the frames that are for slirp4netns's router and resolver, and the broadcasts
 * of ARP.
 */
static int make_device(void)
{
    static const unsigned char receivers[][ETH_ALEN] = {
        { 0x52, 0x55, 10, 0, 2, 2 },
        { 0x52, 0x55, 10, 0, 2, 3 },
        { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff },
    };
    cleanup_free struct tun_filter *filter = xcalloc(1, sizeof *filter + sizeof receivers);
    filter->count = ARRAY_LEN(receivers);
    memcpy(filter->addr, receivers, sizeof receivers);
    struct ifreq device = { .ifr_name = OUTBOUND_DEVICE, .ifr_flags = IFF_TAP | IFF_NO_PI };
    cleanup_close int tap = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    if (tap < 0 || ioctl(tap, TUNSETIFF, &device) < 0 || ioctl(tap, TUNSETTXFILTER, filter) < 0)
        return -1;
    return ioctl(tap, TUNSETPERSIST, 1);
}

int public_only_begin(const struct ifaddrs *own, struct error *err)
{
    if (add_routes(own) < 0 || make_device() < 0)
        return error_set(err, EOPNOTSUPP,
                         "network=outbound: cannot keep it to public addresses: %s",
                         strerror(errno));
    return 0;
}

int public_only_end(struct error *err)
{
    struct ifinfomsg link = { .ifi_index = (int)if_nametoindex(OUTBOUND_DEVICE) };
    cleanup_close int kernel = netlink_open(NETLINK_ROUTE);
    if (link.ifi_index && netlink_ask(kernel, RTM_DELLINK, NLM_F_ACK, BYTES_OF(link), NULL, 0) < 0)
        return error_errno(err, "cannot remove the sandbox's " OUTBOUND_DEVICE);
    return 0;
}
