/* A run's record. It never holds the values of `env`. */
#include "common/file.h"
#include "journal/state.h"
#include "journal/step.h"
#include "providers/runs/run.h"
#include "providers/sandbox/records.h"

enum {
    RESAVE_MS = 1000
};

static const char *const phase_names[] = {
    [RUN_NEW] = "new",         [RUN_ADMITTED] = "submitted", [RUN_SUBMITTED] = "submitted",
    [RUN_RUNNING] = "running", [RUN_ENDED] = "ended",
};

static const char *const draft_keys[DRAFTS] = {
    [DRAFT_CMD] = "cmd",
    [DRAFT_ARGV] = "argv",
    [DRAFT_OPTIONS] = "options",
};

char *run_record_path(const struct run *run, const char *suffix)
{
    return xasprintf("records/%s/runs/%s.%s", run->sandbox->path, run->id, suffix);
}

static json_t *end_record(const struct run *run)
{
    const struct run_end *end = &run->end;
    return json_pack("{s:s, s:i, s:i, s:s?, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I}", "outcome",
                     outcome_names[end->outcome], "exit", end->exit, "signal", end->signal,
                     "reason", end->reason, "time", (json_int_t)end->time, "time_here",
                     (json_int_t)run->ended_here_at, "user_us", (json_int_t)end->user_us,
                     "system_us", (json_int_t)end->system_us, "peak_bytes",
                     (json_int_t)end->peak_bytes, "processes_left", (json_int_t)end->processes_left,
                     "stdout_size", (json_int_t)run->size_at_end[STDOUT], "stderr_size",
                     (json_int_t)run->size_at_end[STDERR]);
}

static json_t *to_record(const struct run *run)
{
    json_t *record = json_pack(
        "{s:s, s:b, s:I, s:I, s:I, s:I, s:I, s:o, s:o*}", "phase", phase_names[run->phase], "done",
        run->is_done, "token", (json_int_t)run->token, "order", (json_int_t)run->order,
        "output_limit", (json_int_t)run->output_limit, "pid", (json_int_t)run->pid, "started_at",
        (json_int_t)run->started_at, "env_names", json_from_bytes(buf_span(&run->env_names)), "end",
        run->phase == RUN_ENDED ? end_record(run) : NULL);
    for (int i = 0; i < DRAFTS; i++)
        if (draft_keys[i] && run->draft[i].len)
            json_object_set_new(record, draft_keys[i], json_from_bytes(buf_span(&run->draft[i])));
    return record;
}

static void weigh_record(struct run *run, const char *path)
{
    struct stat st = { 0 };
    fstatat(state_dir(), path, &st, 0);
    run->record_size = (uint64_t)st.st_size;
    run_weigh(run);
}

static void on_resave(struct timer *timer)
{
    struct error err;
    run_commit(container_of(timer, struct run, resave), &err);
}

int run_commit(struct run *run, struct error *err)
{
    cleanup_free char *path = run_record_path(run, "json");
    cleanup_free char *cursor = run_record_path(run, "cursor");
    if (run->is_listed)
        record_write(path, to_record(run));
    int result = journal_commit(run->sandbox->journal, err);
    weigh_record(run, path);
    if (result < 0 && run->is_listed)
        timer_start(&run->resave, RESAVE_MS, on_resave);
    else if (run->is_listed && run->is_done)
        unlinkat(state_dir(), cursor, 0);
    return result;
}

void run_keep(struct run *run)
{
    struct error err;
    if (run_commit(run, &err) < 0)
        run_set_error(run, &err);
}

void run_drop_record(struct run *run)
{
    static const char *const suffixes[] = { "json", "cursor" };
    step_forget();
    for_each_row (suffix, suffixes) {
        cleanup_free char *path = run_record_path(run, *suffix);
        unlinkat(state_dir(), path, 0);
    }
}

