/* A run in memory, and what its files say. */
#include "providers/runs/run.h"

#include "providers/sandbox/journal.h"

struct run *run_find(struct sandbox *sandbox, const char *id)
{
    struct run *run;
    HASH_FIND_STR(roster_of(sandbox)->runs, id, run);
    return run;
}

struct run *run_add(struct sandbox *sandbox, const char *id, struct error *err)
{
    struct roster *roster = roster_of(sandbox);
    if (!sandbox->is_listed) {
        error_format(err, ENODEV, "%s is gone", sandbox->path);
        return NULL;
    }
    if ((!sandbox->is_recorded && sandbox_save(sandbox, err) < 0) ||
        !sandbox_journal(sandbox, err) || capture_make_files(sandbox->journal, id, err) < 0)
        return NULL;

    struct run *run = NEW(struct run);
    run->sandbox = sandbox_ref(sandbox);
    run->id = xstrdup(id);
    run->references = 1;
    run->token = random_id();
    run->is_listed = true;
    run->size_at_end[STDOUT] = run->size_at_end[STDERR] = INT64_MAX;
    run->is_main = streq(id, "main");
    HASH_ADD_KEYPTR(hh, roster->runs, run->id, strlen(id), run);
    run->output_size = stored_output(sandbox, id);
    run_weigh(run);
    /* A longer number is just a name, or one mkdir could use the numbers up. */
    if (strlen(id) <= 15 && !id[strspn(id, "0123456789")])
        roster->last_number = MAX(roster->last_number, strtoull(id, NULL, 10));
    return run;
}

struct run *run_ref(struct run *run)
{
    run->references++;
    return run;
}

void run_unref(struct run *run)
{
    if (--run->references > 0)
        return;
    for_each_row (draft, run->draft)
        buf_free(draft);
    buf_free(&run->env_names);
    free((char *)run->end.reason);
    free(run->shell);
    free(run->last_error);
    free(run->id);
    sandbox_unref(run->sandbox);
    free(run);
}

static bool is_unfinished(const struct run *run)
{
    return run->is_listed && run->phase != RUN_NEW && !run->is_done && !run->is_main;
}

static void find_last(struct roster *roster)
{
    roster->last = NULL;
    for (struct run *run = roster->runs; run; run = run->hh.next)
        if (run->order && (!roster->last || run->order > roster->last->order))
            roster->last = run;
}

void run_enter(struct run *run, enum run_phase phase)
{
    struct roster *roster = roster_of(run->sandbox);
    roster->unfinished -= is_unfinished(run);
    run->phase = phase;
    roster->unfinished += is_unfinished(run);
    if (phase == RUN_NEW && run->order) {
        run->order = 0;
        find_last(roster);
    } else if (phase != RUN_NEW && run->is_listed) {
        if (!run->order)
            run->order = run->is_main ? 1 : MAX(roster->last_order, 1) + 1;
        roster->last_order = MAX(roster->last_order, run->order);
        if (!roster->last || run->order >= roster->last->order)
            roster->last = run;
    }
}

void run_mark_done(struct run *run)
{
    struct roster *roster = roster_of(run->sandbox);
    roster->unfinished -= is_unfinished(run);
    run->is_done = true;
    run->end.processes_left = 0;
    sandbox_note_use(run->sandbox);
}

void run_changed(struct run *run)
{
    op_finish_all(&run->watchers, NULL);
}

void run_set_error(struct run *run, const struct error *err)
{
    set_string(&run->last_error, err->text);
    sandbox_set_error(run->sandbox, err);
}

void run_event(struct run *run, const char *type, json_t *details)
{
    struct journal *journal = run->sandbox->journal;
    struct error err;
    journal_event(journal, run->id, run->is_listed ? &run->events : NULL, type, details);
    if (journal_commit(journal, &err) < 0)
        run_set_error(run, &err);
}

void run_unlist(struct run *run)
{
    struct roster *roster = roster_of(run->sandbox);
    roster->unfinished -= is_unfinished(run);
    run->is_listed = false;
    HASH_DEL(roster->runs, run);
    run_weigh(run);
    if (roster->last == run)
        find_last(roster);
    run_unfollow(run);
    timer_stop(&run->resave);
    run_changed(run);
    run_unref(run);
}

const char *const outcome_names[OUTCOME_LOST + 1] = {
    [0] = "",
    [OUTCOME_EXITED] = "exited",
    [OUTCOME_KILLED] = "killed",
    [OUTCOME_TIMED_OUT] = "timed-out",
    [OUTCOME_FAILED] = "failed",
    [OUTCOME_LOST] = "lost",
};

const char *run_status(const struct run *run)
{
    if (run->phase == RUN_ENDED)
        return outcome_names[run->end.outcome];
    return run->phase == RUN_RUNNING ? "running" : "new";
}

json_t *run_exit_json(const struct run *run)
{
    if (run->phase != RUN_ENDED)
        return json_null();
    return run->end.outcome >= OUTCOME_FAILED ? json_string(run_status(run))
                                              : json_integer(run->end.exit);
}

void run_render_exit(const struct run *run, struct buf *out)
{
    if (run->phase == RUN_ENDED && run->end.outcome >= OUTCOME_FAILED)
        buf_puts(out, run_status(run));
    else if (run->phase == RUN_ENDED)
        buf_printf(out, "%u", run->end.exit);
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
    struct usage usage = { .measured_at = realtime_ns() };
    usage.user_us = get_u64(&in);
    usage.system_us = get_u64(&in);
    usage.memory = get_u64(&in);
    if (!err && !in.bad)
        run->usage = usage;
    run->is_measuring = false;
    run_unref(run);
}

void run_measure(struct run *run)
{
    const int64_t second = 1000000000;
    if (run->phase != RUN_RUNNING || run->is_main || run->is_measuring ||
        !link_is_up(run->sandbox->link) || realtime_ns() - run->usage.measured_at < second)
        return;
    run->is_measuring = true;
    run_call(run, SERVICE_USAGE, NO_BYTES, op_then(on_measured, run_ref(run)));
}

static json_t *count_if(bool is_known, uint64_t count)
{
    return is_known ? json_integer((json_int_t)(count & INT64_MAX)) : json_null();
}

json_t *run_info(const struct run *run)
{
    const struct run_end *end = &run->end;
    bool has_ended = run->phase == RUN_ENDED;
    bool is_measured =
        has_ended ? end->outcome < OUTCOME_FAILED && !run->is_main : run->usage.measured_at > 0;
    uint64_t user_us = has_ended ? end->user_us : run->usage.user_us;
    uint64_t system_us = has_ended ? end->system_us : run->usage.system_us;
    cleanup_buf struct buf command = { 0 };
    run_describe(run, &command);
    return json_pack(
        "{s:s, s:s, s:o, s:o, s:o, s:o, s:s?, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "id",
        run->id, "status", run_status(run), "exit", run_exit_json(run), "command",
        json_from_text(buf_span(&command)), "pid", count_if(run->pid, run->pid), "signal",
        count_if(has_ended && end->signal, end->signal), "reason", has_ended ? end->reason : NULL,
        "started_at", json_time(run->started_at), "ended_at", json_time(has_ended ? end->time : 0),
        "cpu_user_ms", count_if(is_measured, user_us / 1000), "cpu_system_ms",
        count_if(is_measured, system_us / 1000), "peak_memory",
        count_if(has_ended && end->peak_bytes, end->peak_bytes), "memory",
        count_if(!has_ended && is_measured, run->usage.memory), "measured_at",
        json_time(has_ended ? 0 : run->usage.measured_at), "processes_left",
        count_if(has_ended, end->processes_left));
}
