/*
 * The life of a persistent shell. No shell can be made to abandon a command safely, so a kill of
 * the run that it is carrying out kills the shell too. What earlier runs left behind goes on.
 */
#include "providers/guest/runs/shell.h"

#include "common/file.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <utlist.h>

enum {
    WATCH_MAX_MS = 1000
};

static void fail_start(struct guest_run *run, const struct error *err)
{
    run_not_started(run, err);
    run_gone(run);
}

static void leave_queue(struct guest_run *run)
{
    DL_DELETE2(run->shell->queue, run, shell_prev, shell_next);
    run->shell = NULL;
    run->runner = NULL;
}

/* A run that is killed while it waits gets a process to be killed, so that its status is real. */
static void dismiss_killed(struct guest_shell *shell)
{
    struct guest_run *run, *next;
    struct error err;
    DL_FOREACH_SAFE2 (shell->queue, run, next, shell_next) {
        if (!run->kill_signal)
            continue;
        leave_queue(run);
        if (solo_start(run, &err) < 0)
            fail_start(run, &err);
    }
}

static void send_commands(struct guest_shell *shell)
{
    struct span text = buf_span(&shell->to_say);
    ssize_t sent = text.len ? send(shell->socket.fd, text.data, text.len, MSG_NOSIGNAL) : 0;
    buf_drop(&shell->to_say, sent >= 0 ? (size_t)sent : errno == EAGAIN ? 0 : text.len);
    buf_trim(&shell->to_say);
    if (shell->socket.fd >= 0)
        watch_set(&shell->socket, EPOLLIN | (shell->to_say.len ? EPOLLOUT : 0));
}

static void begin_next(struct guest_shell *shell)
{
    struct guest_run *run = shell->queue;
    struct error err;
    if (streams_open(run, &err) < 0 || dialogue_ask(shell, run, &err) < 0) {
        leave_queue(run);
        shell_announce(shell);
        fail_start(run, &err);
        return;
    }
    if (shell->members)
        process_owners_update(shell);
    DL_DELETE2(shell->queue, run, shell_prev, shell_next);
    DL_APPEND2(shell->members, run, shell_prev, shell_next);
    shell->current = run;
    shell->status = -1;
    read_process(shell->pid, &shell->at_start);
    run->limits_at_start = limits_count();
    run_started(run, shell->pid);
    send_commands(shell);
}

static void advance(struct guest_shell *shell)
{
    dismiss_killed(shell);
    while (shell->queue && shell->pid && !shell->current && !shell->is_dead &&
           !shell->kill_signal && turn_has_come(shell->queue))
        begin_next(shell);
}

static void dismiss_member(struct guest_shell *shell, struct guest_run *run)
{
    DL_DELETE2(shell->members, run, shell_prev, shell_next);
    run_gone(run);
}

/*
 * This relies on the last update of the process owners. While the keeper is killing everything,
 * only the keeper can say that a run is gone.
 */
static void dismiss_gone(struct guest_shell *shell)
{
    struct guest_run *run, *next;
    DL_FOREACH_SAFE2 (shell->members, run, next, shell_next)
        if (run != shell->current && !run->processes && !shell->is_keeper_killing)
            dismiss_member(shell, run);
}

/* `ended` has the shell's own totals. The index is told first, so `cwd` is fresh after `wait`. */
static void end_current(struct guest_shell *shell, struct process_exit ended)
{
    struct guest_run *run = steal(&shell->current);
    if (shell->status >= 0)
        ended.status = shell->status << 8; /* as wait gives it */
    ended.user_us -= MIN(ended.user_us, shell->at_start.user_us);
    ended.system_us -= MIN(ended.system_us, shell->at_start.system_us);
    ended.was_asked = run->was_asked;
    process_owners_update(shell);
    ended.processes_left = run->processes;
    shell_announce(shell);
    streams_hand_over(run);
    run_exited(run, &ended);
    dismiss_gone(shell);
}

