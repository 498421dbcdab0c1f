#include "providers/runs/record.h"

#include "common/file.h"
#include "journal/journal.h"
#include "journal/state.h"
#include "providers/runs/announce.h"
#include "providers/runs/info.h"
#include "providers/runs/quota.h"
#include "providers/runs/roster.h"
#include "providers/runs/transient.h"
#include "providers/sandbox/records.h"

enum {
    RESAVE_MS = 1000
};

/* A record has only the phases that a later mount can go on from. */
enum recorded_phase {
    RECORDED_NEW,
    RECORDED_SUBMITTED, /* only the guest knows whether it has arrived */
    RECORDED_RUNNING,
    RECORDED_ENDED,
};

static const char *const phase_names[] = { "new", "submitted", "running", "ended" };
static const char *const unannounced_keys[ANNOUNCEMENTS] = { "unannounced_start",
                                                             "unannounced_end" };

static const struct recorded_flag {
    const char *key;
    enum run_flag flag;
} recorded_flags[] = { { "attended", RUN_ATTENDED }, { "transient", RUN_TRANSIENT } };

static const char *const draft_keys[DRAFTS] = {
    [DRAFT_CMD] = "cmd",
    [DRAFT_ARGV] = "argv",
    [DRAFT_OPTIONS] = "options",
};

char *run_record_path(const struct run *run, const char *suffix)
{
    return xasprintf("records/%s/runs/%s.%s", run->sandbox->path, run->id, suffix);
}

static void set_unless_zero(json_t *record, const char *key, uint64_t number)
{
    if (number)
        json_object_set_new(record, key, json_integer((json_int_t)number));
}

static json_t *end_record(const struct run *run, enum run_phase phase)
{
    const struct run_end *end = &run->end;
    json_t *record = json_pack(
        "{s:s, s:i, s:i, s:s?, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I}", "outcome",
        outcome_names[end->outcome], "exit", end->exit, "signal", end->signal, "reason",
        end->reason, "time", (json_int_t)end->time, "time_here", (json_int_t)run->ended_here_at,
        "user_us", (json_int_t)end->user_us, "system_us", (json_int_t)end->system_us, "peak_bytes",
        (json_int_t)end->peak_bytes, "processes_left",
        (json_int_t)(phase == RUN_DONE ? 0 : end->processes_left), "stdout_size",
        (json_int_t)run->size_at_end[STDOUT], "stderr_size", (json_int_t)run->size_at_end[STDERR]);
    set_unless_zero(record, "missing_output", run->missing_output);
    return record;
}

static enum recorded_phase recorded_phase(const struct run *run, enum run_phase phase)
{
    if (phase == RUN_NEW)
        return RECORDED_NEW;
    if (phase_shows_exit(phase))
        return RECORDED_ENDED;
    return run_has_started(run) ? RECORDED_RUNNING : RECORDED_SUBMITTED;
}

