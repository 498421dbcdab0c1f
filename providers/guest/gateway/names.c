/*
 * A resolver for programs that ignore proxy variables. It gives each name a loopback address of its
 * own, so the address that a program then dials says which name it meant. Names that are not
 * allowed get one too: the host refuses the connection and says why. No question leaves the
 * sandbox.
 */
#include "common/file.h"
#include "common/text.h"
#include "providers/guest/gateway/dns.h"
#include "providers/guest/gateway/internal.h"

#include <fnmatch.h>
#include <sys/socket.h>
#include <utlist.h>

enum {
    NAMES_MAX = 256,
    PORTS_PER_NAME = 16,
    DNS_PORT = 53,
    /* Addresses are given out from 127.128.0.0/10. */
    FIRST_ADDRESS = 0x7f800001,
    ADDRESSES = 1 << 22,
};

struct known_name {
    char *name;
    struct address address;
    struct gateway_port *ports;
    struct known_name *prev, *next;
};

static struct known_name *names; /* the one that was asked for last is at the end */
static size_t name_count;
static struct guest_watch resolver = { .fd = -1 };

/* A port that a server in the sandbox holds on every address is left to that server. */
static void listen_on(struct known_name *known, uint16_t number)
{
    if (!port_find(known->ports, number))
        port_open(&known->ports, ARRIVAL_NAME, known->name, known->address, number);
}

static void open_ports(struct known_name *known)
{
    /* A refusal on these is worth explaining, and writing in the journal. */
    static const uint16_t usual[] = { 22, 80, 443 };
    struct span rules = gateway_rules();
    uint16_t number;
    for (int i = 0; i < PORTS_PER_NAME && (number = next_port_for(known->name, &rules)); i++)
        listen_on(known, number);
    for_each_row (port, usual)
        listen_on(known, *port);
}

static void forget_name(struct known_name *known)
{
    DL_DELETE(names, known);
    name_count--;
    ports_close(&known->ports);
    free(known->name);
    free(known);
}

static struct known_name *learn_name(const char *name)
{
    static uint32_t given;
    struct known_name *known;
    DL_FOREACH (names, known)
        if (streq(known->name, name))
            break;
    if (known) {
        DL_DELETE(names, known);
    } else {
        if (name_count == NAMES_MAX)
            forget_name(names);
        struct sockaddr_in next = { AF_INET, 0, { htonl(FIRST_ADDRESS + given++ % ADDRESSES) } };
        known = NEW(struct known_name);
        known->name = xstrdup(name);
        known->address = address_of_socket((struct sockaddr *)&next);
        name_count++;
    }
    DL_APPEND(names, known);
    open_ports(known);
    return known;
}

static void answer(const struct dns_question *question, struct buf *out)
{
    const char *name = question->name;
    struct span rules = gateway_rules();
    if ((gateway_flags & GATEWAY_IS_OPTIONAL) && !next_port_for(name, &rules))
        dns_answer(question, DNS_REFUSED, NO_BYTES, out); /* so the next server is asked */
    else if (!*name || fnmatch("*.arpa", name, 0) == 0)
        dns_answer(question, DNS_NO_SUCH_NAME, NO_BYTES, out);
    else if (!question->wants_ipv4)
        dns_answer(question, DNS_OK, NO_BYTES, out);
    else if (streq(name, "localhost") || fnmatch("*.localhost", name, 0) == 0)
        dns_answer(question, DNS_OK, (struct span){ "\x7f\0\0\1", 4 }, out);
    else
        dns_answer(question, DNS_OK, address_bytes(&learn_name(name)->address), out);
}

static void on_question(struct guest_watch *watch, uint32_t events)
{
    char packet[KIB];
    union socket_address client;
    socklen_t len = sizeof client;
    struct dns_question question;
    ssize_t got = recvfrom(watch->fd, packet, sizeof packet, 0, &client.any, &len);
    if (got < 0 || !dns_parse((struct span){ packet, (size_t)got }, &question))
        return;
    cleanup_buf struct buf reply = { 0 };
    answer(&question, &reply);
    sendto(watch->fd, reply.data, reply.len, 0, &client.any, len);
}

/* With no server named, the C library asks the loopback. */
static bool would_be_asked(void)
{
    cleanup_buf struct buf text = { 0 };
    read_file(AT_FDCWD, "/etc/resolv.conf", MIB, &text);
    return !strstr(buf_string(&text), "nameserver") || strstr(buf_string(&text), "127.0.0.1");
}

/* Where the port cannot be had, the programs that obey proxy variables still work. */
static void start_resolver(void)
{
    struct sockaddr_in address = { AF_INET, htons(DNS_PORT), { htonl(INADDR_LOOPBACK) } };
    resolver.ready = on_question;
    resolver.fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (bind(resolver.fd, (struct sockaddr *)&address, sizeof address) == 0)
        watch_set(&resolver, EPOLLIN);
    else
        watch_close(&resolver);
}

void names_update(void)
{
    bool is_wanted = (gateway_flags & GATEWAY_PROXIES_TLS) && !(gateway_flags & GATEWAY_IS_EXPOSED);
    if (!is_wanted)
        watch_close(&resolver);
    else if (resolver.fd < 0 && would_be_asked())
        start_resolver();
    struct known_name *known, *next;
    DL_FOREACH_SAFE (names, known, next) {
        if (is_wanted)
            open_ports(known);
        else
            forget_name(known);
    }
}
