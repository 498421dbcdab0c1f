/* Each job is one run of the plug-in. */
#include "providers/drivers/plugin/internal.h"
#include "providers/kit/shell/bootstrap.h"

#define DEFAULT_GUEST_DIR "/tmp/.sbxfs"

enum {
    REPLY_LIMIT = 64 * KIB,
    LISTING_LIMIT = 16 * MIB
};

typedef int reply_fn(struct job *job, json_t *reply, struct error *err);

struct plugin_call {
    struct job *job;
    reply_fn *take;
    struct child *child;
    struct stream *stream; /* connect's, until it has replied */
    struct buf heard;
};

static void call_free(struct plugin_call *call)
{
    child_cancel(call->child);
    if (call->stream)
        call->stream->close(call->stream);
    buf_free(&call->heard);
    free(call);
}

static void cancel(struct job *job)
{
    call_free(job->data);
}

static void finish(struct plugin_call *call, const struct error *err)
{
    struct job *job = call->job;
    /* Whatever has the name is then someone else's, and must not be cleared away. */
    job->made_nothing =
        err && (err->code == EEXIST || err->code == EINVAL || err->code == EOPNOTSUPP);
    job_done(job, err);
    call_free(call);
}

static void on_exit_of(void *context, const struct child_result *result)
{
    struct plugin_call *call = context;
    struct error err;
    json_auto_t *reply = reply_of(result, &err);
    call->child = NULL;
    if (reply && call->take && call->take(call->job, reply, &err) < 0) {
        error_format(&err, EREMOTEIO, "%s gave a bad answer: %s", result->name, err.text);
        finish(call, &err);
    } else {
        finish(call, reply ? NULL : &err);
    }
}

/* With the reply, connect's standard input and output become a shell. */
static void on_connect_reply(struct stream *stream, struct span bytes)
{
    struct plugin_call *call = stream->user;
    struct job *job = call->job;
    const char *end = memchr(bytes.data, '\n', bytes.len);
    buf_add(&call->heard, bytes.data, end ? (size_t)(end - bytes.data) : bytes.len);
    if (!end && call->heard.len <= REPLY_LIMIT)
        return;
    struct error err;
    json_auto_t *reply =
        reply_parse(basename(plugin_of(job->provider)->program), buf_span(&call->heard), &err);
    if (!reply) {
        finish(call, &err);
        return;
    }
    const char *dir = text_at(reply, "guest_dir");
    bootstrap_connect(job, steal(&call->stream), dir && *dir ? dir : DEFAULT_GUEST_DIR);
    call_free(call);
}

static void on_connect_end(struct stream *stream, const struct error *why)
{
    struct plugin_call *call = stream->user;
    struct error err = { EREMOTEIO };
    if (call->heard.len)
        json_decref(reply_parse("the plug-in", buf_span(&call->heard), &err));
    finish(call, *err.text ? &err : ERROR(EREMOTEIO, "%s", why->text));
}

static void call(struct job *job, const char *verb, reply_fn *take)
{
    struct plugin_call *self = NEW(struct plugin_call);
    *self = (struct plugin_call){ job, take };
    job->data = self;
    job->cancel = cancel;
    cleanup_buf struct buf request = { 0 };
    struct error err;
    if (request_write(&request, verb, job, &err) < 0) {
        finish(self, &err);
        return;
    }
    const struct child_spec spec = {
        .argv = (char *[]){ plugin_of(job->provider)->program, (char *)verb,
                            job->sandbox ? (char *)sandbox_native_name(job->sandbox) : NULL, NULL },
        .credentials = provider_driver(job->provider)->credential_variables,
        .input = buf_span(&request),
        .output_limit = job->sandbox ? REPLY_LIMIT : LISTING_LIMIT,
        .explain = explain_without_secrets,
    };
    if (!streq(verb, "connect")) {
        self->child = child_run(&spec, on_exit_of, self);
        return;
    }
    self->stream = child_stream(&spec);
    self->stream->user = self;
    self->stream->on_data = on_connect_reply;
    self->stream->on_end = on_connect_end;
}

