/*
 * Both ends of a TCP connection on 127.0.0.1.
 *
 *   tcp serve PORT COMMAND...   prints the port (0 picks one), then runs COMMAND on each connection
 *   tcp call PORT               sends standard input, half-closes, and prints all that comes back
 */
#include "common/file.h"

#include <err.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

static int pass(int from, int to)
{
    static char bytes[256 * KIB];
    ssize_t got;
    while ((got = read(from, bytes, sizeof bytes)) > 0)
        if (write_all(to, (struct span){ bytes, (size_t)got }) < 0)
            return -1;
    return (int)got;
}

static int call(int fd, struct sockaddr_in *address)
{
    if (connect(fd, (struct sockaddr *)address, sizeof *address) < 0)
        err(1, "connect");
    pid_t sender = fork();
    if (sender == 0)
        _exit(pass(STDIN_FILENO, fd) < 0 || shutdown(fd, SHUT_WR) < 0);
    int cause = pass(fd, STDOUT_FILENO) < 0 ? errno : 0;
    if (sender > 0)
        kill(sender, SIGKILL);
    if (cause)
        errx(1, "read: %s", strerror(cause));
    return 0;
}

static int serve(int fd, struct sockaddr_in *address, char **command)
{
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    if (bind(fd, (struct sockaddr *)address, sizeof *address) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)address, &(socklen_t){ sizeof *address }) < 0)
        err(1, "listen");
    dprintf(STDOUT_FILENO, "%u\n", ntohs(address->sin_port));
    signal(SIGCHLD, SIG_IGN);
    for (int peer; (peer = accept4(fd, NULL, NULL, SOCK_CLOEXEC)) >= 0; close(peer)) {
        if (fork() != 0)
            continue;
        signal(SIGCHLD, SIG_DFL);
        dup2(peer, STDIN_FILENO);
        dup2(peer, STDOUT_FILENO);
        execvp(*command, command);
        err(1, "%s", *command);
    }
    err(1, "accept");
}

int main(int argc, char **argv)
{
    bool serves = argc > 3 && streq(argv[1], "serve");
    if (!serves && !(argc == 3 && streq(argv[1], "call")))
        errx(2, "usage: tcp serve PORT COMMAND... | tcp call PORT");
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)strtoul(argv[2], NULL, 10)),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    cleanup_close int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return serves ? serve(fd, &address, argv + 3) : call(fd, &address);
}
