/* Trusting the server, and proving who calls: by token, certificate or exec plug-in. */
#include "providers/drivers/kubernetes/kubernetes.h"

#include "common/base64.h"
#include "common/file.h"
#include "providers/io/child.h"

#include <strings.h>

enum {
    REREAD_MS = 60000, /* files are rotated well before what is in them expires */
    PLUGIN_MS = 60000,
    EARLY_MS = 10000,
};

/* From KEY-data, or else from the file at KEY. */
static int load_pem(const json_t *entry, const char *key, struct buf *pem, struct error *err)
{
    cleanup_free char *inline_key = xasprintf("%s-data", key);
    const char *data = dig_text(entry, inline_key), *path = dig_text(entry, key);
    buf_clear(pem);
    if (!*data)
        return *path ? read_pem(path, pem, err) : 0;
    if (!base64_decode(pem, span_of(data)) || !strstr(buf_string(pem), "-----BEGIN "))
        return error_set(err, EINVAL, "the kubeconfig's %s is not PEM in base64", inline_key);
    return 0;
}

static int set_token(struct endpoint *endpoint, const char *token, struct error *err)
{
    return *token ? endpoint_set_credential(endpoint, "Authorization", "Bearer", token, err)
                  : endpoint_set_header(endpoint, "Authorization", NULL, err);
}

/* To ignore some of these would be to act with more rights than were meant. */
static int assume_identity(struct endpoint *endpoint, const json_t *user, struct error *err)
{
    static const char *const unsupported[] = {
        "auth-provider", "username", "as-uid", "as-groups", "as-user-extra",
    };
    for_each_row (key, unsupported) {
        const json_t *value = dig(user, *key);
        if (json_string_length(value) || json_array_size(value) || json_object_size(value))
            return error_set(err, EOPNOTSUPP,
                             "the kubeconfig's user has %s, which is not supported: use a token, a "
                             "client certificate or an exec plug-in",
                             *key);
    }
    if (streq(dig_text(user, "exec.interactiveMode"), "Always"))
        return error_set(
            err, EOPNOTSUPP,
            "the kubeconfig's exec plug-in needs a terminal (interactiveMode: Always)");
    const char *other = dig_text(user, "as");
    return endpoint_set_header(endpoint, "Impersonate-User", *other ? other : NULL, err);
}

/* Gives 1 if the entry itself holds credentials. */
static int load_user(struct endpoint *endpoint, const json_t *user, struct error *err)
{
    const char *file = dig_text(user, "tokenFile");
    cleanup_buf struct buf token = { 0 };
    if (!*file || read_file(AT_FDCWD, file, MIB, &token) < 0)
        buf_puts(&token, dig_text(user, "token"));
    if (*file && !token.len)
        return error_set(err, EACCES, "cannot read a token from %s", file);
    if (assume_identity(endpoint, user, err) < 0 ||
        set_token(endpoint, buf_string(&token), err) < 0 ||
        load_pem(user, "client-certificate", &endpoint->certificate, err) < 0 ||
        load_pem(user, "client-key", &endpoint->key, err) < 0)
        return -1;
    if (endpoint->certificate.len && !endpoint->key.len)
        return error_set(err, EINVAL, "the kubeconfig has a client-certificate but no client-key");
    return token.len || endpoint->certificate.len;
}

/* When to ask again for what expires at this RFC 3339 time. */
static uint64_t renewal_time(const char *expiry)
{
    int64_t expires_at;
    if (parse_timestamp(expiry, &expires_at, &(struct error){ 0 }) < 0)
        return UINT64_MAX; /* at the first 401 */
    int64_t left_ms = (expires_at - realtime_ns()) / 1000000;
    return monotonic_ms() + (uint64_t)MAX(MAX(left_ms - EARLY_MS, left_ms / 2), 0);
}

static int take_credential(struct cluster *cluster, struct span output, struct error *err)
{
    struct endpoint *endpoint = &cluster->endpoint;
    json_auto_t *answer = json_loadb(output.data, output.len, 0, NULL);
    const char *version = dig_text(cluster->login, "user.exec.apiVersion");
    const char *token = dig_text(answer, "status.token");
    buf_puts(&endpoint->certificate, dig_text(answer, "status.clientCertificateData"));
    buf_puts(&endpoint->key, dig_text(answer, "status.clientKeyData"));
    if (!streq(dig_text(answer, "kind"), "ExecCredential") ||
        !streq(dig_text(answer, "apiVersion"), version))
        return error_set(err, EACCES, "it did not print an ExecCredential of '%s'", version);
    if (!*token && !(endpoint->certificate.len && endpoint->key.len))
        return error_set(err, EACCES, "it gave neither a token nor a certificate and key");
    if (set_token(endpoint, token, err) < 0)
        return -1;
    endpoint->renew_at = renewal_time(dig_text(answer, "status.expirationTimestamp"));
    return 0;
}

