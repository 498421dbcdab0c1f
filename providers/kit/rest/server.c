/* Opening a provider: its URL, key, certificates and deadlines. */
#include "providers/kit/rest/internal.h"

#include "common/hash.h"
#include "providers/io/environment.h"

#include <inttypes.h>

/* Gives whether there is a key. */
static int set_url_and_key(struct provider *provider, const char *url, const char *url_of_variable,
                           const char *key_variable, struct error *err)
{
    struct rest_server *server = rest_server(provider);
    const struct rest_api *api = server->api;
    const char *key = provider_key(provider, "api-key", key_variable, url, url_of_variable) ?: "";
    struct span bare = text_trim(span_of(key));
    if (endpoint_set_url(&server->endpoint, url, err) < 0)
        return -1;
    if (!bare.len)
        return 0;
    server->key_fingerprint = (uint32_t)XXH3_64bits(bare.data, bare.len);
    if (endpoint_set_credential(&server->endpoint, api->key_header, api->key_scheme, key, err) < 0)
        return -1;
    return 1;
}

int rest_aim(struct provider *provider, const char *usual_url, const char *key_variable,
             struct error *err)
{
    const char *url = options_text(provider_settings(provider), "url", usual_url);
    int has_key = set_url_and_key(provider, url, usual_url, key_variable, err);
    if (has_key == 0 && env_text(key_variable, NULL))
        return error_set(err, EACCES, "%s is not sent to this url: give the section an api-key",
                         key_variable);
    if (has_key == 0)
        return error_set(err, EACCES, "%s needs a key: set api-key or %s",
                         rest_server(provider)->api->name, key_variable);
    return MIN(has_key, 0);
}

static int aim_by_table(struct provider *provider, struct error *err)
{
    const struct rest_api *api = rest_server(provider)->api;
    const char *usual_url = env_text(api->url_variable, api->usual_url);
    const char *url = options_text(provider_settings(provider), "url",
                                   api->needs_url ? env_text(api->url_variable, "") : usual_url);
    if (!*url)
        return error_set(err, EINVAL, "%s's address is missing: set url, or %s", api->name,
                         api->url_variable);
    return set_url_and_key(provider, url, usual_url, api->key_variable, err);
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
    server->lease_ms = options_number(settings, "lease", api->lease_ms);
    provider_set_lease_ms(provider, server->lease_ms);

    cleanup_free char *authority = expand_home(options_text(settings, "ca-file", ""));
    if (*authority && read_pem(authority, &server->endpoint.authority, err) < 0)
        return -1;
    if (api->url_variable && aim_by_table(provider, err) < 0)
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
    json_decref(rest_server(provider)->deleted_ids);
    free(rest_server(provider));
    provider_set_data(provider, NULL);
}

char *rest_home(const struct provider *provider, const struct sandbox *sandbox)
{
    return xstrdup(endpoint_of(provider)->url);
}

char *rest_home_by_key(const struct provider *provider, const struct sandbox *sandbox)
{
    return xasprintf("%s with key #%08" PRIx32, endpoint_of(provider)->url,
                     rest_server(provider)->key_fingerprint);
}

uint64_t rest_create_doubt_ms(const struct rest_server *server)
{
    return MAX(server->api->create_doubt_in_calls, 1) * server->endpoint.timeout_ms;
}
