#include "providers/projects/settings.h"

#include "common/projects.h"
#include "common/protocol.h"

#include <fnmatch.h>

enum setting_trait {
    SETTING_OF_HISTORY = 1 << 0, /* it is wrong for a subdirectory, whose commits are rewritten */
    SETTING_MAY_BE_URL = 1 << 1,
};

/* Only these go in. Any other may hold a credential, name a program, or make sense only here. */
static const struct carried_setting {
    const char *key;
    unsigned traits;
} carried[] = {
    { "user.name" },
    { "user.email" },
    { "author.name" },
    { "author.email" },
    { "committer.name" },
    { "committer.email" },
    { "core.autocrlf" },
    { "core.eol" },
    { "core.filemode" },
    { "core.symlinks" },
    { "init.defaultbranch" },
    { "remote.*.url", SETTING_OF_HISTORY | SETTING_MAY_BE_URL },
    { "remote.*.fetch", SETTING_OF_HISTORY },
    { "remote.*.promisor", SETTING_OF_HISTORY },
    { "remote.*.partialclonefilter", SETTING_OF_HISTORY },
    { "branch.*.remote", SETTING_OF_HISTORY | SETTING_MAY_BE_URL },
    { "branch.*.merge", SETTING_OF_HISTORY },
    { "submodule.*.url", SETTING_OF_HISTORY | SETTING_MAY_BE_URL },
    { "submodule.*.active", SETTING_OF_HISTORY },
    { "submodule.active", SETTING_OF_HISTORY },
};

/* A token may be the user's name, the password or in the query. Only ssh needs a user's name. */
static char *without_credentials(const char *url)
{
    const char *scheme_end = strstr(url, "://"), *helper_end = strstr(url, "::");
    if (helper_end && !memchr(url, '[', (size_t)(helper_end - url)))
        return NULL; /* HELPER::ADDRESS, where the address can be anything, even a command */
    if (!scheme_end)
        return xstrdup(url);
    const char *authority = scheme_end + strlen("://");
    const char *at = strrchr(authority, '@'), *host = at ? at + 1 : authority;
    if (after_prefix(url, "file:"))
        return xstrdup(url);
    int user_len = at && after_prefix(url, "ssh:") ? (int)strcspn(authority, ":@") : 0;
    return xasprintf("%.*s%.*s%s%.*s", (int)(authority - url), url, user_len, authority,
                     user_len ? "@" : "", (int)strcspn(host, "?#"), host);
}

static void add_quoted(struct buf *out, struct span text)
{
    buf_putc(out, '"');
    for (size_t i = 0; i < text.len; i++) {
        buf_puts(out, strchr("\"\\\n", text.data[i]) ? "\\" : "");
        buf_putc(out, text.data[i] == '\n' ? 'n' : text.data[i]);
    }
    buf_putc(out, '"');
}

/* A key is SECTION.NAME or SECTION.SUBSECTION.NAME, and only the subsection may have dots. */
static void add_setting(struct buf *config, const char *key, const char *value)
{
    const char *first_dot = strchr(key, '.'), *last_dot = strrchr(key, '.');
    buf_printf(config, "[%.*s", (int)(first_dot - key), key);
    if (last_dot > first_dot) {
        buf_putc(config, ' ');
        add_quoted(config, (struct span){ first_dot + 1, (size_t)(last_dot - first_dot - 1) });
    }
    buf_printf(config, "]\n\t%s = ", last_dot + 1);
    add_quoted(config, span_of(value));
    buf_putc(config, '\n');
}

static void take_setting(struct git_settings *settings, const struct checkout *checkout,
                         const char *key, const char *value)
{
    settings->has_filters |= after_prefix(key, "filter.") != NULL;
    settings->is_partial |=
        fnmatch("remote.*.promisor", key, 0) == 0 || streq(key, "extensions.partialclone");
    /* Git names a remote by its URL when it has no other name for it. */
    if (strstr(key, "://"))
        return;
    for_each_row (row, carried) {
        if (fnmatch(row->key, key, 0) != 0 ||
            (row->traits & SETTING_OF_HISTORY && *checkout->prefix))
            continue;
        cleanup_free char *safe =
            row->traits & SETTING_MAY_BE_URL ? without_credentials(value) : xstrdup(value);
        if (safe)
            add_setting(&settings->config, key, safe);
    }
}

