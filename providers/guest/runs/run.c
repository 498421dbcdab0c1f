#include "providers/guest/runs/run.h"

#include "common/file.h"
#include "common/text.h"
#include "providers/guest/guest.h"
#include "providers/guest/runs/shell.h"

#include <signal.h>
#include <sys/wait.h>
#include <utlist.h>

struct guest_run *live_runs;

static void answer_starter(struct guest_run *run, const struct error *err)
{
    if (run->starter)
        channel_close(steal(&run->starter), err, NO_BYTES);
}

static void on_starter_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct guest_run *run = channel->owner;
    run->starter = NULL;
}

static int dispatch(struct guest_run *run, struct error *err)
{
    if (spool_begin(run->entry->spool, &run->spec) < 0)
        return error_errno(err, "cannot record the run in %s", guest.path);
    if (run->spec.flags & RUN_KILLED) {
        run->kill_signal = SIGKILL;
        run->kill_outcome = OUTCOME_KILLED;
    } else if (*run->spec.shell && !(run->spec.flags & RUN_INHERIT)) {
        return shell_submit(run, err);
    }
    return turn_start_solo(run, err);
}

void run_begin(struct index_item *entry, struct span request, struct channel *starter)
{
    static const struct channel_ops ops = { .closed = on_starter_closed };
    struct guest_run *run = entry->run = NEW(struct guest_run);
    *run = (struct guest_run){
        .entry = entry,
        .starter = starter,
        .stdio = { -1, -1, -1 },
        .output = { { .pipe.fd = -1, .run = run }, { .pipe.fd = -1, .run = run } },
        .input.fd = -1,
    };
    buf_add_span(&run->request, request);
    get_run_spec(&(struct reader){ .rest = buf_span(&run->request) }, &run->spec);
    DL_APPEND(live_runs, run);
    channel_accept(starter, &ops, run);

    struct error err;
    if (dispatch(run, &err) < 0) {
        run_not_started(run, &err);
        run_gone(run);
    }
}

static void send_kill(struct guest_run *run, int number)
{
    if (!run->runner || run->kill_signal == number || run->kill_signal == SIGKILL)
        return;
    run->kill_signal = number;
    run->runner->kill(run);
}

static void on_grace_over(struct guest_timer *timer)
{
    send_kill(container_of(timer, struct guest_run, grace), SIGKILL);
}

void run_kill(struct guest_run *run, enum outcome outcome, const char *reason, uint64_t grace_ms)
{
    if (!run->kill_outcome) {
        run->kill_outcome = outcome;
        set_string(&run->kill_reason, reason);
    }
    if (grace_ms && (!run->grace.fire || monotonic_ms() + grace_ms < run->grace.due))
        timer_start(&run->grace, grace_ms, on_grace_over);
    send_kill(run, grace_ms ? SIGTERM : SIGKILL);
}

void run_fail(struct guest_run *run, const char *format, ...)
{
    struct error why;
    va_list args;
    va_start(args, format);
    error_vformat(&why, EIO, format, args);
    va_end(args);
    if (!run->failure)
        run->failure = xstrdup(why.text);
    run_kill(run, OUTCOME_FAILED, NULL, 0);
}

/* The kernel sends SIGHUP for a terminal that is closed. As there, what ignores it goes on. */
void run_hang_up(struct guest_run *run)
{
    if (run->has_exited)
        return;
    if (!run->pid) {
        run_kill(run, OUTCOME_KILLED, "its caller left before it had started", 0);
        return;
    }
    input_close(run);
    if (run_has_terminal(run))
        streams_close(run);
    else
        run->runner->signal(run, SIGHUP);
}

static void on_timeout(struct awake_timer *timer)
{
    struct guest_run *run = container_of(timer, struct guest_run, timeout);
    cleanup_free char *why =
        xasprintf("it reached its timeout of %.10g s", (double)run->spec.timeout_ms / 1000);
    run_kill(run, OUTCOME_TIMED_OUT, why, 0);
}

void run_queued(struct guest_run *run)
{
    answer_starter(run, NULL);
}

