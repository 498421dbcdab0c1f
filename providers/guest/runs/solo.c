/* A run with a keeper to itself: any that is not in a persistent shell. */
#include "providers/guest/runs/run.h"
#include "providers/guest/runs/shell.h"

#include <signal.h>

static void on_started(void *run, pid_t pid)
{
    run_started(run, pid);
}

static void on_failed(void *run, const struct error *err)
{
    run_not_started(run, err);
}

static void on_exited(void *run, const struct process_exit *ended)
{
    run_exited(run, ended);
}

static void on_lost(void *run, const char *why)
{
    run_lost(run, why);
}

static void on_gone(void *run)
{
    run_gone(run);
}

static void solo_kill(struct guest_run *run)
{
    keeper_kill(run->keeper, run->kill_signal);
}

static struct process_tree solo_processes(struct guest_run *run)
{
    return (struct process_tree){ .root = keeper_pid(run->keeper) };
}

static bool is_in_group(void *group, const struct guest_process *process,
                        const struct guest_process *ancestor)
{
    return process->group == *(pid_t *)group;
}

/*
 * A signal goes where Ctrl-C would. Once the first process has ended, it goes to all that was left
 * behind.
 */
static bool solo_signal(struct guest_run *run, int number)
{
    struct process_tree tree = solo_processes(run);
    if (run->has_exited || !tree.root)
        return process_tree_signal(&tree, number) > 0;
    pid_t foreground = run_has_terminal(run) ? tcgetpgrp(run->output[STDOUT].pipe.fd) : 0;
    pid_t group = foreground > 1 ? foreground : run->pid;
    tree.includes = is_in_group;
    tree.context = &group;
    return kill(-group, number) == 0 || process_tree_signal(&tree, number) > 0 ||
           kill(run->pid, number) == 0;
}

/* The keeper has the times of the processes that it has reaped. */
static struct tree_usage solo_measure(struct guest_run *run)
{
    struct process_tree tree = solo_processes(run);
    struct guest_process keeper = { 0 };
    read_process(tree.root, &keeper);
    struct tree_usage usage = process_tree_usage(&tree);
    usage.user_us += keeper.user_us;
    usage.system_us += keeper.system_us;
    return usage;
}

static int build_argv(struct guest_run *run, struct buf *argv, struct error *err)
{
    const struct run_spec *spec = &run->spec;
    struct interpreter_line line;
    bool is_interpreted = !(spec->flags & RUN_ARGV) && interpreter_line_parse(spec->command, &line);
    if (spec->flags & RUN_LOGIN) {
        launch_add_shell(argv, spec->env, true);
        list_add(argv, "-c");
    }
    if ((spec->flags & RUN_LOGIN) && (is_interpreted || (spec->flags & RUN_ARGV))) {
        list_add(argv, "exec \"$@\"");
        list_add(argv, "sh");
    }
    if (is_interpreted)
        return script_for_interpreter(run, &line, argv, err);
    if (spec->flags & RUN_ARGV) {
        buf_add_span(argv, spec->command);
        if (argv->len && argv->data[argv->len - 1])
            buf_putc(argv, '\0');
        return 0;
    }
    if (!(spec->flags & RUN_LOGIN)) {
        list_add(argv, "/bin/sh");
        list_add(argv, "-c");
    }
    if (spec->command.len && strchr("-+", spec->command.data[0]))
        buf_putc(argv, ' '); /* or it would be taken for an option */
    if (script_for_shell(run, "", argv, err) < 0)
        return -1;
    buf_putc(argv, '\0');
    return 0;
}

static int describe(struct guest_run *run, struct launch *launch, struct buf *argv,
                    struct error *err)
{
    const char *directory = NULL;
    if ((run->spec.flags & RUN_INHERIT) &&
        shell_inheritance(run->spec.shell, &directory, &launch->inherited, err) < 0)
        return -1;
    if (directory && !*run->spec.cwd)
        launch->directory = directory;
    if (build_argv(run, argv, err) < 0 || streams_open(run, err) < 0)
        return -1;
    launch->argv = buf_span(argv);
    launch->user = *run->spec.user ? run->spec.user : NULL;
    launch->script_path = run->script_path;
    memcpy(launch->stdio, run->stdio, sizeof launch->stdio);
    return 0;
}

int solo_start(struct guest_run *run, struct error *err)
{
    static const struct keeper_ops ops = { on_started, on_failed, on_exited, on_lost, on_gone };
    static const struct runner runner = { solo_kill, solo_signal, solo_measure, solo_processes };
    cleanup_buf struct buf argv = { 0 };
    cleanup_free char *directory = launch_directory(run->spec.cwd);
    struct launch launch = {
        .directory = directory,
        .env = run->spec.env,
        .run = run->spec.id,
        .stdio = { -1, -1, -1 },
        .has_terminal = run_has_terminal(run),
        .starts_killed = run->kill_signal != 0,
    };
    if (!launch.starts_killed && describe(run, &launch, &argv, err) < 0)
        return -1;
    run->limits_at_start = limits_count();
    run->keeper = keeper_start(&launch, &ops, run, err);
    if (!run->keeper)
        return -1;
    run->runner = &runner;
    streams_hand_over(run);
    return 0;
}
