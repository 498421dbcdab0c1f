/* The sbxfs command: a table of subcommands, their help and their complaints. */
#include "common/text.h"
#include "tools/apply/commands.h"
#include "tools/sbxfs/command.h"
#include "tools/transfer/transfer.h"

#include <fcntl.h>
#include <stdio.h>
#include <strings.h>

#define RUN_OPTIONS                                                                                \
    "      --rm                create the sandbox, then destroy it; one that exists is left\n"     \
    "  -o, --option KEY=VALUE  for the sandbox that --rm creates, such as image=debian:12\n"       \
    "  -e, --env NAME[=VALUE]  set a variable, or pass one of yours\n"                             \
    "  -w, --cwd DIR           start there, and not in the workspace\n"                            \
    "      --timeout TIME      kill it after that long\n"                                          \
    "      --record            keep the output of a shell, or of -it, in the journals\n"
#define RUN_STATUSES                                                                               \
    "\nExits with 124 if it timed out, and 125 if it failed or was lost, or sbxfs failed.\n"

static const struct subcommand {
    const char *name, *usage, *summary, *details;
    int (*run)(int argc, char **argv);
    bool exits_as_run;
} commands[] = {
    { "mount", "[-f] [--state DIR] [--config FILE] [-o OPTION,...] MNT",
      "mount every provider's sandboxes at MNT",
      "  -f, --foreground   stay in the foreground, and log to standard error\n"
      "      --state DIR    records and journals ($XDG_STATE_HOME/sbxfs)\n"
      "      --config FILE  providers ($XDG_CONFIG_HOME/sbxfs/config.ini)\n"
      "  -o OPTION,...      timeout=TIME, destroy-timeout=TIME, retention=TIME, cache=SIZE,\n"
      "                     sync=lazy, symlinks=raw, journal=inline, allow_other,\n"
      "                     log=errors|actions|requests, debug\n",
      mount_command },
    { "unmount", "[--force] [MNT]", "unmount, and wait for the daemon to exit; runs go on",
      "      --force  cut off whatever still uses the mount, and wait for no pending write\n",
      unmount_command },
    { "ls", "[--json]", "list every sandbox; fails if a provider cannot be asked",
      "      --json  print an array of each sandbox's info\n", ls_command },
    { "top", "[-d TIME] [--once]", "watch sandboxes: runs, CPU, memory and last output",
      "  -d, --delay TIME  between updates (2s); q quits\n"
      "      --once        print one view, as it does into a pipe\n",
      top_command },
    { "run", "[--rm] [-i] [-t] [-e NAME[=VALUE]] [--timeout TIME] SANDBOX -- ARG...",
      "run a command in a sandbox, and exit with its status",
      RUN_OPTIONS "      --no-record         keep none of its output in the journals\n"
                  "  -i, --interactive       give it standard input\n"
                  "  -t, --tty               give it a terminal\n" RUN_STATUSES,
      run_command, .exits_as_run = true },
    { "shell", "[--rm] [-e NAME[=VALUE]] SANDBOX", "open an interactive shell in a sandbox",
      RUN_OPTIONS RUN_STATUSES, shell_command, .exits_as_run = true },
    { "wait", "RUN", "wait for a run to end, and exit with its status",
      "RUN is PROVIDER/NAME/runs/ID, or PROVIDER/NAME for its last run, or a path.\n" RUN_STATUSES,
      wait_command, .exits_as_run = true },
    { "ctl", "FILE [TEXT...]", "write a command to a control file, and print its result",
      "  sbxfs ctl ctl/create local/demo memory=1G\n"
      "  sbxfs ctl local/demo/ctl/run 'make test'\n",
      ctl_command },
    { "push", "[OPTION...] SRC SANDBOX[:PATH]", "copy a tree or a file into a sandbox",
      TRANSFER_HELP, push_command },
    { "pull", "[OPTION...] SANDBOX[:PATH] DEST", "copy a tree or a file out of a sandbox",
      TRANSFER_HELP, pull_command },
    { "diff", DIFF_USAGE, "show what has changed in a sandbox", DIFF_HELP, diff_command },
    { "apply", APPLY_USAGE, "merge a sandbox's changes into a directory", APPLY_HELP,
      apply_command },
    { "doctor", "[MNT]", "check this machine and each provider, and name the cures",
      "Exits with 1 if a check fails; a warning is no failure.\n", doctor_command },
};

