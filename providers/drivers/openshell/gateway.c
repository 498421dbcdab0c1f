/* Which gateway a call goes to. */
#include "providers/drivers/openshell/openshell.h"

#include "common/file.h"
#include "common/json.h"
#include "providers/io/environment.h"

const char *gateway_endpoint(void)
{
    return env_text("OPENSHELL_GATEWAY_ENDPOINT", "");
}

char *gateway_chosen(void)
{
    cleanup_free char *config = expand_home(env_text("XDG_CONFIG_HOME", "~/.config"));
    cleanup_free char *path = xasprintf("%s/openshell/active_gateway", config);
    cleanup_buf struct buf text = { 0 };
    buf_puts(&text, env_text("OPENSHELL_GATEWAY", ""));
    if (!text.len && !*gateway_endpoint())
        read_file(AT_FDCWD, path, KIB, &text);
    struct span name = text_trim(buf_span(&text));
    return xstrndup(name.data, name.len);
}

/* The first that is selected after the mount stays. */
static const char *name_of(struct gateway *gateway)
{
    if (!*gateway->name) {
        free(gateway->name);
        gateway->name = gateway_chosen();
    }
    return gateway->name;
}

static const char *pinned(const struct sandbox *sandbox, const char *key, const char *otherwise)
{
    return sandbox ? dig_text_or(sandbox->memo, key, otherwise) : otherwise;
}

void gateway_pin(struct sandbox *sandbox)
{
    struct gateway *gateway = sandbox->provider->data;
    json_object_set_new(sandbox->memo, "gateway", json_string(name_of(gateway)));
    json_object_set_new(sandbox->memo, "gateway_workspace", json_string(gateway->workspace));
    json_object_set_new(sandbox->memo, "gateway_endpoint", json_string(gateway_endpoint()));
}

static bool endpoint_differs(const struct sandbox *sandbox)
{
    return !streq(pinned(sandbox, "gateway_endpoint", gateway_endpoint()), gateway_endpoint());
}

bool gateway_differs(const struct sandbox *sandbox)
{
    const struct gateway *gateway = sandbox->provider->data;
    return endpoint_differs(sandbox) ||
           !streq(pinned(sandbox, "gateway", gateway->name), gateway->name) ||
           !streq(pinned(sandbox, "gateway_workspace", gateway->workspace), gateway->workspace);
}

int gateway_add_flags(struct gateway *gateway, const struct sandbox *sandbox, struct words *argv,
                      struct error *err)
{
    const char *name = pinned(sandbox, "gateway", name_of(gateway));
    if (endpoint_differs(sandbox))
        return error_set(err, EHOSTUNREACH,
                         "it was seen with OPENSHELL_GATEWAY_ENDPOINT='%.180s', which is now "
                         "'%.180s': set that back",
                         pinned(sandbox, "gateway_endpoint", ""), gateway_endpoint());
    if (*name) {
        words_add(argv, "--gateway");
        words_add(argv, name);
    }
    words_add(argv, "--workspace");
    words_add(argv, pinned(sandbox, "gateway_workspace", gateway->workspace));
    return 0;
}
