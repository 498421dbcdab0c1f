/* Checkpoints are the guest's work. This side orders it after writes, and keeps the names. */
#include "providers/checkpoints/checkpoint.h"
#include "providers/runs/roster.h"
#include "providers/runs/start.h"
#include "providers/sandbox/part.h"
#include "providers/sandbox/records.h"

enum {
    CHECKPOINTS_MAX = 10000
};

struct checkpoint_call {
    struct sandbox *sandbox;
    const char *service;
    char *name;
    struct op *op;
    struct error outcome;
};

bool checkpoint_exists(const struct sandbox *sandbox, const char *name)
{
    for (size_t i = 0; i < sandbox->checkpoints.count; i++)
        if (streq(sandbox->checkpoints.word[i], name))
            return true;
    return false;
}

static void note(struct sandbox *sandbox, const char *name, bool exists)
{
    struct words names = { 0 };
    for (size_t i = 0; i < sandbox->checkpoints.count; i++)
        if (!streq(sandbox->checkpoints.word[i], name))
            words_add(&names, sandbox->checkpoints.word[i]);
    if (exists)
        words_add(&names, name);
    words_free(&sandbox->checkpoints);
    sandbox->checkpoints = names;
    sandbox_keep(sandbox);
}

static void take_names(struct sandbox *sandbox, struct span list)
{
    struct words names = { 0 };
    struct error unfit;
    bool is_news = false;
    for (const char *name; names.count < CHECKPOINTS_MAX && (name = list_next(&list));) {
        if (check_name("checkpoint", name, &unfit) < 0)
            continue;
        is_news = is_news || names.count >= sandbox->checkpoints.count ||
                  !streq(sandbox->checkpoints.word[names.count], name);
        words_add(&names, name);
    }
    is_news |= names.count != sandbox->checkpoints.count;
    words_free(&sandbox->checkpoints);
    sandbox->checkpoints = names;
    if (is_news)
        sandbox_keep(sandbox);
}

static void finish(void *context, const struct error *unused, struct span result)
{
    cleanup_free struct checkpoint_call *errand = context;
    roster_of(errand->sandbox)->restores -= streq(errand->service, SERVICE_RESTORE);
    op_finish(errand->op, errand->outcome.code ? &errand->outcome : NULL);
    sandbox_unuse(errand->sandbox);
    sandbox_unref(errand->sandbox);
    free(errand->name);
}

static void on_answer(void *context, const struct error *err, struct span result)
{
    struct checkpoint_call *errand = context;
    bool takes = streq(errand->service, SERVICE_CHECKPOINT);
    if (err)
        errand->outcome = *err;
    else if (takes || streq(errand->service, SERVICE_DROP_CHECKPOINT))
        note(errand->sandbox, errand->name, takes);
    else if (streq(errand->service, SERVICE_CHECKPOINTS))
        take_names(errand->sandbox, result);
    else if (streq(errand->service, SERVICE_CHANGES))
        buf_add_span(&errand->op->result, result);

    /* Even a restore that failed may have changed files. */
    if (streq(errand->service, SERVICE_RESTORE))
        sandbox_settle(errand->sandbox, 0, op_then(finish, errand));
    else
        finish(errand, NULL, NO_BYTES);
}

static void on_flushed(void *context, const struct error *err, struct span result)
{
    struct checkpoint_call *errand = context;
    cleanup_buf struct buf args = { 0 };
    put_string(&args, errand->name);
    if (err)
        on_answer(errand, err, NO_BYTES);
    else
        link_call(errand->sandbox->link, errand->service, buf_span(&args),
                  op_then(on_answer, errand));
}

static struct checkpoint_call *errand_new(struct sandbox *sandbox, const char *service,
                                          const char *name, struct op *op)
{
    struct checkpoint_call *errand = NEW(struct checkpoint_call);
    *errand = (struct checkpoint_call){ sandbox_ref(sandbox), service, xstrdup(name), op };
    sandbox_use(sandbox);
    return errand;
}

static void after_writes(struct checkpoint_call *errand)
{
    sandbox_flush(errand->sandbox, op_then(on_flushed, errand));
}

void checkpoint_take(struct sandbox *sandbox, const char *name, struct op *op)
{
    if (sandbox->checkpoints.count >= CHECKPOINTS_MAX)
        op_finish(
            op, ERROR(EDQUOT, "%s has %d checkpoints: rmdir some", sandbox->path, CHECKPOINTS_MAX));
    else
        after_writes(errand_new(sandbox, SERVICE_CHECKPOINT, name, op));
}

void checkpoint_restore(struct sandbox *sandbox, const char *name, struct op *op)
{
    /* The guest knows of the runs that have processes, but not of those about to start. */
    for (struct run *run = roster_of(sandbox)->runs; run; run = run->hh.next) {
        if (run->phase != RUN_NEW && run_is_unsent(run)) {
            op_finish(op, ERROR(EBUSY, "run %s is about to start: kill it first", run->id));
            return;
        }
    }
    roster_of(sandbox)->restores++;
    after_writes(errand_new(sandbox, SERVICE_RESTORE, name, op));
}

void checkpoint_changes(struct sandbox *sandbox, const char *name, struct op *op)
{
    after_writes(errand_new(sandbox, SERVICE_CHANGES, name, op));
}

void checkpoint_drop(struct sandbox *sandbox, const char *name, struct op *op)
{
    on_flushed(errand_new(sandbox, SERVICE_DROP_CHECKPOINT, name, op), NULL, NO_BYTES);
}

void checkpoints_refresh(struct sandbox *sandbox, struct op *op)
{
    on_flushed(errand_new(sandbox, SERVICE_CHECKPOINTS, "", op), NULL, NO_BYTES);
}

static void load(struct sandbox *sandbox, const json_t *record)
{
    size_t i;
    json_t *name;
    struct error unfit;
    json_array_foreach (dig(record, "checkpoints"), i, name)
        if (check_name("checkpoint", dig_text(name, ""), &unfit) == 0)
            words_add(&sandbox->checkpoints, json_string_value(name));
}

static void save(const struct sandbox *sandbox, json_t *record)
{
    json_t *names = json_array();
    for (size_t i = 0; i < sandbox->checkpoints.count; i++)
        json_array_append_new(names, json_string(sandbox->checkpoints.word[i]));
    json_object_set_new(record, "checkpoints", names);
}

static void release(struct sandbox *sandbox)
{
    words_free(&sandbox->checkpoints);
}

const struct sandbox_part checkpoints_part = { .load = load, .save = save, .release = release };