/* Adds what an anchored pattern means inside the directory that `prefix` leads down to. */
static void add_descended(struct buf *out, const char *negation, const char *pattern,
                          const char *prefix)
{
    const char *slash = strchr(pattern, '/');
    if (!*prefix) {
        buf_printf(out, "%s/%s\n", negation, pattern);
        return;
    }
    const char *below = strchr(prefix, '/') + 1;
    cleanup_free char *step = xstrndup(pattern, strcspn(pattern, "/"));
    cleanup_free char *name = xstrndup(prefix, (size_t)(below - prefix - 1));
    const bool goes_on = slash && slash[1];
    if (streq(step, "**")) {
        add_descended(out, negation, pattern, below);
        if (goes_on)
            add_descended(out, negation, slash + 1, prefix);
    } else if (goes_on && fnmatch(step, name, 0) == 0) {
        add_descended(out, negation, slash + 1, below);
    }
}

/* Adds the rules in `file`, which were written for the directory that is `prefix` above ours. */
static void add_rules(struct buf *out, const char *file, const char *prefix)
{
    cleanup_buf struct buf text = { 0 };
    read_file(AT_FDCWD, file, PROJECT_RULES_MAX, &text);
    const size_t byte_order_mark = after_prefix(buf_string(&text), "\xef\xbb\xbf") ? 3 : 0;
    struct span rest = span_after(buf_span(&text), byte_order_mark);
    for (struct span span; text_next_line(&rest, &span);) {
        cleanup_free char *line = xstrndup(span.data, span.len);
        const char *pattern = line + (*line == '!'), *slash = strchr(pattern, '/');
        if (!*line || *line == '#')
            continue;
        if (*prefix && slash && slash[1])
            add_descended(out, *line == '!' ? "!" : "", pattern + (*pattern == '/'), prefix);
        else
            buf_printf(out, "%s\n", line);
    }
}

static char *users_ignore_file(const char *configured)
{
    const char *home = getenv("HOME") ? getenv("HOME") : "", *config = getenv("XDG_CONFIG_HOME");
    if (configured)
        return after_prefix(configured, "~/") ? xasprintf("%s%s", home, configured + 1)
                                              : xstrdup(configured);
    return config && *config ? xasprintf("%s/git/ignore", config)
                             : xasprintf("%s/.config/git/ignore", home);
}

/* All the rules that apply to the project and are not among its files, the weakest first. */
static void gather_rules(struct buf *out, const struct checkout *checkout, const char *configured)
{
    cleanup_free char *users = users_ignore_file(configured);
    add_rules(out, users, checkout->prefix);
    add_rules(out, checkout->exclude, checkout->prefix);
    for (const char *rest = checkout->prefix; *rest; rest = strchr(rest, '/') + 1) {
        cleanup_free char *file = xasprintf("%s/%.*s.gitignore", checkout->top,
                                            (int)(rest - checkout->prefix), checkout->prefix);
        add_rules(out, file, rest);
    }
}

int settings_read(struct git_settings *settings, const struct checkout *checkout, struct error *err)
{
    cleanup_buf struct buf list = { 0 };
    const char *ignore_file = NULL;
    if (checkout_ask(checkout, GIT_ARGS("config", "--list", "-z"), &list, err) < 0)
        return -1;
    buf_puts(&settings->config, "[core]\n\tbare = false\n\tlogallrefupdates = true\n");
    struct span rest = buf_span(&list);
    for (const char *entry; (entry = list_next(&rest));) {
        const char *end = strchrnul(entry, '\n'), *value = *end ? end + 1 : "true";
        cleanup_free char *key = xstrndup(entry, (size_t)(end - entry));
        take_setting(settings, checkout, key, value);
        if (streq(key, "core.excludesfile"))
            ignore_file = value;
    }
    gather_rules(&settings->exclude, checkout, ignore_file);
    return 0;
}

void settings_free(struct git_settings *settings)
{
    buf_free(&settings->config);
    buf_free(&settings->exclude);
}
