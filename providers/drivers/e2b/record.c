/*
 * What E2B says of a sandbox. Its "paused" is three of our states, which the memo tells apart:
 * `stopped` after ctl/stop, `standby` if the lease ran out, and otherwise `paused`.
 */
#include "providers/drivers/e2b/e2b.h"

#define CLOCK_SLACK_NS INT64_C(500000000)

void e2b_read(struct rest_record *record)
{
    record->id = xstrdup(dig_text(record->json, "sandboxID"));
    record->status = dig_text(record->json, "state");
    record->labels = dig(record->json, "metadata");
    record->name = dig_text_or(json_object_get(record->labels, NAME_LABEL), "", record->id);
}

/* The `endAt` of a paused sandbox is when it was paused. */
static bool has_run_out(const struct sandbox *sandbox, const json_t *record)
{
    int64_t lease_end = dig_number(sandbox_memo(sandbox), "lease_end", 0);
    return lease_end && streq(dig_text(record, "state"), "paused") &&
           MIN(rest_time(record, "endAt"), realtime_ns()) >= lease_end - CLOCK_SLACK_NS;
}

void e2b_describe(const struct sandbox *sandbox, json_t *record, struct sandbox_report *report)
{
    json_t *memo = sandbox_memo(sandbox);
    if (report->state == SB_RUNNING) {
        report->expires_at = rest_time(record, "endAt");
        json_object_set_new(memo, "lease_end", json_integer(report->expires_at));
        json_object_del(memo, "is_stopped");
    } else if (has_run_out(sandbox, record)) {
        report->state = SB_STANDBY;
    } else if (report->state == SB_PAUSED && dig_flag(memo, "is_stopped")) {
        report->state = SB_STOPPED;
    }
    report->image = dig_text_or(record, "alias", dig_text(record, "templateID"));
    if (!sandbox_created_at(sandbox)) /* a resume changes it */
        report->created_at = rest_time(record, "startedAt");
    report->limits = (struct limits){
        .millicpus = rest_amount(record, "cpuCount", 1000),
        .memory = rest_amount(record, "memoryMB", MIB),
        .disk = rest_amount(record, "diskSizeMB", MIB),
        .network = options_text(sandbox_options(sandbox), "network", NULL),
    };
    json_object_del(record, "envdAccessToken");
    json_object_del(record, "trafficAccessToken");
    json_object_del(record, "network"); /* its rules may inject secret headers */
}

void e2b_wake(struct task *task)
{
    static step_fn *const resume[] = { rest_ask_to_start, rest_await_change, NULL };
    if (has_run_out(rest_subject(task), rest_record(task)->json))
        task_enter(task, resume);
}
