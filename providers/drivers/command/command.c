/* The `command` driver: a sandbox is a directory, wherever a command can give a shell. */
#include "common/utf8.h"
#include "providers/driver.h"
#include "providers/drivers/command/verbs-sh.h"
#include "providers/drivers/command/via.h"
#include "providers/kit/shell/bootstrap.h"

#include <inttypes.h>

enum {
    FIRST_ANSWER_MS = 60000, /* for a create, unless create-timeout says otherwise */
    PATH_LIMIT = 900,        /* BusyBox's interactive shell drops what passes 1,024 on a line */
};

typedef void outcome_fn(struct job *job, struct bootstrap **bootstrap, const struct error *err);

struct shell_call {
    struct bootstrap *bootstrap;
    outcome_fn *then;
};

static const char *recall(const struct sandbox *sandbox, const char *key, const char *otherwise)
{
    return dig_text_or(sandbox_memo(sandbox), key, otherwise);
}

/* A sandbox's data is the relay of a create or a start, kept to save the next connect a login. */
static void drop_spare(struct sandbox *sandbox)
{
    bootstrap_free(sandbox_data(sandbox));
    sandbox_set_data(sandbox, NULL);
}

static void call_free(struct shell_call *call)
{
    bootstrap_free(call->bootstrap);
    free(call);
}

static void cancel(struct job *job)
{
    call_free(job->data);
}

static void on_answer(void *context, const struct error *err)
{
    struct job *job = context;
    struct shell_call *call = job->data;
    struct error failure = err ? *err : (struct error){ 0 };
    if (failure.code == ENOEXEC)
        failure.code = sandbox_state(job->sandbox) == SB_CREATING ? EINVAL : EHOSTUNREACH;
    job->cancel = NULL;
    call->then(job, &call->bootstrap, err ? &failure : NULL);
    call_free(call);
}

/* Only a project's copy in a directory that sbxfs chose is sure to hold nobody else's files. */
static bool owns_workspace(const struct sandbox *sandbox)
{
    const struct options *options = sandbox_options(sandbox);
    return options_find(options, "project") && !options_find(options, "workspace") &&
           !options_find(options, "guest-dir");
}

/* Carries out do_VERB of verbs.sh. */
static void ask(struct job *job, const char *verb, outcome_fn *then)
{
    struct sandbox *sandbox = job->sandbox;
    const struct options *options = sandbox_options(sandbox);
    const char *id = sandbox_id(sandbox) ? sandbox_id(sandbox) : "";
    cleanup_free char *leaf = xasprintf("%s-%.8s", sandbox_name(sandbox), id);
    struct bootstrap_spec spec = {
        .dir = recall(sandbox, "guest_dir", options_text(options, "guest-dir", "")),
        .script = VERBS_SH,
        .variables = (const char *[]){ "verb", verb, "id", id, "leaf", leaf, "workspace",
                                       options_text(options, "workspace", ""), NULL },
    };
    if (streq(verb, "create") && !options_find(options, "create-timeout"))
        spec.patience_ms = FIRST_ANSWER_MS;
    struct shell_call *call = NEW(struct shell_call);
    call->then = then;
    call->bootstrap = bootstrap_start(via_open(sandbox), &spec, on_answer, job);
    job->data = call;
    job->cancel = cancel;
}

static void describe(struct sandbox *sandbox)
{
    cleanup_json json_t *record =
        json_pack("{s:s?,s:b,s:b}", "guest_dir", recall(sandbox, "guest_dir", NULL), "attached",
                  dig(sandbox_memo(sandbox), "attached") != NULL, "keeps_workspace",
                  !owns_workspace(sandbox));
    sandbox_describe(sandbox, &(struct sandbox_report){ .limits.network = "host",
                                                        .record = record,
                                                        .default_workspace =
                                                            recall(sandbox, "workspace", NULL) });
}

static void end_job(struct job *job, struct bootstrap **bootstrap, const struct error *err)
{
    job_done(job, err);
}

static void keep_spare(struct job *job, struct bootstrap **bootstrap, const struct error *err)
{
    drop_spare(job->sandbox);
    if (!err)
        sandbox_set_data(job->sandbox, steal(bootstrap));
    job_done(job, err);
}

static int check_path(const char *key, const char *path, struct error *err)
{
    if (strlen(path) > PATH_LIMIT)
        return error_set(err, EINVAL, "%s is longer than %d bytes", key, PATH_LIMIT);
    for (size_t step; *path; path += step)
        if (!(step = utf8_printable(span_of(path))))
            return error_set(err, EINVAL, "%s must be UTF-8 text with no control characters", key);
    return 0;
}

