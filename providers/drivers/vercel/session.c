/* What Vercel says of a sandbox and its session, and changes to the session. */
#include "providers/drivers/vercel/vercel.h"

#include <inttypes.h>

#define NS_PER_MS 1000000

enum {
    LEAST_EXTENSION_MS = 1000
};

const struct rest_status vercel_statuses[] = {
    { "running", SB_RUNNING },
    { "stopped", SB_STOPPED },
    { "stopping", SB_STOPPED, STATUS_IS_IN_TRANSIT },
    { "snapshotting", SB_STOPPED, STATUS_IS_IN_TRANSIT },
    { "failed", SB_FAILED, STATUS_CAN_RESTART },
    { "aborted", SB_FAILED, STATUS_CAN_RESTART },
    { 0 },
};

/* Vercel gives a sandbox no id, so its name and its time of creation stand for one. */
void vercel_read(struct rest_record *record)
{
    const json_t *sandbox = vercel_sandbox(record->json);
    record->name = dig_text(sandbox, "name");
    record->id = xasprintf("%s@%" PRId64, record->name, dig_number(sandbox, "createdAt", 0));
    record->status = dig_text(sandbox, "status");
    record->labels = dig(sandbox, "tags");
}

static int64_t session_end(const json_t *json)
{
    uint64_t ns = rest_amount(json, "session.createdAt", NS_PER_MS) +
                  rest_amount(json, "session.timeout", NS_PER_MS);
    return (int64_t)MIN(ns, INT64_MAX);
}

static const char *network_of(const json_t *holder)
{
    const char *mode = dig_text_or(holder, "networkPolicy.mode", "allow-all");
    return streq(mode, "deny-all") ? "none" : streq(mode, "allow-all") ? "outbound" : NULL;
}

void vercel_describe(const struct sandbox *sandbox, json_t *json, struct sandbox_report *report)
{
    json_t *described = (json_t *)vercel_sandbox(json), *memo = sandbox_memo(sandbox);
    if (session_end(json)) /* a listing has no sessions */
        json_object_set_new(memo, "session_end", json_integer(session_end(json)));
    if (report->state == SB_RUNNING)
        report->expires_at = dig_number(memo, "session_end", 0);
    report->image = dig_text_or(described, "image", dig_text_or(described, "runtime", NULL));
    report->created_at = (int64_t)rest_amount(described, "createdAt", NS_PER_MS);
    report->limits.millicpus = rest_amount(described, "vcpus", 1000);
    report->limits.memory = rest_amount(described, "memory", MIB);
    report->limits.network = network_of(described);
    report->record = described;
    json_object_del(described, "networkPolicy"); /* its rules may inject secret headers */
}

struct extension {
    int64_t ms;
    bool was_refused, was_granted;
};

static TASK_VARIABLES(extension_of, struct extension, NULL);

static step_fn ask_to_extend;

/* Vercel refuses to go past the plan's limit, and does not say where that is. Halving finds it. */
static void on_extended(struct task *task, struct http_reply *reply)
{
    struct extension *extension = extension_of(task);
    extension->was_refused |= reply->status == 400;
    extension->was_granted |= !reply->error.code;
    extension->ms /= 2;
    bool has_failed = reply->error.code && reply->status != 400;
    if (!has_failed && extension->was_refused && extension->ms >= LEAST_EXTENSION_MS)
        ask_to_extend(task);
    else if (has_failed || !extension->was_granted)
        task_end(task, &reply->error);
}

static void ask_to_extend(struct task *task)
{
    struct http_request request = {
        .json = json_pack("{s:I}", "duration", (json_int_t)extension_of(task)->ms),
        .takes_failure = true,
    };
    rest_call(task, &request, on_extended, "POST " SESSION_ROUTE("/extend-timeout"));
}

/* An extension adds to the time that is left, which another mount may have added to already. */
static void extend(struct task *task)
{
    int64_t missing_ms = (task->job->until - session_end(rest_record(task)->json)) / NS_PER_MS;
    extension_of(task)->ms = MAX(missing_ms + 1, LEAST_EXTENSION_MS);
    if (missing_ms >= 0)
        ask_to_extend(task);
}

JOB(vercel_renew, rest_fetch, rest_need_running, extend, rest_fetch)

json_t *vercel_policy(const struct options *options)
{
    const char *network = options_text(options, "network", NULL);
    if (!network)
        return NULL;
    return json_pack("{s:s}", "mode", streq(network, "none") ? "deny-all" : "allow-all");
}

void vercel_verify_network(struct task *task)
{
    const json_t *json = rest_record(task)->json;
    const char *wanted =
        options_text(task->job->changes ?: sandbox_options(task->sandbox), "network", NULL);
    const json_t *in_force = dig(json, rest_status_is(task, "running") ? "session" : "sandbox");
    if (wanted && (!streq(wanted, network_of(in_force) ?: "") ||
                   !streq(wanted, network_of(vercel_sandbox(json)) ?: "")))
        task_fail(task, EOPNOTSUPP, "Vercel did not put network into force as it was asked");
}

static void change_session(struct task *task)
{
    if (!network_of(vercel_sandbox(rest_record(task)->json)))
        task_fail(task, EOPNOTSUPP, "this sandbox has network rules, which the change would erase");
    else if (rest_status_is(task, "running|pending"))
        rest_call(task, &(struct http_request){ .json = vercel_policy(task->job->changes) }, NULL,
                  "POST " SESSION_ROUTE("/network-policy"));
}

/* This is for the sessions to come. */
static void change_sandbox(struct task *task)
{
    json_t *body = json_pack("{s:o}", "networkPolicy", vercel_policy(task->job->changes));
    rest_call(task, &(struct http_request){ .json = body }, NULL, "PATCH " SANDBOX_ROUTE(""));
}

JOB(vercel_set, rest_need_network_change, rest_fetch, change_session, change_sandbox, rest_fetch,
    vercel_verify_network)
