/* Opening a provider: its URL, key, certificates and deadlines. */
#include "providers/kit/rest/internal.h"

#include "providers/io/environment.h"

static int set_url_and_key(struct provider *provider, struct error *err)
{
    struct rest_server *server = rest_server(provider);
    const struct rest_api *api = server->api;
    const char *usual_url = env_text(api->url_variable, api->usual_url);
    const char *url = options_text(provider_settings(provider), "url",
                                   api->needs_url ? env_text(api->url_variable, "") : usual_url);
    if (!*url)
        return error_set(err, EINVAL, "%s's address is missing: set url, or %s", api->name,
                         api->url_variable);
    if (endpoint_set_url(&server->endpoint, url, err) < 0)
        return -1;
    const char *key = provider_key(provider, "api-key", api->key_variable, url, usual_url);
    if (!key || !*key)
        return 0;
    return endpoint_set_credential(&server->endpoint, api->key_header, api->key_scheme, key, err);
}

static int configure(struct provider *provider, struct error *err)
{
    struct rest_server *server = rest_server(provider);
    const struct rest_api *api = server->api;
    const struct options *settings = provider_settings(provider);
    server->endpoint.name = api->name;
    server->endpoint.timeout_ms = options_number(settings, "call-timeout", api->call_ms);
    server->change_ms =
        options_number(settings, "change-timeout", api->change_ms ?: server->endpoint.timeout_ms);
    provider_set_create_doubt_ms(provider, rest_create_doubt_ms(server));

    cleanup_free char *authority = expand_home(options_text(settings, "ca-file", ""));
    if (*authority && read_pem(authority, &server->endpoint.authority, err) < 0)
        return -1;
    if (api->url_variable && set_url_and_key(provider, err) < 0)
        return -1;
    return api->log_in ? api->log_in(provider, err) : 0;
}

int rest_open(struct provider *provider, const struct rest_api *api, struct error *err)
{
    struct rest_server *server = xcalloc(1, MAX(api->server_size, sizeof *server));
    server->api = api;
    provider_set_data(provider, server);
    if (configure(provider, err) == 0)
        return 0;
    provider_driver(provider)->close(provider);
    return -1;
}

void rest_close(struct provider *provider)
{
    endpoint_free(endpoint_of(provider));
    free(rest_server(provider));
    provider_set_data(provider, NULL);
}

char *rest_home(const struct provider *provider, const struct sandbox *sandbox)
{
    return xstrdup(endpoint_of(provider)->url);
}

uint64_t rest_create_doubt_ms(const struct rest_server *server)
{
    return MAX(server->api->create_doubt_in_calls, 1) * server->endpoint.timeout_ms;
}
