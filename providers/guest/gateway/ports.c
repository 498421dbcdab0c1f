/* The ports on the sandbox's loopback that lead to the gateway. */
#include "common/socket_owner.h"
#include "providers/guest/gateway/internal.h"

#include <netinet/tcp.h>
#include <sys/socket.h>
#include <utlist.h>

enum {
    ACCEPT_PAUSE_MS = 100
};

static void resume_accepting(struct guest_timer *timer)
{
    watch_set(&container_of(timer, struct gateway_port, pause)->watch, EPOLLIN);
}

static void on_client(struct guest_watch *watch, uint32_t events)
{
    struct gateway_port *port = container_of(watch, struct gateway_port, watch);
    int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) {
        if (errno != EAGAIN) { /* out of descriptors or memory: do not spin */
            watch_set(watch, 0);
            timer_start(&port->pause, ACCEPT_PAUSE_MS, resume_accepting);
        }
        return;
    }
    reset_on_close(fd, true);
    if ((gateway_flags & GATEWAY_IS_EXPOSED) && check_client_is_ours(fd, &(struct error){ 0 }) < 0)
        close(fd);
    else
        carry_connection(port, fd);
}

static void turn_on(int fd, int level, int option)
{
    setsockopt(fd, level, option, &(int){ 1 }, sizeof(int));
}

struct gateway_port *port_open(struct gateway_port **list, enum arrival kind, const char *name,
                               struct address address, uint16_t number)
{
    union socket_address bound;
    socklen_t len = address_to_socket(address, number, &bound);
    cleanup_close int fd =
        socket(bound.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return NULL;
    turn_on(fd, SOL_SOCKET, SO_REUSEADDR);
    turn_on(fd, IPPROTO_TCP, TCP_NODELAY);
    /* A proxy's client speaks first, so its request can cross the link with the news of it. */
    if (kind == ARRIVAL_PROXY)
        turn_on(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT);
    if (bind(fd, &bound.any, len) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &bound.any, &len) < 0)
        return NULL;
    struct gateway_port *port = NEW(struct gateway_port);
    port->watch = (struct guest_watch){ steal_fd(&fd), on_client };
    port->kind = kind;
    port->name = name;
    port->number = ntohs(address_is_ipv4(address) ? bound.four.sin_port : bound.six.sin6_port);
    watch_set(&port->watch, EPOLLIN);
    DL_APPEND(*list, port);
    return port;
}

struct gateway_port *port_find(struct gateway_port *list, uint16_t number)
{
    struct gateway_port *port;
    DL_SEARCH_SCALAR(list, port, number, number);
    return port;
}

void port_close(struct gateway_port **list, struct gateway_port *port)
{
    DL_DELETE(*list, port);
    timer_stop(&port->pause);
    watch_close(&port->watch);
    free(port);
}

void ports_close(struct gateway_port **list)
{
    while (*list)
        port_close(list, *list);
}
