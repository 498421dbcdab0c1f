#include "providers/manage/compare.h"

#include "providers/io/environment.h"
#include "providers/sandbox/options.h"

#include <inttypes.h>

static size_t count_key(const struct options *options, const char *key)
{
    size_t count = 0;
    for_each_option (option, options)
        count += streq(option->key, key);
    return count;
}

/* Without "~/", "." and slashes that say nothing. No link is followed: it may lead into the mount.
 */
static void add_plain_path(struct buf *out, const char *path)
{
    cleanup_free char *whole = expand_home(path);
    buf_puts(out, whole[0] == '/' ? "" : ".");
    for (char *rest = whole, *name; (name = strsep(&rest, "/"));)
        if (*name && !streq(name, "."))
            buf_printf(out, "/%s", name);
    buf_putc(out, ':');
}

static char *plain_paths(const struct option_value *option)
{
    cleanup_free char *text = xstrdup(option->text);
    cleanup_buf struct buf plain = { 0 };
    char *rest = text, *first = strsep(&rest, ":");
    add_plain_path(&plain, first);
    if (standard_option_bit(option->key) == TAKES_VOLUME && (!rest || streq(rest, "ro")))
        add_plain_path(&plain, first); /* a volume with one path has that path inside too */
    while (rest)
        add_plain_path(&plain, strsep(&rest, ":"));
    return xstrdup(buf_string(&plain));
}

static bool is_same(const struct option_value *one, const struct option_value *other)
{
    if (one->def->type != OPTION_TEXT)
        return one->number == other->number;
    if (!(one->def->traits & OPTION_HOLDS_PATHS))
        return streq(one->text, other->text);
    cleanup_free char *ones = plain_paths(one);
    cleanup_free char *others = plain_paths(other);
    return streq(ones, others);
}

/* Whether `text`, read as that option's value, is the wanted one. */
static bool means_the_same(const char *text, const struct option_value *wanted)
{
    const struct option_def table[] = { *wanted->def, { 0 } };
    cleanup_options struct options parsed = { 0 };
    return text &&
           options_set(&parsed, TABLES(table), wanted->key, text, &(struct error){ 0 }) == 0 &&
           is_same(parsed.value, wanted);
}

/* What is in force for an option that the sandbox was not given here, or NULL. The caller frees it.
 */
static char *value_in_force(const struct sandbox *sandbox, const struct option_value *wanted)
{
    const json_t *limit = json_object_get(dig(sandbox->facts, "limits"), wanted->key);
    if (json_is_integer(limit))
        return xasprintf("%" PRId64, (int64_t)json_integer_value(limit));
    if (json_is_real(limit))
        return xasprintf("%.3f", json_real_value(limit));
    const char *label = after_prefix(wanted->key, "label.");
    const char *text = label                             ? sandbox_label(sandbox, label)
                       : streq(wanted->key, "workspace") ? sandbox->workspace
                       : streq(wanted->key, "image") ? dig_text_or(sandbox->facts, "image", NULL)
                       : json_is_string(limit)       ? json_string_value(limit)
                                                     : wanted->def->usual;
    if (!text && wanted->def->type == OPTION_FLAG)
        text = "no";
    return text ? xstrdup(text) : NULL;
}

bool sandbox_has_option(const struct sandbox *sandbox, const struct option_value *wanted)
{
    const struct driver *driver = sandbox->provider->driver;
    for_each_option (option, &sandbox->options)
        if (streq(option->key, wanted->key) && is_same(option, wanted))
            return true;
    cleanup_free char *in_force =
        options_find(&sandbox->options, wanted->key) ? NULL : value_in_force(sandbox, wanted);
    return means_the_same(in_force, wanted) ||
           (driver->has_option && driver->has_option(sandbox, wanted));
}

int sandbox_compare(const struct sandbox *sandbox, const struct options *wanted,
                    struct options *changes, struct error *err)
{
    for_each_option (option, wanted) {
        bool is_relative = (option->def->traits & OPTION_MAY_BE_RELATIVE) && option->text[0] == '+';
        bool has_no_more =
            count_key(&sandbox->options, option->key) <= count_key(wanted, option->key);
        bool is_held = option->def->traits & OPTION_HELD;
        if ((!is_held && (option->def->traits & (OPTION_SECRET | OPTION_OF_MAKING))) ||
            (!is_relative && has_no_more && sandbox_has_option(sandbox, option)))
            continue;
        if (sandbox_option_check_changeable(sandbox, option, err) < 0)
            return error_set(err, EEXIST,
                             "%s exists with another %s; add 'replace' to make it anew, which "
                             "erases its workspace",
                             sandbox->path, option->key);
        options_remove(changes, option->key);
        for_each_option (each, wanted)
            if (streq(each->key, option->key))
                options_put(changes, each);
    }
    return 0;
}
