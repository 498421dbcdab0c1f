/* What the files of the helper's gateway share. Nothing here is trusted: the host decides. */
#pragma once

#include "common/address.h"
#include "providers/guest/gateway/gateway.h"
#include "providers/guest/loop.h"

/* settings.c */

extern unsigned gateway_flags;
/* The port of the next rule in `*list` that covers `name`, or 0 when there are no more. */
uint16_t next_port_for(const char *name, struct span *list);
struct span gateway_rules(void);
/* The sandbox's own value of a variable, from before the gateway's were added; or NULL. */
const char *own_variable(const char *name);

/* ports.c */

struct gateway_port {
    struct guest_watch watch;
    struct guest_timer pause;
    enum arrival kind;
    const char *name; /* it outlives the port */
    uint16_t number;
    struct gateway_port *prev, *next;
};

/* Adds a listener to `*list`, on a free port if `number` is 0. NULL, with errno, if it cannot. */
struct gateway_port *port_open(struct gateway_port **list, enum arrival kind, const char *name,
                               struct address address, uint16_t number);
struct gateway_port *port_find(struct gateway_port *list, uint16_t number);
void port_close(struct gateway_port **list, struct gateway_port *port);
void ports_close(struct gateway_port **list);

/* carry.c: takes a connection that the port has accepted. */
void carry_connection(const struct gateway_port *port, int fd);
/* Chooses what the client sees when `fd` is closed: a reset, or an orderly end. */
void reset_on_close(int fd, bool resets);

/* names.c: starts or stops the resolver, and gives each known name the ports that it now needs. */
void names_update(void);

/* direct.c */

enum proxy_route {
    ROUTE_UNKNOWN, /* the client has not said enough yet */
    ROUTE_GATEWAY,
    ROUTE_DIRECT,
};

enum proxy_route choose_route(int fd);
/* Serves the proxy's client over the sandbox's own network, in a new process. Closes `fd`. */
void serve_directly(int fd);
