/* sbxfs mcp: the arguments, and the server's life. */
#include "tools/mcp/command.h"
#include "tools/mcp/protocol.h"
#include "tools/mcp/wire.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/new_sandbox.h"

#include <signal.h>

static int choose_sandbox(int argc, char **argv, struct served_sandbox *sandbox, struct error *err)
{
    static const struct option names[] = {
        { "option", required_argument, NULL, 'o' },
        { "provider", required_argument, NULL, 'p' },
        { 0 },
    };
    const char *provider = NULL;
    for (int option; (option = next_option(argc, argv, ":o:", names)) != -1;) {
        if (option == 'o')
            sandbox_option_add(&sandbox->options, optarg);
        else
            provider = optarg;
    }
    expect_operands(argc, 0, 1);
    if (optind < argc && (provider || sandbox->options.len))
        usage_error("-o and --provider are for a new sandbox, so leave out them or SANDBOX");
    if (optind < argc)
        return find_sandbox(argv[optind], &sandbox->place, err);

    struct mount_line mount;
    if (mount_find(NULL, &mount, err) < 0)
        return -1;
    cleanup_free char *name = invent_sandbox_name(provider ? provider : "local", "mcp");
    cleanup_free char *path = xasprintf("%s/%s", mount.path, name);
    sandbox->is_ours = true;
    return find_sandbox_place(path, &sandbox->place, err);
}

int mcp_command(int argc, char **argv)
{
    struct error err;
    cleanup_served struct served_sandbox sandbox = { .lock = PTHREAD_MUTEX_INITIALIZER };
    if (choose_sandbox(argc, argv, &sandbox, &err) < 0 || served_begin(&sandbox, &err) < 0)
        return fail(&err);
    if (isatty(STDIN_FILENO))
        say("this speaks the Model Context Protocol: it is for an agent's program to start");
    signal(SIGPIPE, SIG_IGN);

    cleanup_buf struct buf unread = { 0 };
    for (json_t *message; (message = wire_receive(&unread)); json_decref(message))
        protocol_handle(&sandbox, message);
    tool_calls_finish();
    return served_end(&sandbox, &err) < 0 ? fail(&err) : 0;
}
