/* sbxfs-guest: the helper that sbxfs puts inside every sandbox. */
#include "providers/guest/guest.h"

#include <stdio.h>

struct guest guest = { .dir = -1 };

static const struct guest_command {
    const char *name, *usage;
    int least_args;
    command_fn *run;
} commands[] = {
    { "serve", "DIR [FD]  supervise, on DIR's socket or the listening FD", 1, serve_command },
    { "relay", "DIR       join standard input and output to the supervisor", 1, relay_command },
    { "stop", "DIR        end the supervisor and its runs", 1, stop_command },
    { "erase", "DIR       stop, then remove DIR", 1, erase_command },
    { "listen", "DIR PORT ID  join WebSockets that bring DIR's key to it", 3, listen_command },
    { "hold", "DIR        wait until it has no client and no live run", 1, hold_command },
    { "idle", "          be a container's first process, until it is stopped", 0, idle_command },
};

int main(int argc, char **argv)
{
    for_each_row (command, commands) {
        if (argc < 2 + command->least_args || !streq(argv[1], command->name))
            continue;
        struct error err;
        if (command->run(argv + 2, &err) == 0)
            return 0;
        fprintf(stderr, "sbxfs-guest: %s\n", err.text);
        return 1;
    }
    for_each_row (command, commands)
        fprintf(stderr, "usage: sbxfs-guest %s %s\n", command->name, command->usage);
    return 2;
}
