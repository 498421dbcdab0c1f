/*
 * The most memory that a run's processes have held together. The kernel keeps a peak only for each
 * process, so the helper adds them up now and then: often while a run is young, and then less so.
 */
#include "providers/guest/runs/run.h"
#include "providers/guest/runs/shell.h"

#include <utlist.h>

enum {
    PAUSE_MIN_MS = 100,
    PAUSE_MAX_MS = 2000,
    PAUSES_PER_SAMPLE = 50, /* so that sampling takes at most 2% of a processor */
};

struct keeper_total {
    pid_t keeper; /* first, as the key for by_pid */
    struct guest_run *run;
    uint64_t bytes;
};

struct keeper_totals {
    struct keeper_total *at;
    size_t count;
};

static struct guest_timer next_sample;
static uint64_t last_start_at, least_pause_ms;

static int by_pid(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

static bool add_process(void *context, const struct guest_process *process,
                        const struct guest_process *ancestor)
{
    const struct keeper_totals *totals = context;
    struct keeper_total *total =
        bsearch(&ancestor->pid, totals->at, totals->count, sizeof *total, by_pid);
    if (total && process->pid != total->keeper)
        total->bytes += process->resident_bytes;
    return total;
}

static bool is_sampled(const struct guest_run *run)
{
    return run->pid && !run->has_exited && run->runner;
}

/* One search of /proc serves every run that has a keeper of its own. */
static void sample(struct guest_timer *timer)
{
    uint64_t began = monotonic_ms();
    size_t count = 0;
    struct guest_run *run;
    DL_FOREACH (live_runs, run)
        count += is_sampled(run);
    if (count == 0)
        return;
    cleanup_free struct keeper_total *each = xcalloc(count, sizeof *each);
    struct keeper_totals totals = { each };
    DL_FOREACH (live_runs, run) {
        uint64_t bytes =
            is_sampled(run) && run->shell ? run->runner->measure(run).resident_bytes : 0;
        run->peak_together = MAX(run->peak_together, bytes);
        if (is_sampled(run) && !run->shell)
            each[totals.count++] = (struct keeper_total){ keeper_pid(run->keeper), run };
    }
    qsort(each, totals.count, sizeof *each, by_pid);
    if (totals.count)
        process_tree_usage(&(struct process_tree){
            .root = getpid(), .includes = add_process, .context = &totals });
    for (size_t i = 0; i < totals.count; i++)
        each[i].run->peak_together = MAX(each[i].run->peak_together, each[i].bytes);

    uint64_t now = monotonic_ms();
    least_pause_ms = MAX(PAUSE_MIN_MS, PAUSES_PER_SAMPLE * MIN(now - began, PAUSE_MAX_MS / 10));
    timer_start(timer, MAX(least_pause_ms, MIN((now - last_start_at) / 10, PAUSE_MAX_MS)), sample);
}

void peaks_note_start(void)
{
    uint64_t pause_ms = MAX(least_pause_ms, PAUSE_MIN_MS);
    last_start_at = monotonic_ms();
    if (!next_sample.fire || next_sample.due > last_start_at + pause_ms)
        timer_start(&next_sample, pause_ms, sample);
}
