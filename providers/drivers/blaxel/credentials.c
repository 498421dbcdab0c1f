/* Who we are to Blaxel, from the section, the SDK's variables or `bl login`; and staying so. */
#include "providers/drivers/blaxel/blaxel.h"

#include "common/base64.h"
#include "providers/kit/yaml.h"

#define API_VERSION "2026-04-28"
#define LOGIN_FILE "~/.blaxel/config.yaml"

enum {
    RENEWAL_MS = 10000,
    RETRY_MS = 10000,
    NEARLY_OVER_SECONDS = 60,
    LONGEST_SECONDS = 86400,
};

/* In order of preference. The key is the one that a login file has. */
static const struct source {
    const char *setting, *variable, *key;
} sources[] = {
    { "api-key", "BL_API_KEY", "apiKey" },
    { "client-credentials", "BL_CLIENT_CREDENTIALS", "client_credentials" },
};

bool blaxel_is_present(void)
{
    cleanup_free char *path = expand_home(LOGIN_FILE);
    for_each_row (source, sources)
        if (env_text(source->variable, NULL))
            return true;
    /* The SDK writes that file too, with no login in it. */
    json_auto_t *file = yaml_read_file(path, &(struct error){ 0 });
    return dig(file, "workspaces.0.credentials") != NULL;
}

static const char *credential(const struct account *account, const char *key)
{
    return dig_text(account->credentials, key);
}

/* Gives the entry of account->workspace, which it chooses if need be. */
static json_t *read_login(struct account *account, struct error *err)
{
    json_auto_t *file = yaml_read_file(account->login_file, err);
    if (!file && err->code == ENOENT)
        error_format(err, EACCES,
                     "Blaxel needs credentials: set api-key or BL_API_KEY, or run 'bl login' "
                     "(there is no %s)",
                     account->login_file);
    if (!file)
        return NULL;
    if (!account->workspace)
        account->workspace = xstrdup(dig_text(file, "context.workspace"));
    json_t *entry;
    size_t i;
    json_array_foreach (dig(file, "workspaces"), i, entry)
        if (streq(dig_text(entry, "name"), account->workspace) &&
            json_is_object(dig(entry, "credentials")))
            return json_incref(entry);
    error_format(err, EACCES, "%s has no login for the workspace '%.80s': run 'bl login'",
                 account->login_file, account->workspace);
    return NULL;
}

static void take_credentials(struct account *account, json_t *credentials)
{
    const char *key;
    json_t *value;
    json_object_foreach (credentials, key, value)
        if (json_is_string(value) && !streq(key, "expires_in"))
            endpoint_hide(&account->endpoint, json_string_value(value));
    if (json_equal(credentials, account->credentials))
        return;
    json_decref(account->credentials);
    account->credentials = json_incref(credentials);
    account->has_tried_saved_token = false;
    free(steal(&account->refresh_token));
}

/* What a JSON Web Token says of itself; 0 for any other token. */
static int64_t expiry_of(const char *token)
{
    const char *claims = strchr(token, '.');
    cleanup_buf struct buf text = { 0 };
    if (!claims || !base64_decode(&text, (struct span){ claims + 1, strcspn(claims + 1, ".") }))
        return 0;
    json_auto_t *json = json_loads(buf_string(&text), 0, NULL);
    return MAX(dig_number(json, "exp", 0), 0);
}

/* It is renewed at half its life, or, if that is not known, at the first 401. */
static void use_token(struct account *account, const char *token)
{
    struct endpoint *endpoint = &account->endpoint;
    struct error err;
    if (endpoint_set_credential(endpoint, "X-Blaxel-Authorization", "Bearer", token, &err) < 0) {
        endpoint_renewed(endpoint, ERROR(EACCES, "%s", err.text));
        return;
    }
    account->token_expiry = expiry_of(token);
    int64_t left = MIN(account->token_expiry - unix_seconds(), LONGEST_SECONDS);
    endpoint->renew_at = left > 0 ? monotonic_ms() + (uint64_t)left * 1000 / 2 : UINT64_MAX;
    endpoint_renewed(endpoint, NULL);
}

static void on_token(void *owner, struct http_reply *reply)
{
    struct account *account = owner;
    struct endpoint *endpoint = &account->endpoint;
    const char *token = dig_text(reply->json, "access_token");
    const char *refresh_token = dig_text(reply->json, "refresh_token");
    bool was_refused = endpoint->renew_at == 0;
    struct error err = reply->error;
    account->renewal = NULL;
    if (!err.code && !*token)
        error_format(&err, EREMOTEIO, "Blaxel answered with no token");
    if (!err.code && *refresh_token) {
        set_string(&account->refresh_token, refresh_token);
        endpoint_hide(endpoint, refresh_token);
    }
    if (!err.code) {
        use_token(account, token);
    } else if (!was_refused && account->token_expiry > unix_seconds()) { /* the old one serves */
        endpoint->renew_at = monotonic_ms() + RETRY_MS;
        endpoint_renewed(endpoint, NULL);
    } else {
        error_format_prefix(&err, "cannot get a token%s",
                            err.code == EACCES && account->login_file ? " (run 'bl login')" : "");
        endpoint_renewed(endpoint, &err);
    }
}

