/* Finding the cluster and the user: in kubeconfig files, or in what a pod is given. */
#include "providers/drivers/kubernetes/kubernetes.h"

#include "common/file.h"
#include "providers/io/environment.h"
#include "providers/kit/yaml.h"

#define ACCOUNT_DIR "/var/run/secrets/kubernetes.io/serviceaccount"

/* Like kubectl, this passes over the files in KUBECONFIG that do not exist. */
static void find_usual_files(struct words *files)
{
    cleanup_free char *paths = xstrdup(env_text("KUBECONFIG", "~/.kube/config"));
    for (char *rest = paths, *path; (path = strsep(&rest, ":"));) {
        cleanup_free char *whole = expand_home(path);
        if (access(whole, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR))
            words_add(files, whole);
    }
}

/* Without one of the files that a section names, another could choose the cluster. */
static int find_chosen_files(const char *chosen, struct words *files, struct error *err)
{
    cleanup_free char *paths = xstrdup(chosen);
    for (char *rest = paths, *path; (path = strsep(&rest, ":"));) {
        cleanup_free char *whole = configured_path("kubeconfig", path, err);
        if (!whole)
            return -1;
        words_add(files, whole);
    }
    return 0;
}

static bool is_in_pod(void)
{
    return env_text("KUBERNETES_SERVICE_HOST", NULL) && access(ACCOUNT_DIR "/token", R_OK) == 0;
}

bool kube_is_present(void)
{
    cleanup_words struct words files = { 0 };
    find_usual_files(&files);
    for (size_t i = 0; i < files.count; i++)
        if (access(files.word[i], F_OK) == 0)
            return true;
    return is_in_pod();
}

/* A relative path in a kubeconfig starts from that file's directory. */
static void anchor(json_t *object, const char *key, const char *file)
{
    const char *path = dig_text(object, key), *slash = strrchr(file, '/');
    if (*path && *path != '/' && slash)
        json_object_set_new(object, key, json_sprintf("%.*s/%s", (int)(slash - file), file, path));
}

static void anchor_paths(json_t *entry, const char *file)
{
    static const char *const keys[] = {
        "certificate-authority",
        "client-certificate",
        "client-key",
        "tokenFile",
    };
    for_each_row (key, keys)
        anchor(entry, *key, file);
    if (strchr(dig_text(entry, "exec.command"), '/'))
        anchor(dig(entry, "exec"), "command", file);
}

/* Where several files define one name, the first is used and the others are ignored. */
static int merge_file(json_t *merged, const char *file, struct error *err)
{
    static const struct {
        const char *list, *item;
    } kinds[] = { { "clusters", "cluster" }, { "users", "user" }, { "contexts", "context" } };
    json_auto_t *config = yaml_read_file(file, err);
    if (!config)
        return -1;
    if (!json_is_object(config) && !json_is_null(config))
        return error_set(err, EINVAL, "%s is not a kubeconfig", file);
    if (!*dig_text(merged, "current-context"))
        json_object_set(merged, "current-context", dig(config, "current-context"));
    for_each_row (kind, kinds) {
        json_t *known = dig(merged, kind->list), *named;
        size_t i;
        json_array_foreach (dig(config, kind->list), i, named) {
            if (json_object_get(known, dig_text(named, "name")))
                continue;
            json_t *entry = json_deep_copy(dig(named, kind->item));
            anchor_paths(entry, file);
            json_object_set_new(known, dig_text(named, "name"), entry ? entry : json_object());
        }
    }
    return 0;
}

static json_t *look_up(const json_t *merged, const char *list, const char *name, struct error *err)
{
    json_t *entry = json_object_get(dig(merged, list), name), *other;
    struct nearest nearest = { .typed = name };
    const char *key;
    if (entry)
        return entry;
    json_object_foreach (dig(merged, list), key, other)
        nearest_offer(&nearest, key);
    error_format(err, EINVAL, "the kubeconfig has no '%.150s' among its %s%s%.150s", name, list,
                 nearest.best ? "; the nearest is " : "", nearest.best ? nearest.best : "");
    return NULL;
}

