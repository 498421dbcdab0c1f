#include "common/transfer/rules.h"

#include "common/transfer/wire.h"

#include <fnmatch.h>

void rules_add(struct transfer_rules *rules, enum transfer_rule kind, const char *text)
{
    if (kind == RULE_EXCLUDE)
        words_add(&rules->excluded, text);
    else
        map_add(kind == RULE_SKIP ? &rules->skipped : &rules->kept, span_of(text), NO_BYTES);
    size_t mark = message_begin(&rules->messages, TRANSFER_RULE);
    put_u8(&rules->messages, kind);
    put_string(&rules->messages, text);
    message_end(&rules->messages, mark);
}

void rules_free(struct transfer_rules *rules)
{
    words_free(&rules->excluded);
    map_free(&rules->skipped);
    map_free(&rules->kept);
    buf_free(&rules->messages);
}

bool rules_skip(const struct transfer_rules *rules, const char *path, bool is_dir)
{
    for (size_t i = 0; i < rules->excluded.count; i++)
        if (glob_matches(rules->excluded.word[i], path, is_dir))
            return true;
    return map_find(rules->skipped, span_of(path));
}

static const char *next_name(const char *path)
{
    const char *end = strchrnul(path, '/');
    return end + (*end == '/');
}

static bool first_names_match(const char *glob, const char *path)
{
    cleanup_free char *pattern = xstrndup(glob, strcspn(glob, "/"));
    cleanup_free char *name = xstrndup(path, strcspn(path, "/"));
    return fnmatch(pattern, name, 0) == 0;
}

static bool paths_match(const char *glob, const char *path)
{
    if (!*glob || !*path)
        return !*glob && !*path;
    if (streq(glob, "**"))
        return true;
    if (after_prefix(glob, "**/"))
        return paths_match(next_name(glob), path) || paths_match(glob, next_name(path));
    return first_names_match(glob, path) && paths_match(next_name(glob), next_name(path));
}

bool glob_matches(const char *glob, const char *path, bool is_dir)
{
    const char *slash = strchr(glob, '/'), *last = strrchr(path, '/');
    if (slash && glob[strlen(glob) - 1] == '/' && !is_dir)
        return false;
    if (!slash || !slash[1])
        return first_names_match(glob, last ? last + 1 : path);
    return paths_match(after_prefix(glob, "./") ?: glob + (*glob == '/'), path);
}
