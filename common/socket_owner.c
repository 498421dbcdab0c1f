#include "common/socket_owner.h"

#include "common/netlink.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>

static int find_client(int connection, struct inet_diag_msg *found)
{
    struct sockaddr_in client = { 0 }, server = { 0 };
    cleanup_close int kernel = netlink_open(NETLINK_SOCK_DIAG);
    if (kernel < 0 ||
        getpeername(connection, (struct sockaddr *)&client, &(socklen_t){ sizeof client }) < 0 ||
        getsockname(connection, (struct sockaddr *)&server, &(socklen_t){ sizeof server }) < 0)
        return -1;
    struct inet_diag_req_v2 request = {
        .sdiag_family = AF_INET,
        .sdiag_protocol = IPPROTO_TCP,
        .idiag_states = UINT32_MAX,
        .id = { .idiag_sport = client.sin_port,
                .idiag_dport = server.sin_port,
                .idiag_src = { client.sin_addr.s_addr },
                .idiag_dst = { server.sin_addr.s_addr },
                .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } },
    };
    if (netlink_ask(kernel, SOCK_DIAG_BY_FAMILY, 0, BYTES_OF(request), found, sizeof *found) < 0)
        return -1;
    /* If the connection is gone, the kernel describes whatever listens on the client's port. */
    errno = ENOTCONN;
    return found->id.idiag_dport == server.sin_port ? 0 : -1;
}

int check_client_is_ours(int connection, struct error *err)
{
    struct inet_diag_msg client = { 0 };
    if (find_client(connection, &client) < 0)
        return error_errno(err, "cannot learn which user has connected");
    /* The kernel reports user 0 for a socket that has been closed, whoever had it. */
    if (client.idiag_uid == 0 && client.idiag_inode == 0)
        return error_set(err, EACCES,
                         "a client closed its socket before its user could be learnt: have it "
                         "wait for the server to close");
    if (client.idiag_uid != 0 && client.idiag_uid != geteuid())
        return error_set(err, EACCES, "user %u may not connect: only user %u and root may",
                         client.idiag_uid, (unsigned)geteuid());
    return 0;
}
