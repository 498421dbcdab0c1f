/* Requests and replies, as JSON. */
#include "providers/drivers/plugin/internal.h"

enum {
    QUOTE_LIMIT = 300
};

/* Every secret that a plug-in has been sent, since `set -x` or a stack trace can send it back. */
static struct words secrets;

static void remember(const char *secret)
{
    for (size_t i = 0; i < secrets.count; i++)
        if (streq(secrets.word[i], secret))
            return;
    if (*secret)
        words_add(&secrets, secret);
}

static void remember_secret(const char *secret)
{
    json_auto_t *string = json_string(secret);
    cleanup_free char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    remember(secret);
    if (quoted) {
        quoted[strlen(quoted) - 1] = '\0';
        remember(quoted + 1);
    }
}

static void add_without_secrets(struct buf *out, const char *text)
{
    while (*text) {
        size_t hidden = 0;
        for (size_t i = 0; i < secrets.count; i++)
            if (after_prefix(text, secrets.word[i]))
                hidden = MAX(hidden, strlen(secrets.word[i]));
        buf_add_span(out, hidden ? span_of("***") : (struct span){ text, 1 });
        text += hidden ? hidden : 1;
    }
}

void explain_without_secrets(const struct child_result *result, struct error *why)
{
    if (result->error.code && result->error.code != EREMOTEIO)
        return; /* it quotes nothing */
    cleanup_buf struct buf said = { 0 };
    add_without_secrets(&said, result->said);
    struct span words = text_trim(buf_span(&said));
    words = span_after(words, words.len - MIN(words.len, QUOTE_LIMIT));
    cleanup_free char *how = result->status < 0
                                 ? xstrdup("closed its output")
                                 : xasprintf("exited with status %d", result->status);
    error_format(why, why->code, "%s %s%s%.*s", result->name, how, words.len ? ": " : "",
                 (int)words.len, words.data);
}

/* A script need not parse "2GiB" or "1h30m" again. */
static json_t *option_json(const struct option_value *option)
{
    switch (option->def->type) {
    case OPTION_TEXT:
    case OPTION_CHOICE:
        return json_string(option->text);
    case OPTION_FLAG:
        return json_boolean(option->number);
    case OPTION_MILLIS:
        return json_real((double)option->number / 1000);
    default:
        return json_integer((json_int_t)MIN(option->number, INT64_MAX));
    }
}

static int add_option(json_t *object, const struct option_value *option)
{
    if (option->def->traits & OPTION_SECRET)
        remember_secret(option->text);
    if (!(option->def->traits & OPTION_REPEATS))
        return json_object_set_new(object, option->key, option_json(option));
    if (!json_object_get(object, option->key))
        json_object_set_new(object, option->key, json_array());
    return json_array_append_new(json_object_get(object, option->key), option_json(option));
}

/* The environment goes straight to the helper, and a secret to the gateway, so no plug-in sees
 * them. */
static int add_options(json_t *holder, const char *key, const struct options *options,
                       struct error *err)
{
    json_t *object = json_object();
    json_object_set_new(holder, key, object);
    for_each_option (option, options)
        if (!after_prefix(option->key, "env.") && !(option->def->traits & OPTION_HELD) &&
            add_option(object, option) < 0)
            return error_set(err, EINVAL, "%.80s must be UTF-8 to reach a plug-in", option->key);
    return 0;
}

static int add_sandbox(json_t *request, const char *key, const struct sandbox *sandbox,
                       struct error *err)
{
    if (!sandbox)
        return 0;
    json_t *object =
        json_pack("{s:s,s:s?,s:O?}", "name", sandbox_native_name(sandbox), "id",
                  sandbox_id(sandbox), "memo", json_object_get(sandbox_memo(sandbox), "memo"));
    json_object_set_new(request, key, object);
    return add_options(object, "options", sandbox_options(sandbox), err);
}

static int add_job(json_t *request, const struct job *job, struct error *err)
{
    json_object_set_new(request, "provider", json_string(provider_name(job->provider)));
    json_object_set_new(request, "owner", json_string(mount_owner()));
    if (job->name)
        json_object_set_new(request, "snapshot", json_string(job->name));
    if (add_options(request, "settings", provider_settings(job->provider), err) < 0 ||
        add_sandbox(request, "sandbox", job->sandbox, err) < 0 ||
        add_sandbox(request, "source", job->source, err) < 0)
        return -1;
    return job->changes ? add_options(request, "changes", job->changes, err) : 0;
}

int request_write(struct buf *line, const char *verb, const struct job *job, struct error *err)
{
    json_auto_t *request = json_pack("{s:i,s:s}", "protocol", PLUGIN_PROTOCOL, "verb", verb);
    if (job && add_job(request, job, err) < 0)
        return -1;
    cleanup_free char *text = json_dumps(request, JSON_COMPACT | JSON_REAL_PRECISION(15));
    buf_printf(line, "%s\n", text);
    return 0;
}

static void take_error(const char *program, const json_t *reply, struct error *err)
{
    static const struct {
        const char *kind;
        int code;
    } kinds[] = {
        { "invalid", EINVAL },    { "unsupported", EOPNOTSUPP },   { "exists", EEXIST },
        { "denied", EACCES },     { "unreachable", EHOSTUNREACH }, { "gone", ENODEV },
        { "stopped", EHOSTDOWN }, { "unconfirmed", ETIMEDOUT },    { "quota", EDQUOT },
    };
    const char *kind = text_at(reply, "error"), *message = text_at(reply, "message");
    int code = EREMOTEIO;
    for_each_row (row, kinds)
        if (kind && streq(kind, row->kind))
            code = row->code;
    cleanup_buf struct buf said = { 0 };
    add_without_secrets(&said, message ? message : kind ? kind : "an error with no message");
    error_format(err, code, "%s: %s", program, buf_string(&said));
}

json_t *reply_parse(const char *program, struct span text, struct error *err)
{
    json_error_t why;
    text = text_trim(text);
    json_auto_t *reply = json_loadb(text.data, text.len, 0, &why);
    json_t *error = json_object_get(reply, "error");
    if (json_is_object(reply) && (!error || json_is_null(error)))
        return steal(&reply);
    if (error) {
        take_error(program, reply, err);
        return NULL;
    }
    cleanup_free char *start = xstrndup(text.data, MIN(text.len, 16 * KIB));
    cleanup_buf struct buf shown = { 0 };
    add_without_secrets(&shown, start);
    error_format(err, EREMOTEIO, "%s answered with %s%.80s", program,
                 text.len ? "something that is not one JSON object: " : "nothing",
                 buf_string(&shown));
    return NULL;
}

json_t *reply_of(const struct child_result *result, struct error *err)
{
    if (result->error.code == 0)
        return reply_parse(result->name, result->output, err);
    json_auto_t *reply = json_loadb(result->output.data, result->output.len, 0, NULL);
    if (result->status > 0 && text_at(reply, "error")) {
        take_error(result->name, reply, err);
        return NULL;
    }
    *err = result->error;
    explain_without_secrets(result, err);
    err->code = EREMOTEIO;
    return NULL;
}
