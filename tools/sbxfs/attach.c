/* sbxfs attach */
#include "common/options.h"
#include "tools/sbxfs/command.h"
#include "tools/sbxfs/run.h"
#include "tools/sbxfs/target.h"

#include <strings.h>
#include <sys/stat.h>

static int note_option(void *context, const char *key, const char *value, struct error *err)
{
    struct run_request *request = context;
    if (strcasecmp(key, "tty") == 0)
        request->has_terminal = true;
    else if (strcasecmp(key, "stdin") == 0)
        request->is_interactive = value && strcasecmp(value, "pipe") == 0;
    return 0;
}

/* To copy /dev/null would end the input of a run that the caller only wanted to watch. */
static bool has_input_to_give(void)
{
    struct stat st;
    return isatty(STDIN_FILENO) || (fstat(STDIN_FILENO, &st) == 0 && !S_ISCHR(st.st_mode));
}

int attach_command(int argc, char **argv)
{
    next_option(argc, argv, ":", NULL);
    expect_operands(argc, 1, 1);
    struct error err;
    struct mount_place run;
    if (find_run(argv[optind], &run, &err) < 0)
        return fail(&err);
    struct run_request request = { .is_attached = true };
    cleanup_free char *options = read_value(run.path, "options", &err);
    if (!options || read_assignments(span_of(options), note_option, &request, &err) < 0)
        return fail(&err);
    request.is_interactive =
        (request.is_interactive || request.has_terminal) && has_input_to_give();
    if (request.is_interactive && request.has_terminal && isatty(STDIN_FILENO))
        say("attached to %s; Ctrl-] detaches", run.in_mount);
    signals_catch();
    return attend_run(-1, run.path, &request);
}
