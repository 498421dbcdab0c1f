#include "providers/io/environment.h"

#include "common/text.h"

const char *env_text(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

char *expand_home(const char *path)
{
    const char *home = env_text("HOME", NULL);
    return home && after_prefix(path, "~/") ? xasprintf("%s%s", home, path + 1) : xstrdup(path);
}