void run_started(struct guest_run *run, pid_t pid)
{
    run->pid = pid;
    spool_started(run->entry->spool, pid);
    answer_starter(run, NULL);
    streams_listen(run);
    peaks_note_start();
    if (run->spec.timeout_ms)
        awake_timer_start(&run->timeout, MIN(run->spec.timeout_ms, INT64_MAX), on_timeout);
}

void run_not_started(struct guest_run *run, const struct error *err)
{
    if (!run->failure)
        run->failure = xstrdup(err->text);
    answer_starter(run, err);
}

/* SIGKILL cannot be caught, so a process that ended in any other way had ended first. */
static bool died_of_kill(const struct guest_run *run)
{
    const struct process_exit *ended = &run->first_exit;
    bool was_sigkill = WIFSIGNALED(ended->status) && WTERMSIG(ended->status) == SIGKILL;
    return run->kill_signal && (was_sigkill || ended->was_asked);
}

static struct run_end describe_exit(const struct guest_run *run)
{
    const struct process_exit *ended = &run->first_exit;
    int number = WIFSIGNALED(ended->status) ? WTERMSIG(ended->status) : 0;
    struct run_end end = {
        .outcome = OUTCOME_EXITED,
        .exit = (uint8_t)(number ? 128 + number : WEXITSTATUS(ended->status)),
        .signal = (uint8_t)number,
        .user_us = ended->user_us,
        .system_us = ended->system_us,
        .peak_bytes = MAX(ended->peak_bytes, run->peak_together),
        .processes_left = ended->processes_left,
    };
    if (run->died_of_kill) {
        end.outcome = run->kill_outcome;
        end.reason = run->kill_reason;
    } else {
        end.reason = limits_explain(run->limits_at_start, end.exit);
    }
    return end;
}

static void write_end(struct guest_run *run)
{
    struct run_end end = { .outcome = OUTCOME_LOST, .reason = run->loss };
    if (run->has_exited)
        end = describe_exit(run);
    if (run->failure) {
        end.outcome = OUTCOME_FAILED;
        end.reason = run->failure;
    }
    end.time = realtime_ns();
    spool_end(run->entry->spool, &end);
    run->has_end = true;
    turn_end(run);
    tell_workers_of_end(run->spec.token);
}

void run_output_complete(struct guest_run *run)
{
    streams_drain(run);
    if (!run->failure)
        write_end(run);
}

/* The end of a run that was killed is not told until the kill is confirmed, in run_gone. */
void run_exited(struct guest_run *run, const struct process_exit *ended)
{
    run->has_exited = true;
    run->first_exit = *ended;
    run->died_of_kill = died_of_kill(run);
    awake_timer_stop(&run->timeout);
    if (run->died_of_kill)
        return;
    if (ended->processes_left)
        filters_await(run);
    else
        run_output_complete(run);
}

void run_lost(struct guest_run *run, const char *why)
{
    const char *limit = limits_explain(run->limits_at_start, EXIT_FAILURE);
    awake_timer_stop(&run->timeout);
    if (!run->loss)
        run->loss = xasprintf("%s%s%s", why, limit ? "; " : "", limit ? limit : "");
}

static void run_free(struct guest_run *run)
{
    /* A script that stays behind costs only its space, and the next supervisor removes it. */
    if (run->script_path)
        unlink(run->script_path);
    awake_timer_stop(&run->timeout);
    timer_stop(&run->grace);
    timer_stop(&run->filter_wait);
    buf_free(&run->request);
    free(run->script_path);
    free(run->kill_reason);
    free(run->failure);
    free(run->loss);
    free(run);
}

void run_gone(struct guest_run *run)
{
    bool had_end = run->has_end;
    run->runner = NULL;
    streams_drain(run);
    streams_close(run);
    input_close(run);
    run->first_exit.processes_left = 0;
    if (!had_end)
        write_end(run);
    answer_starter(run, NULL);
    spool_done(run->entry->spool, had_end ? run->failure : NULL);
    run->entry->run = NULL;
    DL_DELETE(live_runs, run);
    run_free(run);
    kills_review();
}