static void load_end(struct run *run, const json_t *end, int outcome)
{
    const char *reason = dig_text_or(end, "reason", NULL);
    run->ended_here_at = dig_number(end, "time_here", 0);
    run->size_at_end[STDOUT] = (uint64_t)dig_number(end, "stdout_size", 0);
    run->size_at_end[STDERR] = (uint64_t)dig_number(end, "stderr_size", 0);
    run->end = (struct run_end){
        .time = dig_number(end, "time", 0),
        .outcome = (uint8_t)outcome,
        .exit = (uint8_t)dig_number(end, "exit", 0),
        .signal = (uint8_t)dig_number(end, "signal", 0),
        .reason = reason ? xstrdup(reason) : NULL,
        .user_us = (uint64_t)dig_number(end, "user_us", 0),
        .system_us = (uint64_t)dig_number(end, "system_us", 0),
        .peak_bytes = (uint64_t)dig_number(end, "peak_bytes", 0),
        .processes_left = (uint32_t)dig_number(end, "processes_left", 0),
    };
}

static int load(struct sandbox *sandbox, const char *id, const char *path, struct error *err)
{
    cleanup_json json_t *record = record_read(path, err);
    if (!record)
        return -1;
    const json_t *end = json_object_get(record, "end");
    int phase = word_index(dig_text(record, "phase"), phase_names, ARRAY_LEN(phase_names));
    int outcome = word_index(dig_text(end, "outcome"), outcome_names, ARRAY_LEN(outcome_names));
    bool has_status =
        json_is_integer(json_object_get(end, "exit")) &&
        (uint64_t)(dig_number(end, "exit", 0) | dig_number(end, "signal", 0)) <= UINT8_MAX;
    if (phase < 0 || outcome < 0 || (phase == RUN_ENDED) != (outcome > 0) ||
        (outcome > 0 && !has_status))
        return error_set(err, EINVAL, "it is damaged: its phase and its end do not agree");
    struct run *run = run_add(sandbox, id, err);
    if (!run) { /* the record is sound, and stays */
        sandbox_set_error(sandbox, err);
        return 0;
    }
    run->token = (uint64_t)dig_number(record, "token", 0);
    run->order = (uint64_t)dig_number(record, "order", 0);
    run->output_limit = (uint64_t)dig_number(record, "output_limit", 0);
    run->pid = (uint32_t)dig_number(record, "pid", 0);
    run->started_at = dig_number(record, "started_at", 0);
    run->is_done = phase == RUN_ENDED && json_is_true(json_object_get(record, "done"));
    json_to_bytes(json_object_get(record, "env_names"), &run->env_names);
    run->is_env_lost = run->env_names.len > 0;
    for (int i = 0; i < DRAFTS; i++)
        if (draft_keys[i])
            json_to_bytes(json_object_get(record, draft_keys[i]), &run->draft[i]);
    if (outcome > 0)
        load_end(run, end, outcome);
    weigh_record(run, path);
    /* Only the guest knows whether one that was admitted reached it. */
    run_enter(run, phase == RUN_ADMITTED ? RUN_SUBMITTED : phase);
    return 0;
}

static int by_order(const struct run *a, const struct run *b)
{
    return (a->order > b->order) - (a->order < b->order);
}

void roster_load(struct sandbox *sandbox)
{
    cleanup_free char *dir = xasprintf("records/%s/runs", sandbox->path);
    cleanup_dir DIR *entries = open_dir(state_dir(), dir);
    roster_weigh_archives(sandbox);
    for (struct dirent *entry; entries && (entry = next_entry(entries));) {
        cleanup_free char *path = xasprintf("%s/%s", dir, entry->d_name);
        char *suffix = strrchr(entry->d_name, '.');
        struct error err;
        if (strchr(entry->d_name, '~')) /* a replacement that a crash cut short */
            unlinkat(state_dir(), path, 0);
        if (!suffix || !streq(suffix, ".json"))
            continue;
        *suffix = '\0';
        if (load(sandbox, entry->d_name, path, &err) < 0)
            report_damaged_record(path, &err);
    }
    HASH_SORT(roster_of(sandbox)->runs, by_order);
}
