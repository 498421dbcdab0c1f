#include "tools/sbxfs/path_variables.h"

#include "common/buf.h"

static const struct path_variable {
    const char *name;
    const char *prefix;    /* it holds a path only if it starts with this */
    const char *separator; /* if it is a list */
} variables[] = {
    { "CONTAINER_HOST", "unix://", "" }, { "DOCKER_CERT_PATH", "", "" },
    { "DOCKER_CONFIG", "", "" },         { "DOCKER_HOST", "unix://", "" },
    { "KUBECONFIG", "", ":" },           { "REGISTRY_AUTH_FILE", "", "" },
    { "SSL_CERT_DIR", "", ":" },         { "SSL_CERT_FILE", "", "" },
};

static int anchor(const struct path_variable *variable, const char *paths, struct error *err)
{
    cleanup_free char *here = getcwd(NULL, 0);
    cleanup_free char *copy = xstrdup(paths);
    cleanup_buf struct buf value = { 0 };
    buf_puts(&value, variable->prefix);
    for (char *rest = copy, *path; (path = strsep(&rest, variable->separator));) {
        bool is_relative = *path && *path != '/' && !after_prefix(path, "~/");
        if (is_relative && (!here || strpbrk(here, variable->separator)))
            return error_set(err, EINVAL,
                             "%s has a relative path, and the current directory %s: give the whole "
                             "path",
                             variable->name, here ? "has a colon in its name" : "is gone");
        if (is_relative)
            buf_printf(&value, "%s/", here);
        buf_printf(&value, "%s%s", path, rest ? variable->separator : "");
    }
    setenv(variable->name, buf_string(&value), true);
    return 0;
}

int anchor_path_variables(struct error *err)
{
    for_each_row (variable, variables) {
        const char *value = getenv(variable->name);
        const char *paths = value ? after_prefix(value, variable->prefix) : NULL;
        if (paths && anchor(variable, paths, err) < 0)
            return -1;
    }
    return 0;
}
