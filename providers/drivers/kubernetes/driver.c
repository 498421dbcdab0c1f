#include "providers/drivers/kubernetes/kubernetes.h"

#include "providers/io/child.h"

enum {
    IDLE_LINK_MS = 300000,
    CREATE_DOUBT_MS = 60000, /* how long an API server works on a request, by default */
};

static const struct option_def settings[] = {
    { "kubeconfig" }, { "context" }, { "namespace" }, { "selector" }, { "account-dir" }, { 0 },
};

static const struct option_def options[] = {
    { "runtime-class" },
    { "user" },
    { "node.", OPTION_TEXT, OPTION_FAMILY },
    { "pull", OPTION_CHOICE, OPTION_OF_MAKING, "missing|always|never" },
    { "pull-secret", OPTION_TEXT, OPTION_OF_MAKING },
    { "image-command", OPTION_FLAG },
    { "init", OPTION_FLAG },
    { "shm", OPTION_SIZE, OPTION_POSITIVE },
    { "schedule-timeout", OPTION_DURATION, OPTION_OF_MAKING },
    { 0 },
};

static void close_cluster(struct provider *provider)
{
    struct cluster *cluster = provider_data(provider);
    kube_mirror_close(cluster);
    child_cancel(cluster->plugin);
    endpoint_free(&cluster->endpoint);
    json_decref(cluster->login);
    json_decref(cluster->followed);
    free(cluster);
    provider_set_data(provider, NULL);
}

static int open_cluster(struct provider *provider, struct error *err)
{
    struct cluster *cluster = NEW(struct cluster);
    provider_set_data(provider, cluster);
    provider_set_create_doubt_ms(provider, CREATE_DOUBT_MS);
    cluster->provider = provider;
    cluster->endpoint.name = "Kubernetes";
    cluster->followed = json_object();
    cluster->login = kube_find_login(provider_settings(provider), NULL, err);
    cluster->namespace = dig_text(cluster->login, "namespace");
    cluster->selector = options_text(provider_settings(provider), "selector", NULL);
    if (cluster->login && kube_log_in(cluster, err) == 0)
        return 0;
    close_cluster(provider);
    return -1;
}

static char *home_of(const struct provider *provider, const struct sandbox *sandbox)
{
    const struct cluster *cluster = provider_data(provider);
    return xasprintf("%s at %s", cluster->namespace, cluster->endpoint.url);
}

const struct driver kubernetes_driver = {
    .name = "kubernetes",
    .idle_link_ms = IDLE_LINK_MS,
    .enforces =
        TAKES_IMAGE | TAKES_COMMAND | TAKES_CPUS | TAKES_MEMORY | TAKES_PROFILE | TAKES_VOLUME,
    .options = options,
    .settings = settings,
    .detect = kube_is_present,
    .open = open_cluster,
    .close = close_cluster,
    .check = kube_check,
    .has_option = kube_has_option,
    .release = kube_release,
    .home = home_of,
    .home_advice = "set its context and namespace back",
    .home_memo_key = "home",
    .list = kube_list,
    .inspect = kube_inspect,
    .create = kube_create,
    .connect = kube_connect,
    .destroy = kube_destroy,
    .set = kube_set,
    .follow_main = kube_follow_main,
    .signal_main = kube_signal_main,
};
