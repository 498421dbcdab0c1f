/* sbxfs kill */
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/target.h"

static int kill_one(const char *name, const char *signal, const char *grace, struct error *err)
{
    struct mount_place target;
    if ((signal ? find_run : find_run_or_sandbox)(name, &target, err) < 0)
        return -1;
    cleanup_buf struct buf command = { 0 };
    buf_puts(&command, signal ? "" : grace ? "term " : "");
    buf_quote(&command, signal ? signal : grace ? grace : "kill");
    return control(target.path, signal ? "ctl/signal" : "ctl/kill", buf_string(&command), NULL,
                   err);
}

int kill_command(int argc, char **argv)
{
    static const struct option names[] = {
        { "signal", required_argument, NULL, 's' },
        { "grace", required_argument, NULL, 'g' },
        { 0 },
    };
    const char *signal = NULL, *grace = NULL;
    for (int option; (option = next_option(argc, argv, ":s:", names)) != -1;)
        *(option == 's' ? &signal : &grace) = optarg;
    expect_operands(argc, 1, INT_MAX);
    if (signal && grace)
        usage_error("--signal sends one signal, and --grace kills: give only one");
    int status = 0;
    for (struct error err; optind < argc; optind++)
        if (kill_one(argv[optind], signal, grace, &err) < 0)
            status = fail(&err);
    return status;
}