static void read_answer(struct guest_shell *shell)
{
    if (shell->socket.fd < 0)
        return;
    if (read_all(shell->socket.fd, MIB, &shell->heard) == 0 || errno == ECONNRESET)
        watch_close(&shell->socket); /* it has ended, or has become another program */
    if (!shell->current || shell->status >= 0) {
        buf_free(&shell->heard);
        return;
    }
    struct error err;
    int found = dialogue_answer(shell, &err);
    if (found < 0) {
        watch_close(&shell->socket);
        run_fail(shell->current, "%s", err.text);
    }
    if (found <= 0 || shell->is_dead)
        return;
    struct guest_process now = { 0 };
    read_process(shell->pid, &now);
    if (shell->kill_signal)
        shell->kill_signal = SIGKILL; /* it has outlived a SIGTERM, and has nothing left to do */
    else
        end_current(shell,
                    (struct process_exit){ .user_us = now.user_us, .system_us = now.system_us });
    shell_review(shell);
}

static void on_socket(struct guest_watch *watch, uint32_t events)
{
    struct guest_shell *shell = container_of(watch, struct guest_shell, socket);
    send_commands(shell);
    read_answer(shell);
}

/*
 * An answer that has already arrived is read first, so that a kill does not replace the status of a
 * run that had finished.
 */
static void kill_shell_process(struct guest_shell *shell)
{
    if (shell->current && shell->current->kill_signal && !shell->sent_signal)
        read_answer(shell);
    if (shell->current && shell->current->kill_signal && shell->kill_signal != SIGKILL) {
        shell->is_resumable |= !shell->kill_signal;
        shell->kill_signal = shell->current->kill_signal;
    }
    if (shell->pid && !shell->is_dead && shell->kill_signal != shell->sent_signal) {
        shell->sent_signal = shell->kill_signal;
        kill(shell->pid, shell->kill_signal);
    }
}

/* Signals the processes of the runs that are being killed, and says whether any got SIGKILL. */
static bool kill_members(struct guest_shell *shell)
{
    struct guest_run *run;
    bool is_any = false;
    DL_FOREACH2 (shell->members, run, shell_next) {
        struct process_tree tree = process_tree_of_run(run);
        if (run->kill_signal == SIGKILL || (run->kill_signal && !run->was_asked))
            process_tree_signal_at_once(&tree, run->kill_signal);
        run->was_asked |= run->kill_signal == SIGTERM;
        is_any |= run->kill_signal == SIGKILL;
    }
    return is_any;
}

static bool is_all_being_killed(const struct guest_shell *shell)
{
    const struct guest_run *run;
    DL_FOREACH2 (shell->members, run, shell_next)
        if (run->kill_signal != SIGKILL)
            return false;
    return shell->is_dead || shell->kill_signal == SIGKILL;
}

/*
 * When a process that was left behind ends, the kernel tells the shell and not the helper. So the
 * helper looks, at growing intervals.
 */
static void on_review(struct guest_timer *timer)
{
    struct guest_shell *shell = container_of(timer, struct guest_shell, review);
    kill_shell_process(shell);
    advance(shell);
    if (shell->is_keeper_killing)
        return;
    if (is_all_being_killed(shell)) {
        shell->is_keeper_killing = true;
        keeper_kill(shell->keeper, SIGKILL);
        return;
    }
    bool is_killing = kill_members(shell);
    if (is_killing || !process_owners_are_current(shell))
        process_owners_update(shell);
    dismiss_gone(shell);
    unsigned rounds = shell->rounds++;
    int pause_ms = is_killing ? kill_pause_ms(rounds) : MIN(1 << MIN(rounds, 10), WATCH_MAX_MS);
    if (shell->members && shell->members != shell->current)
        timer_start(timer, (uint64_t)pause_ms, on_review);
}

void shell_review(struct guest_shell *shell)
{
    shell->rounds = 0;
    timer_start(&shell->review, 0, on_review);
}

static void kill_run(struct guest_run *run)
{
    shell_review(run->shell);
}

