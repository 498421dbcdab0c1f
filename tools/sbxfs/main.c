/* The sbxfs command: a table of subcommands, their help and their complaints. */
#include "common/text.h"
#include "tools/apply/commands.h"
#include "tools/mcp/command.h"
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
    "  -u, --user USER[:GROUP] run as that user, where the sandbox allows it\n"                    \
    "      --name ID           name the run, which is then runs/ID\n"                              \
    "      --timeout TIME      kill it after that long\n"                                          \
    "      --record            keep the output of a shell, or of -it, in the journals\n"
#define LABEL_OPTION "  -l, --label KEY=VALUE  only sandboxes with that label; it can be repeated\n"
#define NEW_SANDBOX_OPTIONS                                                                        \
    "  -o, --option KEY=VALUE  the same as the word KEY=VALUE\n"                                   \
    "      --json              print info in place of PROVIDER/NAME\n"
#define RUN_STATUSES                                                                               \
    "\nExits with 124 if it timed out, and 125 if it failed or was lost, or sbxfs failed.\n"

static const struct subcommand {
    const char *name, *usage, *summary, *details;
    int (*run)(int argc, char **argv);
    bool exits_as_run;
} commands[] = {
    { "work", "[-o KEY=VALUE...] [--provider P] [--apply | --keep] [-- COMMAND...]",
      "run a command on a copy of this directory, then review its changes",
      "  -o, --option KEY=VALUE  for the sandbox, such as allow=HOST or secret.NAME=HOST\n"
      "      --provider P        where to make it, in place of local\n"
      "      --apply             if COMMAND succeeds, apply its changes without asking\n"
      "      --keep              keep the sandbox without asking\n"
      "      --record            keep what a terminal shows in the journals\n"
      "\nWithout COMMAND it opens a shell. It mounts ~/sbx if nothing is mounted. It exits with\n"
      "COMMAND's status, or with 125 if sbxfs failed or --apply could not apply.\n",
      work_command, .exits_as_run = true },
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
    { "create", "[SANDBOX | PROVIDER] [KEY=VALUE...]", "create a sandbox, and print its name",
      NEW_SANDBOX_OPTIONS "\nWithout a name it invents one, on local unless PROVIDER is given.\n",
      create_command },
    { "fork", "SANDBOX NAME... [KEY=VALUE...]", "copy a sandbox under each name",
      NEW_SANDBOX_OPTIONS, fork_command },
    { "rm", "[--force] SANDBOX... | label.KEY=VALUE...", "destroy sandboxes, with their workspaces",
      "  -f, --force            do not wait for their runs' journals or for pending "
      "writes\n" LABEL_OPTION
      "      --json             print an array of the names that were destroyed\n",
      rm_command },
    { "ls", "[--label KEY=VALUE] [--json]",
      "list every sandbox; fails if a provider cannot be asked",
      LABEL_OPTION "      --json             print an array of each sandbox's info\n", ls_command },
    { "runs", "[SANDBOX] [--all] [--label KEY=VALUE] [--failed] [--json]",
      "list runs and how they ended",
      "  -a, --all              also those of sandboxes that have been destroyed\n" LABEL_OPTION
      "      --failed           only those that ended with anything but 0\n"
      "      --json             print an array of each run's info\n",
      runs_command },
    { "top", "[-d TIME] [--once]", "watch sandboxes: runs, CPU, memory and last output",
      "  -d, --delay TIME  between updates (2s); q quits\n"
      "      --once        print one view, as it does into a pipe\n",
      top_command },
    { "run", "[-d | --rm] [-i] [-t] [-e NAME[=VALUE]] [OPTION...] SANDBOX -- ARG...",
      "run a command in a sandbox, and exit with its status",
      RUN_OPTIONS "      --no-record         keep none of its output in the journals\n"
                  "  -d, --detach            start it, print the run's name, and leave\n"
                  "      --shell NAME        run it in that persistent shell\n"
                  "  -i, --interactive       give it standard input\n"
                  "  -t, --tty               give it a terminal\n" RUN_STATUSES,
      run_command, .exits_as_run = true },
    { "shell", "[--rm] [-e NAME[=VALUE]] SANDBOX", "open an interactive shell in a sandbox",
      RUN_OPTIONS RUN_STATUSES, shell_command, .exits_as_run = true },
    { "attach", "RUN", "join a run's input and output, and exit with its status",
      "It shows the output from the start, and forwards signals. On a run's terminal, Ctrl-]\n"
      "detaches. SANDBOX stands for its last run.\n" RUN_STATUSES,
      attach_command, .exits_as_run = true },
    { "logs", "[-f] SANDBOX | RUN",
      "print what a sandbox or a run has printed, even a destroyed one",
      "  -f, --follow  go on until the run ends, or the sandbox is gone\n", logs_command },
    { "wait", "RUN... | SANDBOX... | --label KEY=VALUE",
      "wait for runs to end, and exit with their status",
      LABEL_OPTION "      --json             print an array of each run's info\n"
                   "\nRUN is PROVIDER/NAME/runs/ID, and SANDBOX stands for its last run. For "
                   "several it prints a\n"
                   "line each, and exits with the first status that is not 0.\n" RUN_STATUSES,
      wait_command, .exits_as_run = true },
    { "kill", "[-s SIGNAL | --grace TIME] SANDBOX | RUN...",
      "kill a run, or every run of a sandbox",
      "  -s, --signal SIGNAL  only send that signal, to the run or the sandbox's last\n"
      "      --grace TIME     send SIGTERM, and SIGKILL only after that long\n",
      kill_command },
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
    { "mcp", MCP_USAGE, "serve a sandbox to an agent, with the Model Context Protocol", MCP_HELP,
      mcp_command },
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

void print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2));
    putchar('\n');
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
    bool is_near = nearest.best && nearest.distance <= 1 + strlen(name) / 4;
    if (!is_near && strstr(letters, "o:"))
        usage_error("there is no option %s; did you mean -o %s=VALUE?", word, name);
    if (!is_near)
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
    if (streq(argv[1], "__complete"))
        return complete_command(argc - 1, argv + 1);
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
