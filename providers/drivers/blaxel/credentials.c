/* Credentials from the section, the SDK's variables or `bl login`, and the tokens that they give.
 */
#include "providers/drivers/blaxel/blaxel.h"

#include "providers/kit/yaml.h"

#define API_VERSION "2026-04-28"
#define LOGIN_FILE "~/.blaxel/config.yaml"

enum {
    NEARLY_OVER_SECONDS = 60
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
            endpoint_hide(&account->rest.endpoint, json_string_value(value));
    if (json_equal(credentials, account->credentials))
        return;
    json_decref(account->credentials);
    account->credentials = json_incref(credentials);
    account->has_tried_saved_token = false;
    free(steal(&account->oauth.refresh_token));
}

static void continue_login(struct account *account)
{
    const char *saved = credential(account, "access_token");
    const char *refresh_token =
        account->oauth.refresh_token ?: credential(account, "refresh_token");
    bool is_fresh = !account->has_tried_saved_token &&
                    oauth_expiry(saved) > unix_seconds() + NEARLY_OVER_SECONDS;
    account->has_tried_saved_token = true;
    if (*saved && (is_fresh || !*refresh_token))
        oauth_use(&account->oauth, saved);
    else if (*refresh_token)
        oauth_redeem_grant(&account->oauth,
                           json_pack("{s:s, s:s, s:s}", "grant_type", "refresh_token",
                                     "refresh_token", refresh_token, "device_code",
                                     credential(account, "device_code")));
    else
        endpoint_renewed(&account->rest.endpoint,
                         ERROR(EACCES, "the login to Blaxel is empty: run 'bl login'"));
}

static void renew(struct endpoint *endpoint)
{
    struct account *account = container_of(endpoint, struct account, rest.endpoint);
    json_auto_t *login = account->login_file ? read_login(account, &(struct error){ 0 }) : NULL;
    if (login)
        take_credentials(account, dig(login, "credentials"));
    const char *client = credential(account, "client_credentials");
    if (!*client) /* as the TypeScript SDK spells it */
        client = credential(account, "clientCredentials");
    if (*credential(account, "apiKey"))
        oauth_use(&account->oauth, credential(account, "apiKey"));
    else if (*client)
        oauth_redeem_client(&account->oauth, client);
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

/* The URL that the SDK would use, which is where credentials that it would find belong. */
static const char *usual_url(const json_t *login)
{
    const char *stage = env_text("BL_ENV", dig_text(login, "env"));
    bool is_production = !*stage || streq(stage, "prod");
    return env_text("BL_API_URL",
                    is_production ? "https://api.blaxel.ai/v0" : "https://api.blaxel.dev/v0");
}

static int choose_url(struct account *account, const struct options *settings, const json_t *login,
                      struct error *err)
{
    const char *url = options_text(settings, "url", usual_url(login));
    bool section_has_credentials = options_find(settings, "login-file");
    for_each_row (source, sources)
        section_has_credentials |= *options_text(settings, source->setting, "") != '\0';
    account->is_at_usual_url = key_may_go_to(url, usual_url(login));
    if (!account->is_at_usual_url && !section_has_credentials)
        return error_set(err, EACCES,
                         "credentials from the environment or 'bl login' are not sent to this url: "
                         "give the section an api-key, client-credentials or login-file");
    return endpoint_set_url(&account->rest.endpoint, url, err);
}

int blaxel_log_in(struct provider *provider, struct error *err)
{
    const struct options *settings = provider_settings(provider);
    struct account *account = provider_data(provider);
    struct endpoint *endpoint = endpoint_of(provider);
    account->oauth = (struct oauth){ endpoint, "X-Blaxel-Authorization", "/oauth/token" };
    set_string(&account->workspace,
               options_text(settings, "blaxel-workspace", env_text("BL_WORKSPACE", NULL)));
    json_auto_t *login = find_given(settings);
    if (!login) {
        account->login_file = expand_home(options_text(settings, "login-file", LOGIN_FILE));
        account->oauth.advice = "run 'bl login'";
        login = read_login(account, err);
    }
    if (!login)
        return -1;
    if (!account->workspace || !*account->workspace)
        return error_set(err, EINVAL,
                         "Blaxel needs a workspace's name: set blaxel-workspace or BL_WORKSPACE");
    take_credentials(account, dig(login, "credentials"));
    endpoint->renew = renew;
    if (choose_url(account, settings, login, err) < 0 ||
        endpoint_set_header(endpoint, "X-Blaxel-Workspace", account->workspace, err) < 0)
        return -1;
    return endpoint_set_header(endpoint, "Blaxel-Version", env_text("BL_API_VERSION", API_VERSION),
                               err);
}

void blaxel_log_out(struct provider *provider)
{
    struct account *account = provider_data(provider);
    oauth_free(&account->oauth);
    json_decref(account->credentials);
    free(account->login_file);
    free(account->workspace);
    rest_close(provider);
}
