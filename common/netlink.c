#include "common/netlink.h"

#include <sys/socket.h>

int netlink_open(int protocol)
{
    return socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);
}

void netlink_add_attribute(struct buf *body, uint16_t type, struct span value)
{
    struct nlattr header = { (uint16_t)(NLA_HDRLEN + value.len), type };
    buf_add_span(body, BYTES_OF(header));
    buf_add_span(body, value);
    while (body->len % NLA_ALIGNTO)
        buf_putc(body, '\0');
}

int netlink_ask(int fd, uint16_t type, uint16_t flags, struct span body, void *answer, size_t size)
{
    struct nlmsghdr header = { (uint32_t)(sizeof header + body.len), type, NLM_F_REQUEST | flags };
    struct iovec request[] = { { &header, sizeof header }, { (char *)body.data, body.len } };
    struct {
        struct nlmsghdr header;
        union {
            int error;
            char bytes[KIB];
        };
    } reply = { 0 };
    if (sendmsg(fd, &(struct msghdr){ .msg_iov = request, .msg_iovlen = 2 }, 0) < 0 ||
        recv(fd, &reply, sizeof reply, 0) < 0)
        return -1;
    if (reply.header.nlmsg_type == NLMSG_ERROR) {
        errno = -reply.error;
        return reply.error ? -1 : 0;
    }
    if (answer)
        memcpy(answer, reply.bytes, MIN(size, sizeof reply.bytes));
    return 0;
}
