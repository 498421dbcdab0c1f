#include "providers/runs/info.h"

#include "providers/link/link.h"
#include "providers/runs/kill.h"

const char *const outcome_names[OUTCOME_LOST + 1] = {
    [0] = "",
    [OUTCOME_EXITED] = "exited",
    [OUTCOME_KILLED] = "killed",
    [OUTCOME_TIMED_OUT] = "timed-out",
    [OUTCOME_FAILED] = "failed",
    [OUTCOME_LOST] = "lost",
};

json_t *end_exit_json(const struct run_end *end)
{
    return end->outcome >= OUTCOME_FAILED ? json_string(outcome_names[end->outcome])
                                          : json_integer(end->exit);
}

void end_render_exit(const struct run_end *end, struct buf *out)
{
    if (end->outcome >= OUTCOME_FAILED)
        buf_puts(out, outcome_names[end->outcome]);
    else
        buf_printf(out, "%u", end->exit);
}

const char *run_status(const struct run *run)
{
    if (run_has_ended(run))
        return outcome_names[run->end.outcome];
    return run_has_started(run) ? "running" : "new";
}

void run_render_exit(const struct run *run, struct buf *out)
{
    if (run_has_ended(run))
        end_render_exit(&run->end, out);
}

void run_describe(const struct run *run, struct buf *out)
{
    cleanup_buf struct buf list = { 0 };
    buf_add_span(out, text_trim(buf_span(&run->draft[DRAFT_CMD])));
    buf_add_span(&list, buf_span(&run->draft[DRAFT_ARGV]));
    if (list.len && list.data[list.len - 1] != '\0')
        buf_putc(&list, '\0');
    struct span rest = buf_span(&list);
    for (const char *word; (word = list_next(&rest));) {
        buf_quote(out, word);
        buf_puts(out, rest.len ? " " : "");
    }
}

static void on_measured(void *context, const struct error *err, struct span result)
{
    struct run *run = context;
    struct reader in = { .rest = result };
    struct run_usage usage = { .measured_at = realtime_ns() };
    usage.user_us = get_u64(&in);
    usage.system_us = get_u64(&in);
    usage.memory = get_u64(&in);
    if (!err && !in.bad)
        run->usage = usage;
    run->usage.is_asked_for = false;
    run_unref(run);
}

void run_measure(struct run *run)
{
    const int64_t second = 1000000000;
    if ((run->phase != RUN_RUNNING && run->phase != RUN_LINGERING) || run_is_main(run) ||
        run->usage.is_asked_for || !link_is_up(run->sandbox->link) ||
        realtime_ns() - run->usage.measured_at < second)
        return;
    run->usage.is_asked_for = true;
    run_call(run, SERVICE_USAGE, NO_BYTES, op_then(on_measured, run_ref(run)));
}

static json_t *count_if(bool is_known, uint64_t count)
{
    return is_known ? json_integer((json_int_t)(count & INT64_MAX)) : json_null();
}

static json_t *describe(const struct run *run, enum run_phase phase)
{
    const struct run_end *end = &run->end;
    const struct run_usage *usage = &run->usage;
    bool has_ended = phase_shows_exit(phase);
    bool is_measured = usage->measured_at > 0 && phase != RUN_DONE;
    bool has_times = has_ended ? end->outcome < OUTCOME_FAILED && !run_is_main(run) : is_measured;
    cleanup_buf struct buf command = { 0 };
    run_describe(run, &command);
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        { "id", json_string(run->id) },
        { "sandbox", json_string(run->sandbox->path) },
        { "status", json_string(has_ended ? outcome_names[end->outcome] : run_status(run)) },
        { "exit", has_ended ? end_exit_json(end) : NULL },
        { "command", json_from_text(buf_span(&command)) },
        { "pid", count_if(run->pid, run->pid) },
        { "signal", count_if(has_ended && end->signal, end->signal) },
        { "reason", has_ended && end->reason ? json_string(end->reason) : NULL },
        { "started_at", json_time(run->started_at) },
        { "ended_at", json_time(has_ended ? end->time : 0) },
        { "cpu_user_ms", count_if(has_times, (has_ended ? end->user_us : usage->user_us) / 1000) },
        { "cpu_system_ms",
          count_if(has_times, (has_ended ? end->system_us : usage->system_us) / 1000) },
        { "peak_memory", count_if(has_ended && end->peak_bytes, end->peak_bytes) },
        { "memory", count_if(is_measured, usage->memory) },
        { "measured_cpu_ms", count_if(is_measured, (usage->user_us + usage->system_us) / 1000) },
        { "measured_at", json_time(is_measured ? usage->measured_at : 0) },
        { "processes_left", count_if(has_ended, phase == RUN_DONE ? 0 : end->processes_left) },
    };
    json_t *info = json_object();
    for_each_row (field, fields)
        json_object_set_new(info, field->key, field->value ?: json_null());
    return info;
}

json_t *run_info(const struct run *run)
{
    return describe(run, run->phase);
}

json_t *run_final_info(const struct run *run)
{
    return describe(run, phase_after(run->phase, ON_END_RECORDED));
}
