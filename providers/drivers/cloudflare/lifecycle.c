/* Making a sandbox, anew or as a copy, and opening a stream to it. */
#include "providers/drivers/cloudflare/cloudflare.h"

#include "providers/kit/shell/bootstrap.h"
#include "providers/net/websocket.h"

struct copy_source {
    json_t *reference; /* its name and id; NULL for a sandbox that is made anew */
};

static void release_source(struct copy_source *source)
{
    json_decref(source->reference);
}

static TASK_VARIABLES(source_of, struct copy_source, release_source);

static void find_source(struct task *task)
{
    const char *snapshot = options_text(sandbox_options(task->sandbox), "from", NULL);
    if (task->job->source)
        rest_fetch_source(task);
    else if (snapshot)
        rest_find_snapshot(task, snapshot);
}

static void note_source(struct task *task)
{
    const struct rest_record *record = rest_record(task);
    if (record->json)
        source_of(task)->reference =
            json_pack("{s:s, s:s}", "name", record->name, "id", record->id);
}

/* What is left out is the source's, or else the Worker's default. A snapshot is never started. */
static void ask_to_create(struct task *task)
{
    const struct options *options = sandbox_options(task->sandbox);
    const char *network = options_text(options, "network", NULL);
    bool is_snapshot = !rest_subject(task);
    json_int_t idle_ms = (json_int_t)options_number(provider_settings(task->provider), "idle-stop",
                                                    USUAL_IDLE_STOP_MS);
    struct http_request request = {
        .json = json_pack("{s:O*, s:o, s:s*, s:s*, s:o*, s:I, s:b}", "source",
                          source_of(task)->reference, "labels",
                          is_snapshot ? json_object() : rest_labels(task), "image",
                          options_text(options, "image", NULL), "instance",
                          options_text(options, "instance", NULL), "internet",
                          network ? json_boolean(!streq(network, "none")) : NULL, "idleMs", idle_ms,
                          "start", !is_snapshot),
        .rules = { { 400, EINVAL } },
    };
    rest_send_create(task, &request, rest_on_created, "POST /v1/sandboxes/{name}");
}

JOB(cloudflare_create, rest_begin_create, find_source, note_source, rest_turn_back, ask_to_create,
    rest_await_creation)
JOB(cloudflare_snapshot, rest_fetch, note_source, rest_turn_to_new_snapshot,
    rest_check_name_is_free, ask_to_create, rest_await_creation, rest_relist)

/* A Worker's WebSocket has no back-pressure, and the Worker has little memory. */
static const struct websocket_dialect dialect = { .flight_limit = 2 * MIB };

/* The Worker looks for the helper in the same directory, to ask it whether a run is live. */
static void on_upgraded(struct task *task, struct http_reply *reply)
{
    struct bootstrap_spec spec = {
        .dir = "/var/tmp/.sbxfs",
        .script = "[ \"$PWD\" != / ] || { mkdir -p /workspace && cd /workspace; }\n"
                  "install_helper; ln -sf \"$helper\" \"$dir/sbxfs-helper\"; relay",
    };
    task_bootstrap(task, websocket_stream(steal(&reply->stream), &dialect), &spec,
                   task_end_with_relay);
}

static void open_shell(struct task *task)
{
    struct http_request request = {
        .rules = { { 502, EHOSTUNREACH }, { 503, EHOSTUNREACH } },
        .upgrade = UPGRADE_WEBSOCKET,
    };
    rest_call(task, &request, on_upgraded, "GET /v1/sandboxes/{name}/shell?id={id}");
}

JOB(cloudflare_connect, rest_fetch, rest_need_running, open_shell)
