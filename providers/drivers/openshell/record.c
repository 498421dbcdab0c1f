/* What the gateway says of its sandboxes. */
#include "providers/drivers/openshell/openshell.h"

enum {
    FIRST_PAGE = 100, /* what 0.0.x gives unasked */
    PAGE = 1000,
    PAGES_LIMIT = 200,
};

/* A passing phase leaves a known state alone: a live sandbox can drop back to Provisioning. */
static const struct phase {
    const char *name;
    enum sandbox_state state;
    bool is_passing;
    const char *reason;
} phases[] = {
    { "Ready", SB_RUNNING },
    { "Stopped", SB_STOPPED },
    { "Completed", SB_STOPPED, false, "its main process has ended" },
    { "Error", SB_FAILED, false, "it did not start, or its main process has ended" },
    { "Deleting", SB_DESTROYING },
    { "Provisioning", SB_CREATING, true },
    { "Starting", SB_CREATING, true },
    { "Stopping", SB_STOPPED, true, "it is still stopping" },
};

struct gateway_query {
    record_fn *on_record;
    outcome_fn *on_listed;
    json_t *listed; /* records by name */
    size_t pages;
};

static void release_query(struct gateway_query *query)
{
    json_decref(query->listed);
}

static TASK_VARIABLES(query_of, struct gateway_query, release_query);

static int check_record(const json_t *record, struct error *err)
{
    static const char *const required[] = { "id", "name", "phase" };
    for_each_row (key, required)
        if (!*dig_text(record, *key))
            return error_set(err, EREMOTEIO, "openshell described a sandbox without its %s", *key);
    if (*dig_text(record, "name") == '-') /* it would be taken for a flag */
        return error_set(err, EREMOTEIO, "openshell gave a name that no sandbox can have");
    return 0;
}

static bool is_ours(const json_t *record)
{
    return streq(dig_text(json_object_get(dig(record, "labels"), OWNER_LABEL), ""), mount_owner());
}

static struct sandbox_report report_of(const struct sandbox *sandbox, const json_t *record)
{
    struct phase found = { "", SB_CREATING, true, "the gateway does not know its phase" };
    for_each_row (phase, phases)
        if (streq(dig_text(record, "phase"), phase->name))
            found = *phase;
    struct sandbox_report report = {
        .state = found.state,
        .reason = found.reason,
        .is_passing = found.is_passing,
        .is_in_transit = found.is_passing,
        .can_restart = found.state == SB_FAILED,
        .labels = dig(record, "labels"),
        .record = record,
    };
    parse_timestamp(dig_text(record, "created_at"), &report.created_at, &(struct error){ 0 });
    /* The gateway reports no limits, but it has been seen to enforce those that we asked for. */
    if (is_ours(record)) {
        report.limits.millicpus = options_number(sandbox_options(sandbox), "cpus", 0);
        report.limits.memory = options_number(sandbox_options(sandbox), "memory", 0);
    }
    return report;
}

void openshell_describe(struct sandbox *sandbox, const json_t *record)
{
    struct sandbox_report report = report_of(sandbox, record);
    sandbox_describe(sandbox, &report);
}

static void tell_core(struct sandbox *sandbox, const json_t *record)
{
    struct sandbox_report report = report_of(sandbox, record);
    sandbox_report(sandbox, &report);
}

static int keep_page(struct gateway_query *query, json_t *records, struct error *err)
{
    size_t i;
    json_t *record;
    if (!json_is_array(records))
        return error_set(err, EREMOTEIO, "openshell answered with no list of sandboxes");
    if (++query->pages > PAGES_LIMIT)
        return error_set(err, EREMOTEIO, "openshell's list has over %d pages", PAGES_LIMIT);
    json_array_foreach (records, i, record) {
        if (check_record(record, err) < 0)
            return -1;
        json_object_set(query->listed, dig_text(record, "name"), record);
    }
    return 0;
}

