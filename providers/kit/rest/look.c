/* Asking the provider about one sandbox, or all of them. None of this wakes one. */
#include "providers/kit/rest/internal.h"

struct rest_look {
    outcome_fn *then;
    bool needs_proof;
    struct error absence; /* what the provider said, while its listing is searched */
    json_t *listed;       /* from that search: the subject's record, or else a namesake's */
};

static void release_look(struct rest_look *look)
{
    json_decref(look->listed);
}

static TASK_VARIABLES(look_of, struct rest_look, release_look);

bool rest_says_missing(const struct task *task, struct http_reply *reply)
{
    const struct rest_api *api = api_of(task);
    if (reply->error.code == ENODEV && api->says_missing && !api->says_missing(reply))
        reply->error.code = EREMOTEIO;
    return reply->error.code == ENODEV;
}

static void conclude(struct task *task, json_t *json)
{
    struct error err;
    look_of(task)->then(task, rest_take_record(task, json, &err) < 0 ? &err : NULL);
}

static void consider_listed(struct task *task, json_t *json)
{
    struct rest_look *look = look_of(task);
    cleanup_record struct rest_record record = { 0 };
    struct error err;
    if (rest_record_read(api_of(task), json, &record, &err) < 0) {
        task_end(task, &err);
    } else if (!rest_record_is_ending(&record) &&
               (subject_is(task, &record) ||
                (!look->listed && streq(record.name, rest_subject_name(task))))) {
        json_decref(look->listed);
        look->listed = json_incref(json);
    }
}

static void search(struct task *task, reply_fn *then)
{
    json_decref(steal(&look_of(task)->listed));
    rest_list_route(task, consider_listed, then, api_of(task)->search);
}

static void on_searched_by_name(struct task *task, struct http_reply *reply)
{
    struct rest_look *look = look_of(task);
    if (look->listed)
        conclude(task, look->listed);
    else
        look->then(task, ERROR(ENODEV, "%s has no sandbox of that name", api_of(task)->name));
}

static void on_absence_checked(struct task *task, struct http_reply *reply)
{
    struct rest_look *look = look_of(task);
    if (look->listed && rest_take_record(task, look->listed, &(struct error){ 0 }) == 0)
        look->then(task,
                   ERROR(EREMOTEIO, "%s, but it still lists the sandbox", look->absence.text));
    else
        look->then(task, &look->absence);
}

/* An unknown account or route is a 404 too. Where the words do not tell, the listing must agree. */
static void on_missing(struct task *task, const struct error *absence)
{
    const struct rest_api *api = api_of(task);
    struct rest_look *look = look_of(task);
    look->absence = *absence;
    if (look->needs_proof && api->search && !api->says_missing)
        search(task, on_absence_checked);
    else
        look->then(task, &look->absence);
}

/* A provider that is asked for a name may also take it for the start of an id. */
static bool is_of_another_name(const struct task *task, json_t *json)
{
    cleanup_record struct rest_record record = { 0 };
    return rest_record_read(api_of(task), json, &record, &(struct error){ 0 }) == 0 &&
           !subject_is(task, &record) && !streq(record.name, rest_subject_name(task));
}

static void on_answer(struct task *task, struct http_reply *reply)
{
    if (rest_says_missing(task, reply))
        on_missing(task, &reply->error);
    else if (reply->error.code)
        look_of(task)->then(task, &reply->error);
    else if (is_of_another_name(task, reply->json))
        on_missing(task, ERROR(ENODEV, "%s has no sandbox of that name", api_of(task)->name));
    else
        conclude(task, reply->json);
}

static void begin_look(struct task *task, outcome_fn *then, bool needs_proof)
{
    const struct rest_api *api = api_of(task);
    const char *route = subject_id(task) || !strstr(api->get, "{id}") ? api->get : api->get_by_name;
    struct http_request request = { .takes_failure = true, .rules = { { 404, ENODEV } } };
    look_of(task)->then = then;
    look_of(task)->needs_proof = needs_proof;
    subject_forget_record(task);
    if (route)
        rest_call_route(task, &request, on_answer, route);
    else
        search(task, on_searched_by_name);
}

void rest_look(struct task *task, outcome_fn *then)
{
    begin_look(task, then, false);
}

void rest_look_for_certain(struct task *task, outcome_fn *then)
{
    begin_look(task, then, true);
}

static void end_if_failed(struct task *task, const struct error *err)
{
    if (err && err->code == ENODEV)
        lag_note_deletion(task);
    if (err)
        task_end(task, err);
}

void rest_fetch(struct task *task)
{
    if (subject_may_exist(task))
        rest_look_for_certain(task, end_if_failed);
    else
        task_fail(task, ENODEV, "it was never made");
}

void rest_need_running(struct task *task)
{
    const struct rest_status *meaning = &rest_record(task)->meaning;
    if (meaning->traits & STATUS_IS_PASSING)
        rest_fail_by_status(task, EHOSTUNREACH, "it is not ready");
    else if (meaning->state == SB_DESTROYING)
        rest_fail_by_status(task, ENODEV, "it is being deleted");
    else if (meaning->state != SB_RUNNING && meaning->state != SB_STANDBY)
        rest_fail_by_status(task, EHOSTDOWN, "it is not running");
}

static void report_subject(struct task *task)
{
    rest_record_tell(rest_record(task), task->sandbox, sandbox_report);
}

JOB(rest_inspect, rest_fetch, report_subject)

static const char *name_to_list(const struct task *task, const struct rest_record *record)
{
    if (!api_of(task)->names_may_repeat)
        return record->name;
    const struct sandbox *holder = sandbox_find(task->provider, record->name);
    bool is_taken = holder && sandbox_state(holder) != SB_GONE && sandbox_id(holder) &&
                    !streq(sandbox_id(holder), record->id);
    return is_taken || sandbox_find(task->provider, record->id) ? record->id : record->name;
}

/* One that is being deleted is left out. The core asks after those that it has on record. */
static void report_listed(struct task *task, json_t *json)
{
    cleanup_record struct rest_record record = { 0 };
    struct error err;
    if (rest_record_read(api_of(task), json, &record, &err) < 0) {
        task_end(task, &err);
        return;
    }
    if (rest_record_is_ending(&record) || lag_is_deleted(task, &record))
        return;
    struct sandbox *sandbox = provider_saw(task->provider, name_to_list(task, &record), record.id);
    if (sandbox && !lag_is_outdated(&record, sandbox))
        rest_record_tell(&record, sandbox, sandbox_report);
}

void rest_report_all(struct task *task)
{
    rest_list_route(task, report_listed, NULL, api_of(task)->list);
}

JOB(rest_list, rest_report_all)

void rest_relist(struct task *task)
{
    provider_changed(task->provider);
}
