/* Which sandbox a task's steps are about, and whether a record is that one's. */
#include "providers/kit/rest/internal.h"

struct rest_subject {
    struct sandbox *sandbox; /* NULL for the task's own */
    char *name, *id;         /* only after rest_turn_to_name */
    struct rest_record record;
};

static void release_subject(struct rest_subject *subject)
{
    free(subject->name);
    free(subject->id);
    rest_record_free(&subject->record);
}

static TASK_VARIABLES(subject_of, struct rest_subject, release_subject);

static void turn(struct task *task, struct rest_subject next)
{
    release_subject(subject_of(task));
    *subject_of(task) = next;
}

void rest_fetch_source(struct task *task)
{
    turn(task, (struct rest_subject){ .sandbox = task->job->source });
    rest_fetch(task);
}

void rest_turn_back(struct task *task)
{
    turn(task, (struct rest_subject){ 0 });
}

void rest_turn_to_name(struct task *task, const char *name)
{
    turn(task, (struct rest_subject){ .name = xstrdup(name) });
}

struct sandbox *rest_subject(const struct task *task)
{
    const struct rest_subject *subject = subject_of(task);
    return subject->name ? NULL : subject->sandbox ?: task->sandbox;
}

const char *rest_subject_name(const struct task *task)
{
    return subject_of(task)->name ?: sandbox_native_name(rest_subject(task));
}

const char *subject_id(const struct task *task)
{
    const struct sandbox *sandbox = rest_subject(task);
    return sandbox ? sandbox_id(sandbox) : subject_of(task)->id;
}

/* A full disk must not stand in the way of a destroy. A create saves the record again as it ends.
 */
void subject_set_id(struct task *task, const char *id)
{
    struct sandbox *sandbox = rest_subject(task);
    if (sandbox) {
        sandbox_set_id(sandbox, id);
        sandbox_save(sandbox, &(struct error){ 0 });
    } else {
        set_string(&subject_of(task)->id, id);
    }
}

/* Names are used again. Until its id is known, a sandbox is told by what its create left on record.
 */
bool subject_is(const struct task *task, const struct rest_record *record)
{
    const struct sandbox *sandbox = rest_subject(task);
    if (subject_id(task))
        return streq(record->id, subject_id(task));
    if (!streq(record->name, rest_subject_name(task)))
        return false;
    if (!sandbox)
        return true;
    const json_t *memo = sandbox_memo(sandbox), *attempt = dig(memo, "attempt");
    if (attempt && !dig_flag(memo, "is_copy")) /* older records have an attempt for a copy too */
        return json_equal(attempt, json_object_get(record->labels, ATTEMPT_LABEL));
    return attempt || dig_flag(memo, "name_was_free");
}

bool subject_may_exist(const struct task *task)
{
    const struct sandbox *sandbox = rest_subject(task);
    return !sandbox || sandbox_id(sandbox) || dig(sandbox_memo(sandbox), "attempt") ||
           dig_flag(sandbox_memo(sandbox), "name_was_free");
}

const struct rest_record *rest_record(const struct task *task)
{
    return &subject_of(task)->record;
}

void subject_forget_record(struct task *task)
{
    rest_record_free(&subject_of(task)->record);
}

bool rest_status_is(const struct task *task, const char *statuses)
{
    const char *status = rest_record(task)->status;
    return status && statuses && parse_choice(status, statuses, &(struct error){ 0 }) >= 0;
}

void rest_fail_by_status(struct task *task, int code, const char *what)
{
    cleanup_free char *explanation = rest_record_explain(api_of(task), rest_record(task));
    task_fail(task, code, "%s: %s", what, explanation);
}

int rest_take_record(struct task *task, json_t *json, struct error *err)
{
    struct sandbox *sandbox = rest_subject(task);
    struct rest_record *record = &subject_of(task)->record;
    rest_record_free(record);
    if (rest_record_read(api_of(task), json, record, err) < 0) {
        rest_record_free(record);
        return -1;
    }
    if (record->meaning.state == SB_GONE)
        return error_set(err, ENODEV, "%s reports %.40s", api_of(task)->name, record->status);
    if (!subject_is(task, record))
        return error_set(err, ENODEV, "another sandbox has its name");
    if (sandbox)
        rest_record_tell(record, sandbox, sandbox_describe);
    if (!subject_id(task))
        subject_set_id(task, record->id);
    return 0;
}
