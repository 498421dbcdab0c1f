/* Where a provider's key may be sent. */
#include "providers/io/environment.h"
#include "providers/sandbox/provider.h"

#include <ctype.h>

/* The scheme, host and port, in lower case, and without the port if it is the scheme's own. */
static char *origin_of(const char *url)
{
    static const char *const usual_ports[][2] = { { "http://", ":80" }, { "https://", ":443" } };
    struct span whole = text_trim(span_of(url));
    cleanup_free char *origin = xstrndup(whole.data, whole.len);
    char *host = strstr(origin, "://") ? strstr(origin, "://") + strlen("://") : origin;
    host[strcspn(host, "/?#")] = '\0';
    for (char *at = origin; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    char *port = strrchr(host, ':');
    for_each_row (usual, usual_ports)
        if (port && after_prefix(origin, (*usual)[0]) && streq(port, (*usual)[1]))
            *port = '\0';
    return *host ? steal(&origin) : NULL;
}

bool key_may_go_to(const char *url, const char *url_of_key)
{
    cleanup_free char *wanted = origin_of(url);
    cleanup_free char *allowed = origin_of(url_of_key);
    return wanted && allowed && streq(wanted, allowed);
}

const char *provider_key(const struct provider *provider, const char *setting, const char *variable,
                         const char *url, const char *url_of_variable)
{
    return options_text(&provider->settings, setting,
                        key_may_go_to(url, url_of_variable) ? env_text(variable, NULL) : NULL);
}