static json_t *merge_files(const struct words *files, struct error *err)
{
    json_auto_t *merged = json_pack("{s:{}, s:{}, s:{}}", "clusters", "users", "contexts");
    for (size_t i = 0; i < files->count; i++)
        if (merge_file(merged, files->word[i], err) < 0)
            return NULL;
    return steal(&merged);
}

static json_t *login_from_context(const json_t *merged, const char *name, struct error *err)
{
    name = name ? name : dig_text(merged, "current-context");
    if (!*name) {
        error_format(err, EINVAL, "the kubeconfig has no current context: name one with context");
        return NULL;
    }
    json_t *context = look_up(merged, "contexts", name, err), *user = NULL;
    json_t *cluster =
        context ? look_up(merged, "clusters", dig_text(context, "cluster"), err) : NULL;
    const char *user_name = dig_text(context, "user");
    if (!cluster || (*user_name && !(user = look_up(merged, "users", user_name, err))))
        return NULL;
    return json_pack("{s:s, s:s, s:O, s:O?}", "context", name, "namespace",
                     dig_text(context, "namespace"), "cluster", cluster, "user", user);
}

static json_t *login_from_pod(const char *dir, struct error *err)
{
    const char *host = env_text("KUBERNETES_SERVICE_HOST", NULL);
    const char *port = env_text("KUBERNETES_SERVICE_PORT", NULL);
    if (!host || !port) {
        error_format(err, EINVAL,
                     "there is no kubeconfig, nor the KUBERNETES_SERVICE_HOST and "
                     "KUBERNETES_SERVICE_PORT of a pod: name a file with kubeconfig");
        return NULL;
    }
    cleanup_free char *path = xasprintf("%s/namespace", dir);
    cleanup_buf struct buf text = { 0 };
    read_file(AT_FDCWD, path, KIB, &text);
    struct span namespace = text_trim(buf_span(&text));
    json_t *server =
        json_sprintf(strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port);
    json_t *login = json_pack("{s:s%, s:{s:o, s:s+}, s:{s:s+}}", "namespace", namespace.data,
                              namespace.len, "cluster", "server", server, "certificate-authority",
                              dir, "/ca.crt", "user", "tokenFile", dir, "/token");
    if (!login)
        error_format(err, EINVAL, "the account in %s is not UTF-8", dir);
    return login;
}

static json_t *login_from_account(const char *account, struct error *err)
{
    cleanup_free char *dir = configured_path("account-dir", account, err);
    return dir ? login_from_pod(dir, err) : NULL;
}

static json_t *login_from_files(const char *chosen, const char *context, struct error *err)
{
    cleanup_words struct words files = { 0 };
    if (!chosen)
        find_usual_files(&files);
    else if (find_chosen_files(chosen, &files, err) < 0)
        return NULL;
    if (!files.count && context) {
        error_format(err, EINVAL, "there is no kubeconfig to find the context '%.80s' in", context);
        return NULL;
    }
    json_auto_t *merged = merge_files(&files, err);
    if (!merged)
        return NULL;
    /* As with kubectl, a kubeconfig that chooses nothing leaves a pod its own account. */
    bool chooses_nothing = !chosen && !context && !*dig_text(merged, "current-context");
    if (!files.count || (chooses_nothing && is_in_pod()))
        return login_from_pod(ACCOUNT_DIR, err);
    return login_from_context(merged, context, err);
}

json_t *kube_find_login(const struct options *settings, const char *context, struct error *err)
{
    const char *chosen = options_text(settings, "kubeconfig", NULL);
    const char *account = options_text(settings, "account-dir", NULL);
    context = context && *context ? context : options_text(settings, "context", NULL);
    if (account && (chosen || context)) {
        error_format(err, EINVAL, "give account-dir, or kubeconfig and context, not both");
        return NULL;
    }
    json_t *login =
        account ? login_from_account(account, err) : login_from_files(chosen, context, err);
    const char *namespace = options_text(settings, "namespace", dig_text(login, "namespace"));
    json_object_set_new(login, "namespace",
                        json_string_nocheck(*namespace ? namespace : "default"));
    return login;
}
