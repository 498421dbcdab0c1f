/* Making a sandbox, anew or as a copy, whatever becomes of the request that asks for it. */
#include "providers/kit/rest/internal.h"

#include <inttypes.h>

struct rest_creation {
    struct error failure; /* of the request; code 0 if the provider accepted it */
};

static TASK_VARIABLES(creation_of, struct rest_creation, NULL);

/* For what takes a moment at the provider: a name to become free, or a new record to show. */
static bool is_patient(const struct task *task)
{
    return task_step_ms(task) < task->endpoint->timeout_ms / 2;
}

static void note_answered(struct task *task)
{
    if (rest_subject(task))
        sandbox_create_is_answered(rest_subject(task));
}

int rest_check_options(const struct options *options, struct error *err)
{
    for_each_option (option, options) {
        json_auto_t *utf8 = json_pack("[s, s]", option->key, option->text);
        bool stays_with_us = after_prefix(option->key, "env.") || streq(option->key, "workspace");
        if (!utf8 && !stays_with_us)
            return error_set(err, EINVAL, "%.80s is not UTF-8, which the provider needs",
                             option->key);
        if (streq(option->key, "label." ATTEMPT_LABEL) || streq(option->key, "label." NAME_LABEL))
            return error_set(err, EINVAL, "%s is sbxfs's own", option->key);
    }
    return 0;
}

int rest_check_isolation(const struct provider *provider, const struct options *options,
                         struct error *err)
{
    if (streq(options_text(options, "network", ""), "host") ||
        !streq(options_text(options, "profile", "standard"), "standard"))
        return error_set(err, EOPNOTSUPP, "%s cannot enforce network=host, or another profile",
                         rest_server(provider)->api->name);
    return 0;
}

void rest_begin_create(struct task *task)
{
    task->job->made_nothing = true;
}

static void on_name_checked(struct task *task, const struct error *err)
{
    const struct rest_record *holder = rest_record(task);
    if (err && err->code != ENODEV) {
        task_end(task, err);
    } else if (!holder->json || holder->meaning.state == SB_GONE) {
        if (rest_subject(task))
            json_object_set_new(sandbox_memo(rest_subject(task)), "name_was_free", json_true());
    } else if (rest_record_is_ending(holder) && is_patient(task)) {
        task_repeat(task);
    } else {
        task_fail(task, EEXIST, "%s has a sandbox named %s", api_of(task)->name, holder->name);
    }
}

void rest_check_name_is_free(struct task *task)
{
    rest_look(task, on_name_checked);
}

json_t *rest_labels(const struct task *task)
{
    json_t *memo = sandbox_memo(task->sandbox), *labels = json_object();
    if (!dig(memo, "attempt"))
        json_object_set_new(memo, "attempt", json_sprintf("%016" PRIx64, random_id()));
    for_each_option (option, sandbox_options(task->sandbox))
        if (after_prefix(option->key, "label."))
            json_object_set_new(labels, option->key + strlen("label."), json_string(option->text));
    json_object_set(labels, ATTEMPT_LABEL, dig(memo, "attempt"));
    return labels;
}

void rest_send_create(struct task *task, const struct http_request *request, reply_fn *then,
                      const char *route, ...)
{
    struct http_request copy = *request;
    struct error err;
    if (rest_subject(task) && sandbox_create_is_sent(rest_subject(task), &err) < 0) {
        json_decref(copy.json);
        task_end(task, &err);
        return;
    }
    task->job->made_nothing = false;
    copy.timeout_ms = rest_server(task->provider)->change_ms;
    copy.takes_failure = true;
    subject_forget_record(task);
    va_list args;
    va_start(args, route);
    rest_vcall(task, &copy, then, route, args);
    va_end(args);
}

/* A name stays taken until the deletion of its last holder is over. */
static void on_holder_seen(struct task *task, const struct error *err)
{
    const struct rest_record *holder = rest_record(task);
    bool is_leaving = holder->json ? rest_record_is_ending(holder) : err->code == ENODEV;
    if (is_leaving && is_patient(task))
        task_repeat(task);
    else
        task_fail(task, EEXIST, "%s", creation_of(task)->failure.text);
}

static void on_refused(struct task *task, const struct http_reply *reply)
{
    bool is_taken = reply->error.code == EEXIST ||
                    (!reply->may_have_acted && strstr(reply->message.text, "already exists"));
    note_answered(task);
    task->job->made_nothing = !reply->may_have_acted;
    if (is_taken)
        rest_look(task, on_holder_seen);
    else
        task_end(task, &reply->error);
}

static void take_answer(struct task *task, json_t *json)
{
    cleanup_record struct rest_record record = { 0 };
    struct error err;
    if (rest_record_read(api_of(task), json, &record, &err) < 0)
        return;
    subject_set_id(task, record.id);
    if (rest_take_record(task, json, &err) < 0)
        subject_forget_record(task);
}

void rest_on_created(struct task *task, struct http_reply *reply)
{
    /* Anything but the provider's own refusal may be a proxy's, with the provider still at work. */
    bool is_in_doubt =
        reply->may_have_acted && (reply->is_transient || !json_is_object(reply->json));
    creation_of(task)->failure = reply->error;
    if (reply->error.code && !is_in_doubt) {
        on_refused(task, reply);
    } else if (reply->error.code) {
        sandbox_say(task->sandbox, "%s; waiting to see whether it is made all the same",
                    reply->error.text);
    } else if (strstr(api_of(task)->get, "{id}")) {
        /* Where the driver has to make an id from the record, that of a later look is surer. */
        take_answer(task, reply->json);
    }
}

static void on_still_absent(struct task *task)
{
    const struct error *failure = &creation_of(task)->failure;
    if (subject_id(task) ? is_patient(task)
                         : task_step_ms(task) < rest_create_doubt_ms(rest_server(task->provider))) {
        task_repeat(task);
        return;
    }
    note_answered(task); /* so that the clean-up does not watch as long again */
    if (failure->code)
        task_fail(task, failure->code, "%s, and there is no such sandbox", failure->text);
    else
        task_fail(task, EREMOTEIO, "%s accepted it, but has no such sandbox", api_of(task)->name);
}

static void on_progress(struct task *task, const struct error *err)
{
    const struct rest_record *record = rest_record(task);
    if (err && err->code != ENODEV)
        task_end(task, err);
    else if (err && record->json && !rest_record_is_ending(record))
        task_fail(task, EEXIST, "%s", err->text);
    else if (err && !(record->json && subject_id(task)))
        on_still_absent(task);
    else if (record->meaning.state == SB_FAILED || rest_record_is_ending(record))
        rest_fail_by_status(task, EREMOTEIO, "it did not start");
    else if (record->meaning.state == SB_CREATING)
        task_repeat(task);
}

void rest_await_creation(struct task *task)
{
    if (rest_record(task)->json && !task_repeats(task))
        on_progress(task, NULL);
    else
        rest_look(task, on_progress);
}
