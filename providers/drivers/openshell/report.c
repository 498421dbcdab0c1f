/* What the gateway says of its sandboxes. */
#include "journal/state.h"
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

const char *report_text(const json_t *report, const char *key)
{
    const char *text = json_string_value(json_object_get(report, key));
    return text ? text : "";
}

int report_check(const json_t *report, struct error *err)
{
    static const char *const required[] = { "id", "name", "phase" };
    for_each_row (key, required)
        if (!*report_text(report, *key))
            return error_set(err, EREMOTEIO, "openshell described a sandbox without its %s", *key);
    if (*report_text(report, "name") == '-') /* it would be taken for a flag */
        return error_set(err, EREMOTEIO, "openshell gave a name that no sandbox can have");
    return 0;
}

/* Names are used again. After a create that was cut short, there is only the label to go by. */
bool report_is_of(const json_t *report, const struct sandbox *sandbox)
{
    if (sandbox->id)
        return streq(report_text(report, "id"), sandbox->id);
    return streq(report_text(json_object_get(report, "labels"), OWNER_LABEL), state_owner());
}

bool report_has_phase(const json_t *report, const char *phase)
{
    return streq(report_text(report, "phase"), phase);
}

void report_keep_facts(struct sandbox *sandbox, json_t *report)
{
    const char *time = report_text(report, "created_at");
    if (strlen(time) == strlen("YYYY-MM-DD HH:MM:SS"))
        json_object_set_new(sandbox->facts, "created_at",
                            json_sprintf("%.10sT%sZ", time, time + 11));
    if (json_is_object(json_object_get(report, "labels")))
        json_object_set(sandbox->facts, "labels", json_object_get(report, "labels"));
    if (json_object_get(sandbox->memo, "limits"))
        json_object_set(sandbox->facts, "limits", json_object_get(sandbox->memo, "limits"));
    json_object_set(sandbox->facts, "provider", report);
}

static void observe(struct sandbox *sandbox, json_t *report)
{
    struct phase found = { "", SB_CREATING, true, "the gateway does not know its phase" };
    for_each_row (phase, phases)
        if (report_has_phase(report, phase->name))
            found = *phase;
    report_keep_facts(sandbox, report);
    sandbox->is_in_transit = found.is_passing;
    if (!found.is_passing || !sandbox->observed_at)
        sandbox_observe(sandbox, found.state, found.reason);
}

static void on_inspected(struct errand *errand, const struct error *err, json_t *report)
{
    if (!err)
        observe(errand->sandbox, report);
    errand_end(errand, err);
}

void openshell_inspect(struct job *job)
{
    errand_get(errand_start(job), on_inspected);
}

static void believe_listing(struct errand *errand)
{
    struct provider *provider = errand->job->provider;
    const char *name;
    json_t *report;
    json_object_foreach (errand->listed, name, report) {
        struct sandbox *sandbox = sandbox_find(provider, name);
        if (sandbox && sandbox->state != SB_GONE && gateway_differs(sandbox))
            continue;
        if ((sandbox = provider_saw(provider, name, report_text(report, "id")))) {
            gateway_pin(sandbox);
            observe(sandbox, report);
        }
    }
}

static int keep_page(struct errand *errand, json_t *reports, struct error *err)
{
    size_t i;
    json_t *report;
    if (!json_is_array(reports))
        return error_set(err, EREMOTEIO, "openshell answered with no list of sandboxes");
    if (++errand->pages > PAGES_LIMIT)
        return error_set(err, EREMOTEIO, "openshell's list has over %d pages", PAGES_LIMIT);
    json_array_foreach (reports, i, report) {
        if (report_check(report, err) < 0)
            return -1;
        json_object_set(errand->listed, report_text(report, "name"), report);
    }
    return 0;
}

/* 0.0.x answers with a bare array and takes an offset; 0.1.x has an object and a token. */
static void on_page(struct errand *errand, const struct error *err, struct span output)
{
    struct error failure;
    json_auto_t *page = err ? NULL : openshell_parse(output, &failure);
    json_t *reports = json_is_array(page) ? page : json_object_get(page, "sandboxes");
    if (!page || keep_page(errand, reports, &failure) < 0) {
        failure = err ? *err : failure;
        failure.code = failure.code == ENODEV ? EREMOTEIO : failure.code;
        errand_end(errand, &failure);
        return;
    }
    cleanup_free char *limit = xasprintf("--limit=%d", PAGE);
    cleanup_free char *offset = xasprintf("--offset=%zu", json_object_size(errand->listed));
    cleanup_free char *token = xasprintf("--page-token=%s", report_text(page, "next_page_token"));
    if (json_array_size(page) >= (errand->pages == 1 ? FIRST_PAGE : PAGE)) {
        errand_ask(errand, ARGS("sandbox", "list", "-o", "json", limit, offset), on_page);
    } else if (*report_text(page, "next_page_token")) {
        errand_ask(errand, ARGS("sandbox", "list", "-o", "json", token), on_page);
    } else {
        believe_listing(errand);
        errand_end(errand, NULL);
    }
}

void openshell_list(struct job *job)
{
    struct errand *errand = errand_start(job);
    errand->listed = json_object();
    errand_ask(errand, ARGS("sandbox", "list", "-o", "json"), on_page);
}
