/* The `proxies` of Docker's config.json, which `docker run` turns into a container's variables. */
#include "providers/drivers/docker/docker.h"
#include "providers/kit/yaml.h"

static const struct proxy_setting {
    const char *key, *variables[2];
} settings[] = {
    { "httpProxy", { "HTTP_PROXY", "http_proxy" } },
    { "httpsProxy", { "HTTPS_PROXY", "https_proxy" } },
    { "ftpProxy", { "FTP_PROXY", "ftp_proxy" } },
    { "allProxy", { "ALL_PROXY", "all_proxy" } },
    { "noProxy", { "NO_PROXY", "no_proxy" } },
};

/* Programs disagree on which spelling wins, so an option for one stands for both. */
static bool is_overridden(const struct proxy_setting *setting, const struct options *options)
{
    for_each_row (variable, setting->variables) {
        cleanup_free char *key = xasprintf("env.%s", *variable);
        if (options_find(options, key))
            return true;
    }
    return false;
}

void put_proxies(json_t *env, const struct options *options, struct engine *engine)
{
    cleanup_free char *path = xasprintf("%s/config.json", engine->config_dir);
    json_auto_t *config = yaml_read_file(path, &(struct error){ 0 });
    const json_t *proxies = json_object_get(dig(config, "proxies"), engine->address);
    proxies = proxies ? proxies : dig(config, "proxies.default");
    for_each_row (setting, settings) {
        const char *value = dig_text(proxies, setting->key);
        if (!*value || is_overridden(setting, options))
            continue;
        if (strchr(value, '@')) /* it has a password */
            endpoint_hide(&engine->endpoint, value);
        for_each_row (variable, setting->variables)
            json_array_append_new(env, json_sprintf("%s=%s", *variable, value));
    }
}
