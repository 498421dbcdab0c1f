/* What is done to headers, in either version of HTTP. Bodies are never read or changed. */
#include "common/base64.h"
#include "providers/gateway/program/connection.h"
#include "providers/gateway/secret.h"

#include <strings.h>

#define BASIC "Basic "

static bool may_send(const struct connection *connection, const struct secret *secret)
{
    return secret_is_for(secret, &connection->visit.destination, connection->server.tls != NULL);
}

bool connection_has_secrets(const struct connection *connection)
{
    for_each_secret (secret, &settings.policy)
        if (may_send(connection, secret))
            return true;
    return false;
}

/* Where a secret may be sent, even another allowed site behind the same address must not get it. */
int check_inner_name(const struct connection *connection, struct span name, struct error *err)
{
    const struct destination *outer = &connection->visit.destination;
    struct destination inner;
    if (destination_parse(name, outer->port, &inner, err) < 0)
        return error_set(err, EACCES, "the client named no valid host inside its connection");
    inner.port = outer->port;
    if (streq(inner.host, outer->host) ||
        (!connection_has_secrets(connection) &&
         (outer->is_address || policy_judge_destination(&settings.policy, &inner, err))))
        return 0;
    return error_set(err, EACCES, "the client named %s inside its connection to %s", inner.host,
                     outer->host);
}

static bool add_once(struct words *words, const char *word)
{
    bool is_new = word_index(word, (const char *const *)words->word, words->count) < 0;
    if (is_new)
        words_add(words, word);
    return is_new;
}

static int add_value(struct connection *connection, const char *name, struct buf *out,
                     struct error *err)
{
    size_t start = out->len;
    if (secret_read(settings.secrets_dir, name, options_text(&settings.values, name, NULL), out,
                    err) < 0) {
        /* The client will be told this, and has no business with the host's paths. */
        return error_set(err, ENOKEY,
                         "the secret %s has no usable value: on the host, put one in the file "
                         "secrets/%s or set secret-value.%s",
                         name, name, name);
    }
    add_once(&connection->secret_values, buf_string(out) + start);
    if (add_once(&connection->visit.secrets, name))
        visit_report(connection);
    return 0;
}

/* The secret whose placeholder `text` starts with, if it may go to this server. */
static const struct secret *find_placeholder(const struct connection *connection, const char *text,
                                             const char **end)
{
    for_each_secret (secret, &settings.policy) {
        const char *rest = after_prefix(text + strlen(PLACEHOLDER_START), secret->name);
        if (rest && (*end = after_prefix(rest, PLACEHOLDER_END)) && may_send(connection, secret))
            return secret;
    }
    return NULL;
}

/* Gives the number of placeholders that it replaced, or -1. */
static int replace(struct connection *connection, const char *text, struct buf *out,
                   struct error *err)
{
    int count = 0;
    for (const char *found, *end; (found = strstr(text, PLACEHOLDER_START));) {
        const struct secret *secret = find_placeholder(connection, found, &end);
        buf_add(out, text, (size_t)(found - text) + !secret);
        text = secret ? end : found + 1;
        if (secret && add_value(connection, secret->name, out, err) < 0)
            return -1;
        if (out->len > (size_t)2 * HEAD_MAX)
            return error_set(err, EINVAL, "the request's headers are too long");
        count += secret != NULL;
    }
    buf_puts(out, text);
    return count;
}

/* Gives 0, and adds nothing, unless the credentials hold a placeholder. */
static int replace_in_basic(struct connection *connection, const char *encoded, struct buf *out,
                            struct error *err)
{
    cleanup_buf struct buf before = { 0 };
    cleanup_buf struct buf after = { 0 };
    if (!base64_decode(&before, span_of(encoded)) || strlen(buf_string(&before)) != before.len)
        return 0;
    int count = replace(connection, buf_string(&before), &after, err);
    if (count <= 0)
        return count;
    buf_puts(out, BASIC);
    size_t start = out->len;
    base64_encode(out, buf_span(&after));
    add_once(&connection->secret_values, buf_string(out) + start);
    return count;
}

int swap_secrets(struct connection *connection, struct span name, struct span value,
                 struct buf *out, struct error *err)
{
    enum {
        VALUES_MAX = 256
    };
    if (memchr(value.data, '\0', value.len))
        return error_set(err, EINVAL, "a header holds a NUL byte");
    if (connection->secret_values.count > VALUES_MAX)
        return error_set(err, EINVAL, "one connection has used too many different credentials");
    cleanup_free char *text = xstrndup(value.data, value.len);
    bool is_basic = name.len == strlen("authorization") &&
                    strncasecmp(name.data, "authorization", name.len) == 0 &&
                    strncasecmp(text, BASIC, strlen(BASIC)) == 0;
    int count = is_basic ? replace_in_basic(connection, text + strlen(BASIC), out, err) : 0;
    if (count == 0)
        count = replace(connection, text, out, err);
    return count < 0 ? -1 : 0;
}

void mask_secrets(const struct connection *connection, char *text, size_t len)
{
    enum {
        SHORTEST = 8 /* a shorter one would match by chance, in a length or a date */
    };
    for (size_t i = 0; i < connection->secret_values.count; i++) {
        struct span value = span_of(connection->secret_values.word[i]);
        for (char *at = text; value.len >= SHORTEST &&
                              (at = memmem(at, len - (size_t)(at - text), value.data, value.len));
             at += value.len)
            memset(at, '*', value.len);
    }
}