static const struct subcommand *current;

void say(const char *format, ...)
{
    struct error line;
    va_list args;
    va_start(args, format);
    error_vformat(&line, EIO, format, args);
    va_end(args);
    fprintf(stderr, "sbxfs: %s\n", line.text);
}

static int failure_status(void)
{
    return current && current->exits_as_run ? EXIT_NO_STATUS : EXIT_FAILURE;
}

int fail(const struct error *err)
{
    say("%s", err->text);
    return failure_status();
}

static void print_usage(FILE *out)
{
    if (current)
        fprintf(out, "usage: sbxfs %s%s%s\n", current->name, *current->usage ? " " : "",
                current->usage);
    else
        fputs("usage: sbxfs COMMAND [ARG...]\n", out);
}

void usage_error(const char *format, ...)
{
    struct error err;
    va_list args;
    va_start(args, format);
    error_vformat(&err, EINVAL, format, args);
    va_end(args);
    say("%s", err.text);
    print_usage(stderr);
    exit(current && current->exits_as_run ? EXIT_NO_STATUS : EXIT_USAGE);
}

void expect_operands(int argc, int least, int most)
{
    if (argc - optind < least || argc - optind > most)
        usage_error("too %s arguments", argc - optind < least ? "few" : "many");
}

static int print_help(void)
{
    print_usage(stdout);
    if (current) {
        printf("%s\n\n%s", current->summary, current->details);
        return 0;
    }
    putchar('\n');
    for_each_row (command, commands)
        printf("  %-8s %s\n", command->name, command->summary);
    puts("\nSANDBOX is a path, or PROVIDER/NAME in the mount that $SBXFS_MOUNT names, that holds\n"
         "the current directory, or that is your only one. See 'sbxfs COMMAND --help'.");
    return 0;
}

static bool asks_for_help(const char *word)
{
    return streq(word, "--help") || streq(word, "-h");
}

int next_option(int argc, char **argv, const char *letters, const struct option *names)
{
    static const struct option none[] = { { 0 } };
    names = names ? names : none;
    int option = getopt_long(argc, argv, letters, names, NULL);
    if (option != '?' && option != ':')
        return option;

    const char *word = argv[optind - 1];
    if (asks_for_help(word))
        exit(print_help());
    if (option == ':')
        usage_error("%s needs a value", word);
    if (optopt && !after_prefix(word, "--"))
        usage_error("there is no option -%c", optopt);
    cleanup_free char *name = xstrndup(word + 2, strcspn(word + 2, "="));
    struct nearest nearest = { .typed = name };
    for (; names->name; names++)
        nearest_offer(&nearest, names->name);
    if (!nearest.best)
        usage_error("there is no option %s", word);
    usage_error("there is no option %s; did you mean --%s?", word, nearest.best);
}

static const struct subcommand *command_named(const char *name)
{
    if (streq(name, "umount"))
        name = "unmount";
    struct nearest nearest = { .typed = name };
    for_each_row (command, commands) {
        if (strcasecmp(command->name, name) == 0)
            return command;
        nearest_offer(&nearest, command->name);
    }
    usage_error("there is no command '%s'; did you mean '%s'? 'sbxfs --help' lists them", name,
                nearest.best);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2)
        usage_error("name a command; 'sbxfs --help' lists them");
    if (streq(argv[1], "--version") || streq(argv[1], "-V"))
        return puts("sbxfs " SBXFS_VERSION) < 0;
    if (asks_for_help(argv[1]) || streq(argv[1], "help")) {
        current = argc > 2 ? command_named(argv[2]) : NULL;
        return print_help();
    }
    current = command_named(argv[1]);
    return current->run(argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
    /* No file of the mount may take the place of a standard stream that was closed. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return EXIT_FAILURE;

    cleanup_words struct words words = { 0 };
    if (is_from_mount_fuse(argc, argv))
        translate_mount_fuse(argv, &words);
    int status = words.count ? dispatch((int)words.count, words.word) : dispatch(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    return fail(ERROR(errno, "cannot write to standard output: %s", strerror(errno)));
}
