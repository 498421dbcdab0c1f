/* The gateway as a part of a sandbox: its record, and how its options come into force. */
#include "providers/gateway/internal.h"
#include "providers/io/child.h"
#include "providers/io/environment.h"
#include "providers/sandbox/records.h"

enum {
    AUTHORITY_MS = 30000
};

static void copy_own_options(struct options *to, const struct options *from)
{
    for_each_option (option, from)
        if (is_gateway_option(option))
            options_put(to, option);
}

/* Leaves sandbox->gateway NULL if it has never needed one. After a failure nothing is allowed. */
static int take_options(struct sandbox *sandbox, struct error *err)
{
    int result = gateway_fold_edits(&sandbox->options, err);
    cleanup_options struct options own = { 0 };
    copy_own_options(&own, &sandbox->options);
    if (!sandbox->gateway && !own.count)
        return result;
    struct sandbox_gateway *gateway = sandbox->gateway =
        sandbox->gateway ?: NEW(struct sandbox_gateway);
    gateway->sandbox = sandbox;
    options_free(&gateway->in_force);
    policy_free(&gateway->policy);
    if (policy_from_options(&gateway->policy, &own, err) < 0) {
        policy_free(&gateway->policy);
        return -1;
    }
    options_merge(&gateway->in_force, &own);
    for_each_secret (secret, &gateway->policy)
        env_withhold((const char *[]){ secret->name, NULL });
    return result;
}

/* New options on their way into force. */
struct gateway_update {
    struct sandbox *sandbox;
    struct op *op;
    /* Rules bind on the host, so only a first use or a new port waits for the helper's word. */
    bool needs_helper;
    bool can_undo;
    struct options before;
};

static void on_helper_told(void *context, const struct error *err, struct span result)
{
    struct sandbox *sandbox = context;
    if (err && link_is_up(sandbox->link))
        sandbox_set_error(sandbox, err);
    sandbox_unref(sandbox);
}

static bool can_be_told(const struct sandbox *sandbox)
{
    return !sandbox->gateway->is_closed && lifecycle_reach(sandbox, &(struct error){ 0 }) >= 0;
}

static void tell_helper_unasked(struct sandbox *sandbox)
{
    if (can_be_told(sandbox))
        gateway_tell_helper(sandbox->gateway, op_then(on_helper_told, sandbox_ref(sandbox)));
}

static void undo(struct gateway_update *update)
{
    struct sandbox *sandbox = update->sandbox;
    for_each_option (option, &sandbox->gateway->in_force)
        options_remove(&sandbox->options, option->key);
    options_merge(&sandbox->options, &update->before);
    take_options(sandbox, &(struct error){ 0 });
    sandbox_keep(sandbox);
    process_update(sandbox->gateway, op_then(NULL, NULL));
    tell_helper_unasked(sandbox);
}

static void end_update(void *context, const struct error *err, struct span result)
{
    cleanup_free struct gateway_update *update = context;
    if (err && update->can_undo && !update->sandbox->gateway->is_closed)
        undo(update);
    op_finish(update->op, err);
    options_free(&update->before);
    sandbox_unref(update->sandbox);
}

static void update_helper(void *context, const struct error *err, struct span result)
{
    struct gateway_update *update = context;
    if (update->needs_helper && can_be_told(update->sandbox)) {
        gateway_tell_helper(update->sandbox->gateway, op_then(end_update, update));
        return;
    }
    tell_helper_unasked(update->sandbox);
    end_update(update, NULL, NO_BYTES);
}

static void update_program(struct gateway_update *update)
{
    struct sandbox *sandbox = update->sandbox;
    struct error err;
    if (update->can_undo && sandbox_save(sandbox, &err) < 0) /* a create saves it later */
        end_update(update, &err, NO_BYTES);
    else
        process_update(sandbox->gateway, op_then(update_helper, update));
}

static void on_authority(void *context, const struct child_result *result)
{
    struct gateway_update *update = context;
    if (result->error.code) {
        end_update(update, &result->error, NO_BYTES);
        return;
    }
    if (!update->sandbox->gateway->authority)
        update->sandbox->gateway->authority = xstrdup(result->output.data);
    update_program(update);
}