/* The far end says where the sandbox is, and which it is if another mount made it. */
static int adopt(struct sandbox *sandbox, const struct bootstrap *bootstrap, struct error *err)
{
    const char *id = bootstrap_fact(bootstrap, "id"), *dir = bootstrap_fact(bootstrap, "dir");
    const char *workspace = bootstrap_fact(bootstrap, "workspace");
    if (!id || !dir || !workspace || check_path("", id, err) < 0 || check_path("", dir, err) < 0 ||
        check_path("", workspace, err) < 0)
        return error_set(err, EREMOTEIO,
                         "the sandbox's directories have names that cannot be used");
    if (!streq(id, sandbox_id(sandbox)))
        json_object_set_new(sandbox_memo(sandbox), "attached", json_true());
    sandbox_set_id(sandbox, id);
    json_object_set_new(sandbox_memo(sandbox), "guest_dir", json_string(dir));
    json_object_set_new(sandbox_memo(sandbox), "workspace", json_string(workspace));
    describe(sandbox);
    return sandbox_save(sandbox, err);
}

static void on_created(struct job *job, struct bootstrap **bootstrap, const struct error *err)
{
    struct error failure;
    if (!err && adopt(job->sandbox, *bootstrap, &failure) < 0)
        err = &failure;
    job->made_nothing =
        err && (!bootstrap_may_have_acted(*bootstrap) || bootstrap_fact(*bootstrap, "attached"));
    keep_spare(job, bootstrap, err);
}

/* The id is on record before the far end has it, so a destroy knows what is this mount's own. */
static void command_create(struct job *job)
{
    struct sandbox *sandbox = job->sandbox;
    cleanup_free char *id = xasprintf("%016" PRIx64, random_id());
    struct error err;
    sandbox_set_id(sandbox, id);
    json_object_clear(sandbox_memo(sandbox));
    via_pin(sandbox);
    job->made_nothing = sandbox_save(sandbox, &err) < 0;
    if (job->made_nothing)
        job_done(job, &err);
    else
        ask(job, "create", on_created);
}

static void on_inspected(struct job *job, struct bootstrap **bootstrap, const struct error *err)
{
    if (!err)
        sandbox_observe(job->sandbox, SB_RUNNING, NULL);
    else if (err->code == EHOSTDOWN)
        sandbox_observe(job->sandbox, SB_STOPPED, NULL);
    else if (err->code == ENODEV)
        sandbox_observe(job->sandbox, SB_GONE, err->text);
    job_done(job, err && err->code != EHOSTDOWN && err->code != ENODEV ? err : NULL);
}

static void command_inspect(struct job *job)
{
    describe(job->sandbox);
    if (sandbox_is_linked(job->sandbox))
        on_inspected(job, NULL, NULL);
    else
        ask(job, "inspect", on_inspected);
}

static void on_connected(struct job *job, struct bootstrap **bootstrap, const struct error *err)
{
    if (!err)
        job->stream = bootstrap_stream(steal(bootstrap));
    job_done(job, err);
}

static void command_connect(struct job *job)
{
    struct bootstrap *spare = sandbox_data(job->sandbox);
    sandbox_set_data(job->sandbox, NULL);
    describe(job->sandbox);
    if (spare)
        on_connected(job, &spare, NULL);
    else
        ask(job, "connect", on_connected);
}

static void command_start(struct job *job)
{
    ask(job, "start", keep_spare);
}

static void command_stop(struct job *job)
{
    drop_spare(job->sandbox);
    ask(job, "stop", end_job);
}

static void command_destroy(struct job *job)
{
    struct sandbox *sandbox = job->sandbox;
    drop_spare(sandbox);
    /* Until the guest has named the workspace an attach has not succeeded: the runs are not ours.
     */
    bool is_anothers = json_object_get(sandbox_memo(sandbox), "attached") &&
                       (!sandbox_workspace(sandbox) || sandbox_state(sandbox) == SB_CREATING);
    if (is_anothers || !sandbox_id(sandbox))
        job_done(job, NULL);
    else if (owns_workspace(sandbox) && !sandbox_has_unsaved_work(sandbox))
        ask(job, "destroy_with_workspace", end_job);
    else
        ask(job, "destroy", end_job);
}

static int command_check(struct provider *provider, const char *name, const struct options *options,
                         struct error *err)
{
    const char *network = options_text(options, "network", "host");
    if (!streq(network, "host"))
        return error_set(err, EOPNOTSUPP,
                         "command cannot enforce network=%s: runs have the network of the shell "
                         "that via starts",
                         network);
    if (streq(options_text(options, "profile", ""), "maximum"))
        return error_set(err, EOPNOTSUPP,
                         "command cannot enforce profile=maximum: it cannot take the network away");
    if (check_path("guest-dir", options_text(options, "guest-dir", ""), err) < 0 ||
        check_path("workspace", options_text(options, "workspace", ""), err) < 0)
        return -1;
    return via_check(options_text(options, "via", ""), err);
}

const struct driver command_driver = {
    .name = "command",
    .is_always_there = true,
    .stays_linked = true,
    .shares_loopback = true,
    .enforces = TAKES_NETWORK | TAKES_PROFILE,
    .options =
        (const struct option_def[]){
            { "via" }, { "guest-dir", OPTION_TEXT, OPTION_EXCLUSIVE | OPTION_HOLDS_PATHS }, { 0 } },
    .check = command_check,
    .release = drop_spare,
    .inspect = command_inspect,
    .create = command_create,
    .connect = command_connect,
    .destroy = command_destroy,
    .stop = command_stop,
    .start = command_start,
};
