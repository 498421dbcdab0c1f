/* Which gateway a call goes to, worked out from the same files and variables as the command uses.
 */
#include "providers/drivers/openshell/openshell.h"

#include "common/file.h"
#include "providers/io/environment.h"

#define SYSTEM_DIR "/etc/openshell"

const char *gateway_endpoint(void)
{
    return env_text("OPENSHELL_GATEWAY_ENDPOINT", "");
}

static char *read_trimmed(const char *dir, const char *name)
{
    cleanup_free char *path = xasprintf("%s/%s", dir, name);
    cleanup_buf struct buf contents = { 0 };
    struct span text =
        read_file(AT_FDCWD, path, MIB, &contents) < 0 ? NO_BYTES : text_trim(buf_span(&contents));
    return xstrndup(text.data, text.len);
}

/* The user's file of that name, or else the system's, or else "". The caller frees it. */
static char *read_config(const char *name)
{
    cleanup_free char *config = expand_home(env_text("XDG_CONFIG_HOME", "~/.config"));
    cleanup_free char *user_dir = xasprintf("%s/openshell", config);
    cleanup_free char *text = read_trimmed(user_dir, name);
    const char *system_dir = env_text("OPENSHELL_SYSTEM_GATEWAY_DIR", SYSTEM_DIR);
    return *text ? steal(&text) : read_trimmed(*system_dir == '/' ? system_dir : SYSTEM_DIR, name);
}

char *gateway_chosen(void)
{
    struct span name = text_trim(span_of(env_text("OPENSHELL_GATEWAY", "")));
    if (name.len || *gateway_endpoint())
        return xstrndup(name.data, name.len);
    return read_config("active_gateway");
}

/* The first gateway that is selected after the mount stays the provider's. */
static const char *providers_gateway(const struct provider *provider)
{
    struct gateway *gateway = provider_data(provider);
    if (!*gateway->name) {
        free(gateway->name);
        gateway->name = gateway_chosen();
    }
    return *gateway->name ? gateway->name : ""; /* the next call frees an empty one */
}

static const char *pinned(const struct sandbox *sandbox, const char *key, const char *otherwise)
{
    const char *text = sandbox ? dig_text(sandbox_memo(sandbox), key) : "";
    return *text ? text : otherwise;
}

static const char *name_of(const struct provider *provider, const struct sandbox *sandbox)
{
    return pinned(sandbox, "gateway", providers_gateway(provider));
}

static const char *workspace_of(const struct provider *provider, const struct sandbox *sandbox)
{
    const struct gateway *gateway = provider_data(provider);
    return pinned(sandbox, "gateway_workspace", gateway->workspace);
}

void gateway_pin(struct sandbox *sandbox)
{
    const struct provider *provider = sandbox_provider(sandbox);
    json_t *memo = sandbox_memo(sandbox);
    json_object_set_new(memo, "gateway", json_string(name_of(provider, NULL)));
    json_object_set_new(memo, "gateway_workspace", json_string(workspace_of(provider, NULL)));
}

bool gateway_differs(const struct sandbox *sandbox)
{
    const struct provider *provider = sandbox_provider(sandbox);
    return !streq(name_of(provider, sandbox), name_of(provider, NULL)) ||
           !streq(workspace_of(provider, sandbox), workspace_of(provider, NULL));
}

void gateway_add_flags(const struct provider *provider, const struct sandbox *sandbox,
                       struct words *argv)
{
    if (*name_of(provider, sandbox)) {
        words_add(argv, "--gateway");
        words_add(argv, name_of(provider, sandbox));
    }
    words_add(argv, "--workspace");
    words_add(argv, workspace_of(provider, sandbox));
}

/* A name can be registered again for another server, so the home is the URL that it stands for. */
char *gateway_home(const struct provider *provider, const struct sandbox *sandbox)
{
    const char *name = name_of(provider, sandbox);
    if (*gateway_endpoint())
        return xstrdup(gateway_endpoint());
    cleanup_free char *path = xasprintf("gateways/%s/metadata.json", name);
    cleanup_free char *text = read_config(path);
    json_auto_t *metadata = json_loads(text, 0, NULL);
    return *name ? xstrdup(dig_text_or(metadata, "gateway_endpoint", name)) : NULL;
}
