#include "tools/sbxfs/new_sandbox.h"

#include "tools/sbxfs/command.h"

#include <ctype.h>
#include <strings.h>

enum {
    HINT_MAX = 12 /* the shortest limit that a provider has on names is 19 */
};

bool is_option(const char *word, const char *key)
{
    size_t len = strlen(key);
    return strncasecmp(word, key, len) == 0 && (!word[len] || strchr("=+-", word[len]));
}

static void add_word(struct buf *options, struct span key, const char *value)
{
    cleanup_free char *word = xasprintf("%.*s=%s", (int)key.len, key.data, value);
    if (strpbrk(word, "\r\n"))
        usage_error("%.*s cannot hold a newline", (int)strcspn(word, "=\r\n"), word);
    buf_putc(options, ' ');
    buf_quote(options, word);
}

/* An empty or relative entry means the current directory, which is no toolchain. */
static char *absolute_path_entries(void)
{
    cleanup_free char *entries = xstrdup(getenv("PATH") ?: "");
    cleanup_buf struct buf kept = { 0 };
    for (char *rest = entries, *entry; (entry = strsep(&rest, ":"));)
        if (*entry == '/')
            buf_printf(&kept, "%s%s", kept.len ? ":" : "", entry);
    return xstrdup(kept.len ? buf_string(&kept) : "host");
}

static char *absolute_project(const char *path)
{
    if (!*path || *path == '/' || streq(path, "~") || after_prefix(path, "~/"))
        return xstrdup(path);
    char *whole = realpath(path, NULL);
    if (!whole)
        exit(fail(ERROR(errno, "project=%s: %s", path, strerror(errno))));
    return whole;
}

/* Without such a variable, the daemon looks for the secret's file. */
static void add_secret_value(struct buf *options, struct span name)
{
    cleanup_free char *variable = xstrndup(name.data, name.len);
    cleanup_free char *key = xasprintf("secret-value.%s", variable);
    cleanup_free char *given = xasprintf("%s=", key);
    const char *value = getenv(variable);
    if (value && *value && !strstr(buf_string(options), given))
        add_word(options, span_of(key), value);
}

void sandbox_option_add(struct buf *options, char *word)
{
    char *equals = strchr(word, '=');
    if (!equals) {
        if (strpbrk(word, "\r\n"))
            usage_error("an option cannot hold a newline");
        buf_putc(options, ' ');
        buf_quote(options, word);
        return;
    }
    struct span key = { word, (size_t)(equals - word) };
    cleanup_free char *value = is_option(word, "project")            ? absolute_project(equals + 1)
                               : strcasecmp(word, "tools=host") == 0 ? absolute_path_entries()
                                                                     : xstrdup(equals + 1);
    add_word(options, key, value);
    if (strncasecmp(word, "secret.", strlen("secret.")) == 0 && *value)
        add_secret_value(options, span_after(key, strlen("secret.")));
    if (strncasecmp(word, "env.", strlen("env.")) == 0 ||
        strncasecmp(word, "secret-value.", strlen("secret-value.")) == 0)
        memset(equals + 1, 0, strlen(equals + 1));
}

/* Lower-case letters, digits and single hyphens make a name on every provider. */
char *invent_sandbox_name(const char *provider, const char *hint)
{
    cleanup_buf struct buf stem = { 0 };
    const char *slash = strrchr(hint, '/');
    for (const char *at = slash ? slash + 1 : hint; *at && stem.len < HINT_MAX; at++) {
        if (isalpha((unsigned char)*at) || (stem.len && isdigit((unsigned char)*at)))
            buf_putc(&stem, (char)tolower((unsigned char)*at));
        else if (stem.len && stem.data[stem.len - 1] != '-')
            buf_putc(&stem, '-');
    }
    stem.len -= stem.len && stem.data[stem.len - 1] == '-';
    return xasprintf("%s/%s-%06x", provider, stem.len ? buf_string(&stem) : "sbx",
                     (unsigned)random_id() & 0xffffff);
}

int create_sandbox(const struct mount_place *sandbox, struct span options, struct error *err)
{
    cleanup_buf struct buf command = { 0 };
    buf_quote(&command, sandbox->in_mount);
    buf_add_span(&command, options);
    return control(sandbox->mount.path, "ctl/create", buf_string(&command), NULL, err);
}