static void on_plugin_done(void *context, const struct child_result *result)
{
    struct cluster *cluster = context;
    const char *hint = dig_text(cluster->login, "user.exec.installHint");
    struct error err = result->error;
    cluster->plugin = NULL;
    if (!err.code && take_credential(cluster, result->output, &err) == 0) {
        endpoint_renewed(&cluster->endpoint, NULL);
        return;
    }
    hint = err.code == ENOEXEC ? hint : "";
    endpoint_renewed(&cluster->endpoint,
                     ERROR(EACCES, "the kubeconfig's exec plug-in failed: %s%s%s", err.text,
                           *hint ? "; " : "", hint));
}

static json_t *cluster_for_plugin(const struct cluster *cluster)
{
    static const char *const keys[] = {
        "server",
        "tls-server-name",
        "insecure-skip-tls-verify",
        "proxy-url",
    };
    const json_t *entry = dig(cluster->login, "cluster");
    const json_t *extension =
        kube_named(dig(entry, "extensions"), "client.authentication.k8s.io/exec");
    cleanup_buf struct buf authority = { 0 };
    base64_encode(&authority, buf_span(&cluster->endpoint.authority));
    json_t *told = json_pack("{s:s*, s:O*}", "certificate-authority-data",
                             authority.len ? buf_string(&authority) : NULL, "config",
                             dig(extension, "extension"));
    for_each_row (key, keys)
        json_object_set(told, *key, dig(entry, *key));
    return told;
}

static const char *scalar_text(const json_t *value)
{
    return json_is_true(value) ? "true" : json_is_false(value) ? "false" : dig_text(value, "");
}

static void add_variable(struct words *env, const char *name, const char *value)
{
    cleanup_free char *assignment = xasprintf("%s=%s", name, value);
    words_add(env, assignment);
}

static void run_plugin(struct cluster *cluster, const json_t *exec)
{
    cleanup_words struct words argv = { 0 };
    cleanup_words struct words env = { 0 };
    json_t *item;
    size_t i;
    words_add(&argv, dig_text(exec, "command"));
    json_array_foreach (dig(exec, "args"), i, item)
        words_add(&argv, scalar_text(item));
    json_array_foreach (dig(exec, "env"), i, item)
        add_variable(&env, dig_text(item, "name"), scalar_text(dig(item, "value")));
    json_auto_t *question =
        json_pack("{s:s, s:s, s:{s:b, s:o*}}", "kind", "ExecCredential", "apiVersion",
                  dig_text(exec, "apiVersion"), "spec", "interactive", false, "cluster",
                  dig_flag(exec, "provideClusterInfo") ? cluster_for_plugin(cluster) : NULL);
    cleanup_free char *text = json_dumps(question, JSON_COMPACT);
    add_variable(&env, "KUBERNETES_EXEC_INFO", text);
    struct child_spec spec = { argv.word, env.word, .timeout_ms = PLUGIN_MS };
    cluster->plugin = child_run(&spec, on_plugin_done, cluster);
}

/* A new login takes effect with no remount, as long as it is for the same server. */
static void reread_user(struct cluster *cluster)
{
    json_auto_t *login = kube_find_login(provider_settings(cluster->provider),
                                         dig_text(cluster->login, "context"), &(struct error){ 0 });
    if (json_equal(dig(login, "cluster.server"), dig(cluster->login, "cluster.server")))
        json_object_set(cluster->login, "user", dig(login, "user"));
}

static void renew(struct endpoint *endpoint)
{
    struct cluster *cluster = container_of(endpoint, struct cluster, endpoint);
    struct error err;
    reread_user(cluster);
    const json_t *exec = dig(cluster->login, "user.exec");
    int found = load_user(endpoint, dig(cluster->login, "user"), &err);
    if (found == 0 && json_is_object(exec)) {
        run_plugin(cluster, exec);
        return;
    }
    endpoint->renew_at = found < 0 ? 0 : monotonic_ms() + REREAD_MS;
    endpoint_renewed(endpoint, found < 0 ? &err : NULL);
}

int kube_log_in(struct cluster *cluster, struct error *err)
{
    struct endpoint *endpoint = &cluster->endpoint;
    const json_t *entry = dig(cluster->login, "cluster");
    const char *name = dig_text(entry, "tls-server-name"), *proxy = dig_text(entry, "proxy-url");
    if (endpoint_set_url(endpoint, dig_text(entry, "server"), err) < 0)
        return error_prefix(err, "the cluster's server");
    set_string(&endpoint->server_name, *name ? name : NULL);
    set_string(&endpoint->proxy, *proxy ? proxy : NULL);
    endpoint->skips_verification = dig_flag(entry, "insecure-skip-tls-verify");
    if (assume_identity(endpoint, dig(cluster->login, "user"), err) < 0)
        return -1;
    /* As with kubectl, no credential travels in the clear. */
    if (strncasecmp(endpoint->url, "https:", 6) != 0)
        return 0;
    endpoint->renew = renew;
    if (load_pem(entry, "certificate-authority", &endpoint->authority, err) < 0)
        return -1;
    if (endpoint->skips_verification && endpoint->authority.len)
        return error_set(err, EINVAL,
                         "the kubeconfig has both certificate-authority and "
                         "insecure-skip-tls-verify: remove one");
    return 0;
}
