#include "providers/io/environment.h"

#include "common/text.h"

/* NAME=VALUE for each. */
static struct words withheld;

void env_withhold(const char *const *names)
{
    for (; names && *names; names++) {
        cleanup_free char *entry =
            getenv(*names) ? xasprintf("%s=%s", *names, getenv(*names)) : NULL;
        if (entry)
            words_add(&withheld, entry);
        unsetenv(*names);
    }
}

const char *env_text(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    for (size_t i = 0; !value && i < withheld.count; i++) {
        const char *rest = after_prefix(withheld.word[i], name);
        value = rest && *rest == '=' ? rest + 1 : NULL;
    }
    return value && *value ? value : otherwise;
}

char *expand_home(const char *path)
{
    const char *home = env_text("HOME", NULL);
    return home && after_prefix(path, "~/") ? xasprintf("%s%s", home, path + 1) : xstrdup(path);
}
