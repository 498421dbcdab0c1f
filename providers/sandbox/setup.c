/* Tells the helper the sandbox's settings, and keeps what it says of itself. */
#include "providers/sandbox/setup.h"
#include "providers/sandbox/environment.h"
#include "providers/sandbox/helper.h"
#include "providers/sandbox/records.h"

enum {
    FACTS_MAX = 64
};

static void put_setup(struct buf *args, const struct sandbox *sandbox, const struct options *env)
{
    const char *asked = options_text(&sandbox->options, "workspace", sandbox->default_workspace);
    bool is_strict = streq(options_text(&sandbox->options, "profile", ""), "maximum");
    cleanup_buf struct buf variables = { 0 };
    environment_list(env, &variables);
    put_string(args, sandbox->workspace ? sandbox->workspace : asked);
    put_u64(args, is_strict ? MAXIMUM_OPEN_FILES : 0);
    put_u64(args, is_strict ? MAXIMUM_FILE_SIZE : 0);
    put_u64(args, is_strict ? MAXIMUM_PROCESSES : 0);
    put_u8(args, variables.len > 0);
    put_bytes(args, buf_span(&variables));
}

static json_t *read_facts(struct span list)
{
    json_t *facts = json_object();
    for (const char *fact; json_object_size(facts) < FACTS_MAX && (fact = list_next(&list));) {
        size_t len = strcspn(fact, "=");
        cleanup_free char *key = xstrndup(fact, MIN(len, NAME_LIMIT));
        if (fact[len])
            json_object_set_new(
                facts, key,
                json_from_text((struct span){ fact + len + 1, strnlen(fact + len + 1, KIB) }));
    }
    return facts;
}

static void learn(struct sandbox *sandbox, struct span result)
{
    struct reader in = { .rest = result };
    const char *workspace = get_string(&in);
    struct span facts = get_bytes(&in);
    struct span features = in.rest.len ? get_bytes(&in) : NO_BYTES;
    if (in.bad || workspace[0] != '/' || strlen(workspace) >= PATH_MAX) {
        link_distrust(sandbox->link, ERROR(EPROTO, "a malformed answer to setup"));
        return;
    }
    helper_note_features(sandbox, features_parse(features));
    json_decref(sandbox->isolation);
    sandbox->isolation = read_facts(facts);
    if (sandbox->workspace && streq(sandbox->workspace, workspace))
        return;
    set_string(&sandbox->workspace, workspace);
    if (sandbox->state != SB_CREATING)
        sandbox_keep(sandbox);
}

static void on_closed(struct channel *channel, const struct error *err, struct span result)
{
    struct sandbox *sandbox = channel->owner;
    if (!err)
        learn(sandbox, result);
    else if (link_is_up(sandbox->link))
        sandbox_set_error(sandbox, err);
}

void setup_open(struct sandbox *sandbox, struct mux *mux)
{
    static const struct channel_ops ops = { .closed = on_closed };
    cleanup_buf struct buf args = { 0 };
    put_setup(&args, sandbox, &sandbox->options);
    sandbox->helper.features = 0; /* a new session may have reached another helper */
    mux_open_first(mux, SERVICE_SETUP, buf_span(&args), &ops, sandbox);
}

static void on_answer(void *context, const struct error *err, struct span result)
{
    op_finish(context, err);
}

void setup_call(struct sandbox *sandbox, const struct options *env, struct op *op)
{
    cleanup_buf struct buf args = { 0 };
    put_setup(&args, sandbox, env ? env : &sandbox->options);
    link_call(sandbox->link, SERVICE_SETUP, buf_span(&args), op_then(on_answer, op));
}