/* Takes update.before. */
static void begin_update(struct gateway_update first)
{
    struct gateway_update *update = NEW(struct gateway_update);
    struct sandbox *sandbox = sandbox_ref(first.sandbox);
    struct error err;
    *update = first;
    int result = take_options(sandbox, &err);
    struct sandbox_gateway *gateway = sandbox->gateway;
    update->can_undo &= gateway != NULL;
    const char *program = NULL;
    if (result < 0 || !gateway)
        end_update(update, result < 0 ? &err : NULL, NO_BYTES);
    else if (network_journal_make(gateway, &err) < 0 || !(program = gateway_program(&err)))
        end_update(update, &err, NO_BYTES);
    else if (gateway->authority || !gateway->policy.secret_count)
        update_program(update);
    else
        child_run(&(struct child_spec){ .argv = (char *[]){ (char *)program, GATEWAY_MAKE_AUTHORITY,
                                                            NULL },
                                        .timeout_ms = AUTHORITY_MS },
                  on_authority, update);
}

/* A sandbox with a process of its own may have ended already, which does not fail its create. */
static void set_up(struct sandbox *sandbox, const struct order *order, struct op *op)
{
    begin_update((struct gateway_update){ sandbox, op, .needs_helper = !sandbox->main_token });
}

static void apply_changes(struct sandbox *sandbox, const struct order *order, struct op *op)
{
    struct gateway_update update = { sandbox, op, !sandbox->gateway, .can_undo = true };
    bool matters = sandbox->gateway && options_find(order->changes, "network");
    for_each_option (option, order->changes) {
        matters |= is_gateway_option(option);
        update.needs_helper |= streq(option->key, "reach") || streq(option->key, "reach+");
    }
    if (!matters) {
        op_finish(op, NULL);
        return;
    }
    if (sandbox->gateway)
        copy_own_options(&update.before, &sandbox->gateway->in_force);
    begin_update(update);
}

static void load(struct sandbox *sandbox, const json_t *record)
{
    struct error err;
    if (take_options(sandbox, &err) < 0)
        sandbox_set_error(sandbox, &err);
    if (sandbox->gateway)
        set_string(&sandbox->gateway->authority, dig_text_or(record, "authority", NULL));
}

static void save(const struct sandbox *sandbox, json_t *record)
{
    if (sandbox->gateway && sandbox->gateway->authority)
        json_object_set_new(record, "authority", json_string(sandbox->gateway->authority));
}

static void describe(const struct sandbox *sandbox, json_t *info)
{
    const struct sandbox_gateway *gateway = sandbox->gateway;
    if (gateway)
        json_object_set_new(info, "gateway",
                            json_pack("{s:I, s:I, s:o}", "connections",
                                      (json_int_t)gateway->connection_count, "refused",
                                      (json_int_t)gateway->refused, "refusals",
                                      json_copy(gateway->refusals) ?: json_array()));
}

/* A session has offers from its beginning to its end, so having none means that it is new. */
static void link_up(struct sandbox *sandbox)
{
    const struct sandbox_gateway *gateway = sandbox->gateway;
    if (gateway && !gateway->offer_count && !gateway->throttle.handle)
        tell_helper_unasked(sandbox);
}

static void close_gateway(struct sandbox *sandbox)
{
    struct sandbox_gateway *gateway = sandbox->gateway;
    const struct error *why = ERROR(ECONNABORTED, "the sandbox was destroyed or unmounted");
    if (!gateway)
        return;
    gateway->is_closed = true;
    carry_stop(gateway, why);
    process_stop(gateway, why);
}

static void release(struct sandbox *sandbox)
{
    cleanup_free struct sandbox_gateway *gateway = steal(&sandbox->gateway);
    if (!gateway)
        return;
    options_free(&gateway->in_force);
    policy_free(&gateway->policy);
    free(gateway->authority);
    json_decref(gateway->refusals);
}

void reaches_render(const struct sandbox *sandbox, struct buf *out)
{
    if (!sandbox->gateway)
        return;
    for_each_reach (reach, &sandbox->gateway->policy) {
        cleanup_free char *target = destination_text(&reach->target);
        buf_printf(out, "%u %s\n", reach->port, target);
    }
}

const struct sandbox_part gateway_part = {
    .options = gateway_options,
    .check = gateway_check,
    .check_changes = gateway_check_changes,
    .load = load,
    .save = save,
    .describe = describe,
    .journal_bytes = network_journal_bytes,
    .set_up = set_up,
    .apply_changes = apply_changes,
    .link_up = link_up,
    .close = close_gateway,
    .release = release,
};