static int read_status(const json_t *report, enum sandbox_state *state, struct error *err)
{
    static const enum sandbox_state states[] = {
        SB_CREATING, SB_RUNNING,    SB_PAUSED, SB_STOPPED,
        SB_STANDBY,  SB_DESTROYING, SB_GONE,   SB_FAILED,
    };
    const char *status = text_at(report, "status");
    int index = parse_choice(status ? status : "",
                             "creating|running|paused|stopped|standby|destroying|gone|failed", err);
    if (index < 0)
        return error_prefix(err, "\"status\"");
    *state = states[index];
    return 0;
}

static struct sandbox_report read_report(const json_t *reply, enum sandbox_state state)
{
    struct sandbox_report report = {
        .state = state,
        .reason = text_at(reply, "reason"),
        .can_restart = dig_flag(reply, "can_restart"),
        .image = text_at(reply, "image"),
        .limits.others = dig(reply, "limits"),
        .labels = dig(reply, "labels"),
        .record = dig(reply, "provider"),
    };
    parse_timestamp(dig_text(reply, "created_at"), &report.created_at, &(struct error){ 0 });
    return report;
}

static void pass_on(struct sandbox *sandbox, const json_t *reply, enum sandbox_state state)
{
    struct sandbox_report report = read_report(reply, state);
    sandbox_report(sandbox, &report);
}

static int take_created(struct job *job, json_t *reply, struct error *err)
{
    sandbox_set_id(job->sandbox, text_at(reply, "id"));
    if (json_is_object(dig(reply, "memo")))
        json_object_set(sandbox_memo(job->sandbox), "memo", dig(reply, "memo"));
    pass_on(job->sandbox, reply, SB_RUNNING);
    return sandbox_save(job->sandbox, err);
}

static int take_report(struct job *job, json_t *reply, struct error *err)
{
    enum sandbox_state state;
    if (read_status(reply, &state, err) < 0)
        return -1;
    const char *id = text_at(reply, "id"), *known = sandbox_id(job->sandbox);
    if (id && known && !streq(id, known))
        sandbox_observe(job->sandbox, SB_GONE, "another sandbox has its name");
    else
        pass_on(job->sandbox, reply, state);
    return 0;
}

/* All is checked before any is believed, since what a listing lacks is taken to be gone. */
static int take_listing(struct job *job, json_t *reply, struct error *err)
{
    json_t *reports = json_object_get(reply, "sandboxes"), *report;
    enum sandbox_state state;
    size_t i;
    if (!json_is_array(reports))
        return error_set(err, EINVAL, "\"sandboxes\" must be a list");
    json_array_foreach (reports, i, report) {
        const char *name = text_at(report, "name");
        if (!name || !*name)
            return error_set(err, EINVAL, "a sandbox has no \"name\"");
        if (read_status(report, &state, err) < 0)
            return -1;
    }
    json_array_foreach (reports, i, report) {
        if (read_status(report, &state, err) < 0 || state == SB_GONE)
            continue;
        struct sandbox *sandbox =
            provider_saw(job->provider, text_at(report, "name"), text_at(report, "id"));
        if (sandbox)
            pass_on(sandbox, report, state);
    }
    return 0;
}

#define VERB(name, take)                                                                           \
    static void call_##name(struct job *job)                                                       \
    {                                                                                              \
        call(job, #name, take);                                                                    \
    }

VERB(create, take_created)
VERB(inspect, take_report)
VERB(connect, NULL)
VERB(destroy, NULL)
VERB(list, take_listing)
VERB(stop, NULL)
VERB(start, NULL)
VERB(pause, NULL)
VERB(resume, NULL)
VERB(snapshot, NULL)
VERB(fork, take_created)
VERB(set, NULL)

void plugin_add_required_verbs(struct driver *driver)
{
    driver->create = call_create;
    driver->inspect = call_inspect;
    driver->connect = call_connect;
    driver->destroy = call_destroy;
}

void plugin_add_capability(struct driver *driver, const char *name)
{
    const struct {
        const char *name;
        job_fn **slot, *run;
    } capabilities[] = {
        { "list", &driver->list, call_list },
        { "stop", &driver->stop, call_stop },
        { "start", &driver->start, call_start },
        { "pause", &driver->pause, call_pause },
        { "resume", &driver->resume, call_resume },
        { "snapshot", &driver->snapshot, call_snapshot },
        { "fork", &driver->fork, call_fork },
        { "set", &driver->set, call_set },
    };
    for_each_row (capability, capabilities)
        if (streq(capability->name, name))
            *capability->slot = capability->run;
}