static void ask_for_token(struct account *account, const char *authorization, json_t *grant)
{
    struct http_request request = {
        .headers = PAIRS("Authorization", authorization),
        .json = grant,
        .timeout_ms = MIN(account->endpoint.timeout_ms, RENEWAL_MS),
        .is_repeatable = authorization != NULL,
        .is_anonymous = true,
        .rules = { { 400, EACCES } },
    };
    account->renewal =
        http_start(&account->endpoint, &request, on_token, account, "POST /oauth/token");
}

/* Blaxel hands them out in base64; ID:SECRET is taken too. */
static void redeem_client_credentials(struct account *account, const char *given)
{
    cleanup_buf struct buf header = { 0 };
    buf_puts(&header, "Basic ");
    if (strchr(given, ':'))
        base64_encode(&header, text_trim(span_of(given)));
    else
        buf_add_span(&header, text_trim(span_of(given)));
    endpoint_hide(&account->endpoint, buf_string(&header) + strlen("Basic "));
    ask_for_token(account, buf_string(&header),
                  json_pack("{s:s}", "grant_type", "client_credentials"));
}

static void continue_login(struct account *account)
{
    const char *saved = credential(account, "access_token");
    const char *refresh_token = account->refresh_token ?: credential(account, "refresh_token");
    bool is_fresh =
        !account->has_tried_saved_token && expiry_of(saved) > unix_seconds() + NEARLY_OVER_SECONDS;
    account->has_tried_saved_token = true;
    if (*saved && (is_fresh || !*refresh_token))
        use_token(account, saved);
    else if (*refresh_token)
        ask_for_token(account, NULL,
                      json_pack("{s:s, s:s, s:s}", "grant_type", "refresh_token", "refresh_token",
                                refresh_token, "device_code", credential(account, "device_code")));
    else
        endpoint_renewed(&account->endpoint,
                         ERROR(EACCES, "the login to Blaxel is empty: run 'bl login'"));
}

static void renew(struct endpoint *endpoint)
{
    struct account *account = container_of(endpoint, struct account, endpoint);
    json_auto_t *login = account->login_file ? read_login(account, &(struct error){ 0 }) : NULL;
    if (login)
        take_credentials(account, dig(login, "credentials"));
    const char *client = credential(account, "client_credentials");
    if (!*client) /* as the TypeScript SDK spells it */
        client = credential(account, "clientCredentials");
    if (*credential(account, "apiKey"))
        use_token(account, credential(account, "apiKey"));
    else if (*client)
        redeem_client_credentials(account, client);
    else
        continue_login(account);
}

/* Any in the section comes before the environment's. NULL leaves it to a login file. */
static json_t *find_given(const struct options *settings)
{
    for_each_row (source, sources)
        if (*options_text(settings, source->setting, ""))
            return json_pack("{s:{s:o}}", "credentials", source->key,
                             json_string_nocheck(options_text(settings, source->setting, "")));
    for_each_row (source, sources)
        if (env_text(source->variable, NULL) && !options_find(settings, "login-file"))
            return json_pack("{s:{s:o}}", "credentials", source->key,
                             json_string_nocheck(env_text(source->variable, "")));
    return NULL;
}

static const char *choose_url(const struct options *settings, const json_t *login)
{
    const char *stage = env_text("BL_ENV", dig_text(login, "env"));
    const char *usual =
        !*stage || streq(stage, "prod") ? "https://api.blaxel.ai/v0" : "https://api.blaxel.dev/v0";
    return options_text(settings, "url", env_text("BL_API_URL", usual));
}

int blaxel_log_in(struct account *account, const struct options *settings, struct error *err)
{
    struct endpoint *endpoint = &account->endpoint;
    set_string(&account->workspace,
               options_text(settings, "blaxel-workspace", env_text("BL_WORKSPACE", NULL)));
    json_auto_t *login = find_given(settings);
    if (!login) {
        account->login_file = expand_home(options_text(settings, "login-file", LOGIN_FILE));
        login = read_login(account, err);
    }
    if (!login)
        return -1;
    if (!account->workspace || !*account->workspace)
        return error_set(err, EINVAL,
                         "Blaxel needs a workspace's name: set blaxel-workspace or BL_WORKSPACE");
    take_credentials(account, dig(login, "credentials"));
    endpoint->renew = renew;
    if (endpoint_set_url(endpoint, choose_url(settings, login), err) < 0 ||
        endpoint_set_header(endpoint, "X-Blaxel-Workspace", account->workspace, err) < 0)
        return -1;
    return endpoint_set_header(endpoint, "Blaxel-Version", env_text("BL_API_VERSION", API_VERSION),
                               err);
}

void blaxel_log_out(struct account *account)
{
    if (account->renewal)
        http_cancel(account->renewal);
    json_decref(account->credentials);
    free(account->refresh_token);
    free(account->login_file);
    free(account->workspace);
}
