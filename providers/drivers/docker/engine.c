/* The standing connection with an engine: the version of the API, and the stream of events. */
#include "providers/drivers/docker/docker.h"

enum {
    /* Minor versions of API 1. Docker 29.0 takes nothing below 44; Podman 4 speaks 41. */
    OLDEST_API = 40,
    PREFERRED_API = 44,
    GREETING_MS = 10000,
    CREATE_DOUBT_MS = 30000, /* an engine goes on with a create whose caller has gone */
    RESUBSCRIBE_MS = 1000,
    SECOND_LOOK_MS = 200,
    LAST_LOOK_MS = 30000,
};

static int minor_version(const char *version)
{
    const char *minor = after_prefix(version, "1.");
    long number = minor ? strtol(minor, NULL, 10) : 0;
    return (int)MAX(MIN(number, 9999), 0);
}

static int agree(struct engine *engine, const json_t *version, struct error *err)
{
    int newest = minor_version(dig_text(version, "ApiVersion"));
    int oldest = minor_version(dig_text(version, "MinAPIVersion"));
    engine->is_podman = strstr(dig_text(version, "Components.0.Name"), "Podman") != NULL;
    engine->endpoint.name = engine->is_podman ? "Podman" : "Docker";
    engine->major_version = strtol(dig_text(version, "Version"), NULL, 10);
    if (newest < OLDEST_API)
        return error_set(err, EOPNOTSUPP, "%s speaks API '%.20s', and 1.%d or later is needed",
                         engine->endpoint.name, dig_text(version, "ApiVersion"), OLDEST_API);
    free(engine->endpoint.url);
    engine->endpoint.url =
        xasprintf("%s/v1.%d", engine->root, MAX(oldest, MIN(newest, PREFERRED_API)));
    engine->endpoint.renew_at = UINT64_MAX;
    set_string(&engine->machine, dig_text(version, "Arch"));
    return 0;
}

static void on_version(void *owner, struct http_reply *reply)
{
    struct engine *engine = owner;
    struct error err = reply->error;
    engine->greeting = NULL;
    if (!err.code)
        agree(engine, reply->json, &err);
    endpoint_renewed(&engine->endpoint, err.code ? &err : NULL);
}

/* This is the endpoint's renewal, so every other call waits until the version is agreed. */
static void ask_version(struct endpoint *endpoint)
{
    struct engine *engine = container_of(endpoint, struct engine, endpoint);
    struct http_request request = { engine->root, .is_anonymous = true, .timeout_ms = GREETING_MS };
    engine->greeting = http_start(endpoint, &request, on_version, engine, "GET /version");
}

/* An event only prompts a new listing, since the engine keeps too few of them to fill a gap. */
static void on_event(void *owner, json_t *event)
{
    static const char changes[] =
        "create|start|restart|die|died|stop|pause|unpause|rename|update|destroy|remove";
    struct engine *engine = owner;
    if (parse_choice(dig_text(event, "Action"), changes, &(struct error){ 0 }) < 0)
        return;
    json_object_del(engine->described, dig_text(event, "Actor.ID"));
    timer_stop(&engine->second_look);
    engine->patience_ms = 0;
    provider_changed(engine->provider);
}

static void on_second_look(struct timer *timer)
{
    provider_changed(container_of(timer, struct engine, second_look)->provider);
}

void look_again_soon(struct engine *engine, const char *id)
{
    json_object_del(engine->described, id);
    if (engine->second_look.handle)
        return;
    engine->patience_ms = MIN(MAX(2 * engine->patience_ms, SECOND_LOOK_MS), LAST_LOOK_MS);
    timer_start(&engine->second_look, engine->patience_ms, on_second_look);
}

static void on_subscribed(void *owner)
{
    struct engine *engine = owner;
    json_object_clear(engine->described);
    provider_changed(engine->provider);
}

static void subscribe(struct timer *timer);

static void on_unsubscribed(void *owner, struct http_reply *reply)
{
    struct engine *engine = owner;
    engine->events = NULL;
    engine->endpoint.renew_at = 0; /* it may come back as another version */
    json_decref(steal(&engine->info));
    timer_start(&engine->resubscribe, RESUBSCRIBE_MS, subscribe);
    if (reply->status / 100 == 2)
        on_subscribed(engine);
}

static void subscribe(struct timer *timer)
{
    struct engine *engine = container_of(timer, struct engine, resubscribe);
    struct http_request request = {
        .query = PAIRS("filters", "{\"type\":[\"container\"]}"),
        .on_open = on_subscribed,
        .on_line = on_event,
    };
    engine->events =
        http_start(&engine->endpoint, &request, on_unsubscribed, engine, "GET /events");
}

/* A socket's usual path is often a link, which tools point at one engine or another. While there is
 * no socket, no call can reach the wrong one. */
char *engine_home(const struct provider *provider, const struct sandbox *sandbox)
{
    const struct engine *engine = provider_data(provider);
    return engine->endpoint.socket ? realpath(engine->endpoint.socket, NULL)
                                   : xstrdup(engine->address);
}

void engine_close(struct provider *provider)
{
    struct engine *engine = provider_data(provider);
    provider_set_data(provider, NULL);
    if (engine->events)
        http_cancel(engine->events);
    if (engine->greeting)
        http_cancel(engine->greeting);
    timer_stop(&engine->resubscribe);
    timer_stop(&engine->second_look);
    endpoint_free(&engine->endpoint);
    json_decref(engine->described);
    json_decref(engine->followed);
    json_decref(engine->info);
    free(engine->root);
    free(engine->address);
    free(engine->config_dir);
    free(engine->machine);
    free(engine);
}

int engine_open(struct provider *provider, struct error *err)
{
    struct engine *engine = NEW(struct engine);
    provider_set_data(provider, engine);
    provider_set_create_doubt_ms(provider, CREATE_DOUBT_MS);
    engine->provider = provider;
    engine->is_podman = streq(provider_driver(provider)->name, "podman");
    engine->endpoint.name = engine->is_podman ? "Podman" : "Docker";
    engine->endpoint.renew = ask_version;
    engine->described = json_object();
    engine->followed = json_object();
    if (locate_engine(engine, err) < 0) {
        engine_close(provider);
        return -1;
    }
    subscribe(&engine->resubscribe);
    return 0;
}
