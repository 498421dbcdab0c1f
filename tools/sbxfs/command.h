/* What subcommands share. Each takes its own name as argv[0], and gives the exit status. */
#pragma once

#include "common/json.h"
#include "common/text.h"

#include <getopt.h>

enum {
    EXIT_USAGE = 2,
    EXIT_TIMED_OUT = 124,
    EXIT_NO_STATUS = 125, /* where every lower number may be a run's own */
};

int mount_command(int argc, char **argv);
int unmount_command(int argc, char **argv);
int ls_command(int argc, char **argv);
int top_command(int argc, char **argv);
int doctor_command(int argc, char **argv);
int run_command(int argc, char **argv);
int shell_command(int argc, char **argv);
int wait_command(int argc, char **argv);
int ctl_command(int argc, char **argv);
int work_command(int argc, char **argv);
int create_command(int argc, char **argv);
int fork_command(int argc, char **argv);
int rm_command(int argc, char **argv);
int kill_command(int argc, char **argv);
int logs_command(int argc, char **argv);
int attach_command(int argc, char **argv);
int runs_command(int argc, char **argv);
int complete_command(int argc, char **argv);

/* mount(8) has a way of its own to ask for a mount; `words` are the usual arguments for it. */
bool is_from_mount_fuse(int argc, char **argv);
void translate_mount_fuse(char **argv, struct words *words);

/*
 * getopt_long that answers --help, and exits on a wrong option. `letters` start with ":", or with
 * "+:" to stop at the first operand. `names` may be NULL.
 */
int next_option(int argc, char **argv, const char *letters, const struct option *names);
/* Exits, with the message and the subcommand's usage. */
_Noreturn void usage_error(const char *format, ...) printf_like(1, 2);
/* Exits unless between `least` and `most` operands follow the options. */
void expect_operands(int argc, int least, int most);

/* A line on standard error. */
void say(const char *format, ...) printf_like(1, 2);
/* On standard output, indented. */
void print_json(const json_t *value);
/* Says the sentence, and gives the subcommand's status for failure. */
int fail(const struct error *err);
