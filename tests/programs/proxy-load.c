/*
 * Both ends of tests/bench/gateway, light enough that the proxy between them is what is measured.
 *
 *   proxy-load server PORT                    answers GET /N with N bytes, and closes
 *   proxy-load client PROXY_PORT CONNECT|GET HOST:PORT N TIMES   prints the microseconds in all
 */
#include "common/file.h"

#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>

static char bytes[256 * KIB + 1];

/* Gives how many bytes came after the head. */
static size_t read_head(int fd)
{
    size_t len = 0;
    const char *end;
    do {
        ssize_t got = read(fd, bytes + len, sizeof bytes - 1 - len);
        if (got <= 0)
            errx(1, "the connection ended within a head");
        bytes[len += (size_t)got] = '\0';
    } while (!(end = strstr(bytes, "\r\n\r\n")));
    return len - (size_t)(end + 4 - bytes);
}

static int open_socket(void)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    return fd;
}

static _Noreturn void serve(const struct sockaddr_in *address)
{
    int listener = open_socket();
    if (bind(listener, address, sizeof *address) < 0 || listen(listener, SOMAXCONN) < 0)
        err(1, "listen");
    dprintf(STDOUT_FILENO, "listening\n");
    for (;;) {
        cleanup_close int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        read_head(fd);
        size_t left = strtoull(bytes + strlen("GET /"), NULL, 10);
        left += (size_t)snprintf(bytes, sizeof bytes,
                                 "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", left);
        for (size_t len; (len = MIN(left, sizeof bytes - 1)); left -= len)
            if (write_all(fd, (struct span){ bytes, len }) < 0)
                err(1, "write");
    }
}

static void fetch(const struct sockaddr_in *proxy, bool tunnels, const char *host, size_t size)
{
    cleanup_close int fd = open_socket();
    if (connect(fd, proxy, sizeof *proxy) < 0)
        err(1, "connect");
    if (tunnels) {
        dprintf(fd, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", host, host);
        read_head(fd);
    }
    dprintf(fd, "GET %s%s/%zu HTTP/1.1\r\nHost: %s\r\n\r\n", tunnels ? "" : "http://",
            tunnels ? "" : host, size, host);
    size_t have = read_head(fd);
    if (!after_prefix(bytes, "HTTP/1.1 200"))
        errx(1, "%s", bytes);
    for (ssize_t got; have < size; have += (size_t)got)
        if ((got = read(fd, bytes, sizeof bytes)) <= 0)
            errx(1, "the body ended after %zu bytes", have);
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 7)
        errx(2, "usage: proxy-load server PORT | client PORT CONNECT|GET HOST:PORT SIZE TIMES");
    struct sockaddr_in address = { AF_INET, htons((uint16_t)strtoul(argv[2], NULL, 10)) };
    if (argc == 3)
        serve(&address);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int64_t began = realtime_ns();
    for (unsigned long left = strtoul(argv[6], NULL, 10); left; left--)
        fetch(&address, streq(argv[3], "CONNECT"), argv[4], strtoull(argv[5], NULL, 10));
    printf("%jd\n", (intmax_t)(realtime_ns() - began) / 1000);
    return 0;
}
