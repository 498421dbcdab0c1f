/* What the server says of its boxes. */
#include "providers/drivers/boxlite/boxlite.h"

#define PLACEMENT_NS (120 * INT64_C(1000000000))

const struct rest_status boxlite_statuses[] = {
    { "running", SB_RUNNING },
    { "paused", SB_RUNNING, STATUS_IS_PASSING }, /* for the moment that a snapshot takes */
    { "stopped", SB_STOPPED },
    { "stopping", SB_STOPPED, STATUS_IS_IN_TRANSIT, "it is still shutting down" },
    { "configured", SB_STOPPED, STATUS_IS_IN_TRANSIT, "it has not booted" },
    { "failed", SB_FAILED, STATUS_CAN_RESTART, "it did not boot" },
    { "unknown", SB_FAILED, 0, "it has lost track of the box" },
    { 0 },
};

void boxlite_read(struct rest_record *record)
{
    const json_t *box = record->json;
    record->status = dig_text(box, "status");
    if (!*record->status)
        return;
    record->id = xstrdup(dig_text(box, "box_id"));
    record->name = *dig_text(box, "name") ? dig_text(box, "name") : record->id;
    /* The hosted service calls a box "unknown" both before it is placed and after it has failed. */
    if (streq(record->status, "unknown") &&
        realtime_ns() - rest_time(box, "created_at") < PLACEMENT_NS)
        record->status = "unknown, so far";
    if (json_is_integer(dig(box, "exit_code")))
        record->detail =
            xasprintf("its first process exited with %d", (int)dig_number(box, "exit_code", 0));
}

void boxlite_describe(const struct sandbox *sandbox, json_t *box, struct sandbox_report *report)
{
    const struct options *options = sandbox_options(sandbox);
    report->is_passing |= report->state == SB_FAILED && sandbox_is_linked(sandbox);
    report->image = dig_text(box, "image");
    report->created_at = rest_time(box, "created_at");
    report->limits = (struct limits){
        .millicpus = rest_amount(box, "cpus", 1000),
        .memory = rest_amount(box, "memory_mib", MIB),
        .pids = boxlite_is_strict(options) ? MAXIMUM_PROCESSES : 0,
        .disk = options_number(options, "disk", 0),
        .network = boxlite_is_offline(options) ? "none" : options_text(options, "network", NULL),
        .profile = options_text(options, "profile", NULL),
    };
}

/* A gateway's 404, or one for a path that the server lacks, says nothing of any box. */
bool boxlite_says_missing(const struct http_reply *reply, const char *thing)
{
    const char *words = dig_text_or(reply->json, "error.message", dig_text(reply->json, "message"));
    return reply->status == 404 && strcasestr(words, "not found") && strcasestr(words, thing) &&
           !strstr(words, "/boxes");
}

JOB(boxlite_list, boxlite_learn_features, rest_report_all)

/* Only serve accepts the stop of a box that is "configured", and there it has never booted. */
static void end_if_never_booted(struct task *task)
{
    if (rest_status_is(task, "configured"))
        task_end(task, NULL);
}

JOB(boxlite_stop, rest_fetch, rest_ask_to_stop, end_if_never_booted, rest_await_change)
