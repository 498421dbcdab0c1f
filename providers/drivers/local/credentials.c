#include "providers/drivers/local/credentials.h"

#include <ctype.h>

#define DIGITS "0123456789"
#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-" DIGITS
#define TOKEN_BYTES NAME_BYTES "+/=."

enum {
    SHORTEST_TOKEN = 12
};

static bool looks_like_token(const char *value)
{
    size_t len = strspn(value, TOKEN_BYTES);
    return len >= SHORTEST_TOKEN && strcspn(value, DIGITS) < len && *value != '/' &&
           value[len] != '(';
}

static bool is_in_comment(const char *text, const char *at)
{
    while (at > text && at[-1] != '\n')
        at--;
    at += strspn(at, " \t");
    return *at == '#' || *at == ';';
}

/* The value in NAME=VALUE, "NAME": "VALUE" or <NAME>VALUE, or NULL if it is no literal. */
static const char *value_after(const char *name)
{
    const char *at = name + strspn(name, NAME_BYTES);
    at += strspn(at, "\"' \t");
    if (!*at || !strchr("=:>", *at))
        return NULL;
    at += 1 + strspn(at + 1, "\"' \t");
    if (strncasecmp(at, "bearer ", 7) == 0 || strncasecmp(at, "basic ", 6) == 0)
        at = strchr(at, ' ') + 1;
    return isgraph((unsigned char)*at) && *at != '$' && *at != '<' ? at : NULL;
}

static bool assigns_credential(const char *text, bool is_script)
{
    /* The names that also have harmless uses count only with a value like a token. */
    static const struct {
        const char *word;
        bool is_certain;
    } names[] = { { "passw", true }, { "passphrase", true }, { "token", true }, { "secret", true },
                  { "_auth", true }, { "authorization" },    { "credential" },  { "key" } };
    for_each_row (name, names)
        for (const char *at = text; (at = strcasestr(at, name->word)); at++) {
            const char *value = value_after(at);
            if (value && (looks_like_token(value) ||
                          (name->is_certain && !is_script && !is_in_comment(text, at))))
                return true;
        }
    return false;
}

/* A login stands before the host, and conda puts a token after "/t/". */
static bool has_login_in_url(const char *text)
{
    for (const char *at = text; (at = strstr(at, "://"));) {
        at += strlen("://");
        size_t login = strcspn(at, "@/$ \t\r\n\"'");
        if (at[login] == '@' && (memchr(at, ':', login) || looks_like_token(at)))
            return true;
        const char *token = after_prefix(at + login, "/t/");
        if (token && looks_like_token(token))
            return true;
    }
    return false;
}

bool holds_credential(const char *text, bool is_script)
{
    return strstr(text, "PRIVATE KEY-----") || has_login_in_url(text) ||
           assigns_credential(text, is_script);
}
