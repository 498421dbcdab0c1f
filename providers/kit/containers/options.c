#include "providers/kit/containers/containers.h"

#include "providers/io/environment.h"

#include <strings.h>

bool volume_option_parse(const char *text, struct volume_option *volume)
{
    const char *colon = strchr(text, ':');
    if (!colon || colon == text || colon[1] != '/')
        return false;
    struct span path = { colon + 1, strcspn(colon + 1, ":") };
    const char *mode = path.data + path.len;
    while (path.len > 1 && path.data[path.len - 1] == '/')
        path.len--;
    *volume = (struct volume_option){ { text, (size_t)(colon - text) },
                                      path,
                                      strcasecmp(mode, ":ro") == 0 };
    return !*mode || volume->is_read_only || strcasecmp(mode, ":rw") == 0;
}

bool option_is(const struct options *options, const char *key, const char *value)
{
    return streq(options_text(options, key, ""), value);
}

json_t *options_with_prefix(const struct options *options, const char *prefix)
{
    json_t *members = json_object();
    for_each_option (option, options)
        if (after_prefix(option->key, prefix))
            json_object_set_new(members, after_prefix(option->key, prefix),
                                json_string(option->text));
    return members;
}

bool wants_idle_container(const struct options *options)
{
    return !options_find(options, "command") && !options_number(options, "image-command", 0);
}

bool wants_init(const struct options *options)
{
    return !wants_idle_container(options) &&
           options_number(options, "init", options_find(options, "command") != NULL);
}

uint64_t shared_memory_size(const struct options *options)
{
    return options_number(options, "shm", options_number(options, "memory", 0) / 2);
}

bool has_container_default(const struct sandbox *sandbox, const struct option_value *option)
{
    const struct options *options = sandbox_options(sandbox);
    if (streq(option->key, "init"))
        return option->number == wants_init(options);
    return streq(option->key, "shm") && option->number == shared_memory_size(options);
}

char *configured_path(const char *key, const char *text, struct error *err)
{
    cleanup_free char *path = expand_home(text);
    if (*path != '/')
        error_format(err, EINVAL, "%s must be an absolute path or start with ~/, unlike '%.200s'",
                     key, text);
    else if (access(path, F_OK) < 0)
        error_format(err, EINVAL, "%s: cannot use %.300s: %s", key, path, strerror(errno));
    else
        return steal(&path);
    return NULL;
}

int check_container_options(const struct options *options, option_check_fn *check,
                            struct error *err)
{
    if (options_find(options, "command") && options_number(options, "image-command", 0))
        return error_set(err, EINVAL, "give command or image-command, not both");
    if (options_text(options, "workspace", "/")[0] != '/')
        return error_set(err, EINVAL, "workspace must be an absolute path in the container");
    for_each_option (option, options) {
        json_auto_t *texts = json_pack("[s, s]", option->key, option->text);
        if (!texts)
            return error_set(err, EINVAL, "%.80s is not UTF-8, which a container needs",
                             option->key);
        if (check(option, err) < 0)
            return -1;
    }
    return 0;
}
