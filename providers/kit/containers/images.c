/* Images' names, which have several spellings. */
#include "providers/kit/containers/containers.h"

char *repository_of(const char *reference)
{
    size_t len = strcspn(reference, "/");
    bool has_host = reference[len] && (strcspn(reference, ".:ABCDEFGHIJKLMNOPQRSTUVWXYZ") < len ||
                                       after_prefix(reference, "localhost/"));
    const char *path = has_host ? reference + len + 1 : reference;
    int path_len = (int)strcspn(path, ":@");
    if (has_host && !after_prefix(reference, "docker.io/") &&
        !after_prefix(reference, "index.docker.io/"))
        return xasprintf("%.*s/%.*s", (int)len, reference, path_len, path);
    return xasprintf("docker.io/%s%.*s", strchr(path, '/') ? "" : "library/", path_len, path);
}

/* The tag or digest, with the character before it. */
static const char *version_of(const char *reference)
{
    const char *slash = strrchr(reference, '/');
    const char *version = strpbrk(slash ? slash : reference, ":@");
    return version ? version : ":latest";
}

bool is_same_image(const char *one, const char *other)
{
    cleanup_free char *first = repository_of(one);
    cleanup_free char *second = repository_of(other);
    return streq(first, second) && streq(version_of(one), version_of(other));
}