/* Without its text, a record fits in the disk block that the run has had from the start. */
static json_t *to_record(const struct run *run, enum run_phase phase, bool has_text)
{
    json_t *record =
        json_pack("{s:s, s:b, s:I, s:I, s:I, s:I, s:I, s:o, s:o*}", "phase",
                  phase_names[recorded_phase(run, phase)], "done", phase == RUN_DONE, "token",
                  (json_int_t)run->token, "order", (json_int_t)run->order, "output_limit",
                  (json_int_t)run->output_limit, "pid", (json_int_t)run->pid, "started_at",
                  (json_int_t)run->started_at, "env_names",
                  json_from_bytes(has_text ? buf_span(&run->env_names) : NO_BYTES), "end",
                  phase_shows_exit(phase) ? end_record(run, phase) : NULL);
    set_unless_zero(record, "made_at", (uint64_t)run->made_at);
    for_each_row (row, recorded_flags)
        if (run->flags & row->flag)
            json_object_set_new(record, row->key, json_true());
    for (int i = 0; i < ANNOUNCEMENTS; i++)
        set_unless_zero(record, unannounced_keys[i], run->unannounced[i]);
    for (int i = 0; has_text && i < DRAFTS; i++)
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

struct record_saving {
    struct run *run;
    enum run_phase phase;
    char *path;
    bool must_fit; /* it tells of something that has happened, so a full disk cannot refuse it */
    bool has_text;
    struct error failure; /* the last */
};

/* One step: the record, which counts the announcement as made, and then that announcement. */
static bool save_step(struct record_saving *saving, enum announcement which, unsigned files)
{
    struct run *run = saving->run;
    run->unannounced[which] &= ~files;
    record_write(saving->path, to_record(run, saving->phase, saving->has_text));
    step_require(saving->must_fit);
    announcement_add(run, which, files);
    journal_commit(run->sandbox->journal, &saving->failure);
    run->unannounced[which] |= files & step_missed();
    return !step_was_refused();
}

/* Whether the record is stored, now or by an earlier step of this saving. */
static bool save(struct record_saving *saving)
{
    struct run *run = saving->run;
    bool is_stored = false, is_current = false;
    for (enum announcement which = 0; which < ANNOUNCEMENTS; which++) {
        unsigned files = announcement_due(run, which);
        if (!files)
            continue;
        if (!save_step(saving, which, files))
            return is_stored;
        is_stored = true;
        is_current = !(run->unannounced[which] & files);
    }
    return is_current || save_step(saving, ANNOUNCE_START, 0) || is_stored;
}

int run_commit_as(struct run *run, enum run_phase phase, struct error *err)
{
    if (!run->is_listed)
        return 0;
    cleanup_free char *path = run_record_path(run, "json");
    cleanup_free char *cursor = run_record_path(run, "cursor");
    struct record_saving saving = { run, phase, path,
                                    run_has_started(run) || phase_knows_end(phase), true };
    bool is_stored = save(&saving);
    if (!is_stored && saving.must_fit) {
        saving.has_text = false;
        is_stored = save(&saving);
    }
    weigh_record(run, path);
    if (saving.failure.code)
        timer_start(&run->resave, RESAVE_MS, on_resave);
    if (!is_stored) {
        *err = saving.failure;
        return -1;
    }
    if (saving.failure.code && !run->last_error)
        run_set_error(run, &saving.failure);
    if (phase == RUN_DONE)
        unlinkat(state_dir(), cursor, 0);
    return 0;
}

int run_commit(struct run *run, struct error *err)
{
    return run_commit_as(run, run->phase, err);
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
    run->missing_output = (uint64_t)dig_number(end, "missing_output", 0);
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
    if (phase < 0 || outcome < 0 || (phase == RECORDED_ENDED) != (outcome > 0) ||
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
    run->made_at = dig_number(record, "made_at", run->started_at);
    for_each_row (row, recorded_flags)
        run->flags |= json_is_true(json_object_get(record, row->key)) ? row->flag : 0;
    for (int i = 0; i < ANNOUNCEMENTS; i++)
        if (i == ANNOUNCE_START || phase == RECORDED_ENDED)
            run->unannounced[i] = dig_number(record, unannounced_keys[i], 0) & EVERY_JOURNAL_FILE;
    json_to_bytes(json_object_get(record, "env_names"), &run->env_names);
    for (int i = 0; i < DRAFTS; i++)
        if (draft_keys[i])
            json_to_bytes(json_object_get(record, draft_keys[i]), &run->draft[i]);
    if (outcome > 0)
        load_end(run, end, outcome);
    static const enum run_phase resumed[] = { RUN_NEW, RUN_SUBMITTED, RUN_RUNNING, RUN_LINGERING };
    bool is_done = phase == RECORDED_ENDED && json_is_true(json_object_get(record, "done"));
    run_resume(run, is_done ? RUN_DONE : resumed[phase]);
    weigh_record(run, path);
    if (run->unannounced[ANNOUNCE_START] || run->unannounced[ANNOUNCE_END])
        timer_start(&run->resave, 0, on_resave);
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
    struct roster *roster = roster_of(sandbox);
    struct run *run, *next;
    roster->changed_at = 0;
    HASH_ITER (hh, roster->runs, run, next) {
        roster->changed_at = MAX(roster->changed_at, run->made_at);
        transient_remove_if_over(run);
    }
}