/* The shell itself gets the signal only if the run has no process, as in a loop of builtins. */
static bool signal_run(struct guest_run *run, int number)
{
    struct process_tree tree = process_tree_of_run(run);
    return process_tree_signal(&tree, number) > 0 ||
           (run == run->shell->current && kill(run->shell->pid, number) == 0);
}

static struct tree_usage measure_run(struct guest_run *run)
{
    const struct guest_shell *shell = run->shell;
    struct process_tree tree = process_tree_of_run(run);
    struct guest_process now;
    bool is_current = run == shell->current && read_process(shell->pid, &now);
    struct tree_usage usage = process_tree_usage(&tree);
    if (is_current) {
        usage.user_us += now.user_us - shell->at_start.user_us;
        usage.system_us += now.system_us - shell->at_start.system_us;
        usage.resident_bytes += now.resident_bytes;
        usage.processes++;
    }
    return usage;
}

void shell_enqueue(struct guest_shell *shell, struct guest_run *run)
{
    static const struct runner runner = { kill_run, signal_run, measure_run, process_tree_of_run };
    bool must_wait = shell->current || shell->queue;
    run->shell = shell;
    run->runner = &runner;
    DL_APPEND2(shell->queue, run, shell_prev, shell_next);
    if (must_wait)
        run_queued(run);
    else
        shell_announce(shell);
    advance(shell);
}

static void mark_dead(struct guest_shell *shell, const struct error *why)
{
    shell->is_dead = true;
    watch_close(&shell->socket);
    buf_free(&shell->to_say);
    buf_free(&shell->heard);
    shell_announce(shell);
    dismiss_killed(shell);
    while (shell->queue) {
        struct guest_run *run = shell->queue;
        leave_queue(run);
        fail_start(run, why);
    }
}

static const struct error *died_early(const struct guest_shell *shell, struct error *err)
{
    return error_made(err, ESRCH, "shell %s died before this run's turn", shell->name);
}

static void on_started(void *owner, pid_t pid)
{
    struct guest_shell *shell = owner;
    shell->pid = pid;
    shell_review(shell);
}

static void on_failed(void *shell, const struct error *err)
{
    mark_dead(shell, err);
}

static void on_exited(void *owner, const struct process_exit *ended)
{
    struct guest_shell *shell = owner;
    shell->is_dead = true;
    read_answer(shell);
    if (shell->current)
        end_current(shell, *ended);
    mark_dead(shell, died_early(shell, &(struct error){ 0 }));
    shell_review(shell);
}

static void on_lost(void *owner, const char *why)
{
    struct guest_shell *shell = owner;
    shell->is_keeper_killing = true;
    if (shell->current)
        run_lost(steal(&shell->current), why);
    mark_dead(shell, died_early(shell, &(struct error){ 0 }));
}

static void on_gone(void *owner)
{
    struct guest_shell *shell = owner;
    while (shell->members)
        dismiss_member(shell, shell->members);
    process_owners_forget(shell);
    timer_stop(&shell->review);
    timer_stop(&shell->grace);
    shell->keeper = NULL;
    shell_release(shell);
    kills_review();
}

int shell_start(struct guest_shell *shell, const struct guest_run *first, struct error *err)
{
    static const struct keeper_ops ops = { on_started, on_failed, on_exited, on_lost, on_gone };
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot start shell %s", shell->name);
    cleanup_close int ours = pair[0];
    cleanup_close int theirs = pair[1];
    cleanup_buf struct buf argv = { 0 };
    launch_add_shell(&argv, first->spec.env, first->spec.flags & RUN_LOGIN);
    list_add(&argv, "-s");
    struct launch launch = {
        .argv = buf_span(&argv),
        .directory = shell->directory,
        .inherited = buf_span(&shell->exports),
        .run = "",
        .stdio = { theirs, -1, -1 },
    };
    shell->keeper = keeper_start(&launch, &ops, shell, err);
    if (!shell->keeper)
        return -1;
    set_nonblocking(ours);
    shell->socket = (struct guest_watch){ .fd = steal_fd(&ours), .ready = on_socket };
    return 0;
}