/* 0.0.x answers with a bare array and takes an offset; 0.1.x has an object and a token. */
static void on_page(struct task *task, const struct error *err, struct span output)
{
    struct gateway_query *query = query_of(task);
    struct error failure;
    json_auto_t *page = err ? NULL : openshell_parse(output, &failure);
    json_t *records = json_is_array(page) ? page : dig(page, "sandboxes");
    if (!page || keep_page(query, records, &failure) < 0) {
        failure = err ? *err : failure;
        failure.code = failure.code == ENODEV ? EREMOTEIO : failure.code;
        query->on_listed(task, &failure);
        return;
    }
    cleanup_free char *limit = xasprintf("--limit=%d", PAGE);
    cleanup_free char *offset = xasprintf("--offset=%zu", json_object_size(query->listed));
    cleanup_free char *token = xasprintf("--page-token=%s", dig_text(page, "next_page_token"));
    if (json_array_size(page) >= (query->pages == 1 ? FIRST_PAGE : PAGE))
        openshell_ask(task, ARGS("sandbox", "list", "-o", "json", limit, offset), on_page);
    else if (*dig_text(page, "next_page_token"))
        openshell_ask(task, ARGS("sandbox", "list", "-o", "json", token), on_page);
    else
        query->on_listed(task, NULL);
}

static void list_every_page(struct task *task, outcome_fn *then)
{
    struct gateway_query *query = query_of(task);
    json_decref(query->listed);
    *query = (struct gateway_query){ query->on_record, then, json_object() };
    openshell_ask(task, ARGS("sandbox", "list", "-o", "json"), on_page);
}

/* Names are used again. After a create that was cut short, there is only the label to go by. */
static void pass_if_same(struct task *task, json_t *record)
{
    const char *id = sandbox_id(task->sandbox);
    if (id ? streq(dig_text(record, "id"), id) : is_ours(record))
        query_of(task)->on_record(task, NULL, record);
    else
        query_of(task)->on_record(task, ERROR(ENODEV, "another sandbox now has its name"), NULL);
}

static void pick_from_listing(struct task *task, const struct error *err)
{
    const struct gateway_query *query = query_of(task);
    json_t *record = json_object_get(query->listed, sandbox_native_name(task->sandbox));
    if (record && !err)
        pass_if_same(task, record);
    else
        query->on_record(task, err ?: ERROR(ENODEV, "the gateway does not list it"), NULL);
}

/* `get` also loads the sandbox's policy, and fails if that has become invalid. `list` does not. */
static bool is_about_policy(const struct error *err)
{
    return (err->code == EREMOTEIO || err->code == EINVAL) &&
           (strcasestr(err->text, "policy") || strcasestr(err->text, "FailedPrecondition") ||
            strcasestr(err->text, "not in a state required"));
}

static void on_got(struct task *task, const struct error *err, struct span output)
{
    struct error failure;
    json_auto_t *record = err ? NULL : openshell_parse(output, &failure);
    if (err && is_about_policy(err))
        list_every_page(task, pick_from_listing);
    else if (!record || check_record(record, &failure) < 0)
        query_of(task)->on_record(task, err ?: &failure, NULL);
    else
        pass_if_same(task, record);
}

void openshell_get(struct task *task, record_fn *then)
{
    const char *name = sandbox_native_name(task->sandbox);
    query_of(task)->on_record = then;
    openshell_ask(task, ARGS("sandbox", "get", name, "-o", "json"), on_got);
}

static void on_inspected(struct task *task, const struct error *err, json_t *record)
{
    if (err)
        task_end(task, err);
    else
        tell_core(task->sandbox, record);
}

static void inspect(struct task *task)
{
    openshell_get(task, on_inspected);
}

JOB(openshell_inspect, inspect)

static void report_listing(struct task *task, const struct error *err)
{
    const char *name;
    json_t *record;
    if (err) {
        task_end(task, err);
        return;
    }
    json_object_foreach (query_of(task)->listed, name, record) {
        struct sandbox *sandbox = sandbox_find(task->provider, name);
        if (sandbox && sandbox_state(sandbox) != SB_GONE && gateway_differs(sandbox))
            continue;
        if ((sandbox = provider_saw(task->provider, name, dig_text(record, "id")))) {
            gateway_pin(sandbox);
            tell_core(sandbox, record);
        }
    }
}

static void list(struct task *task)
{
    list_every_page(task, report_listing);
}

JOB(openshell_list, list)
