#include "providers/drivers/kubernetes/kubernetes.h"

#include "providers/io/child.h"

enum {
    IDLE_LINK_MS = 300000
};

static const struct option_def settings[] = {
    { "kubeconfig" }, { "context" }, { "namespace" }, { "selector" }, { "account-dir" }, { 0 },
};

static const struct option_def options[] = {
    { "runtime-class" },
    { "user" },
    { "node.", OPTION_TEXT, OPTION_FAMILY },
    { "pull", OPTION_CHOICE, .choices = "missing|always|never" },
    { "pull-secret" },
    { "image-command", OPTION_FLAG },
    { "schedule-timeout", OPTION_DURATION },
    { 0 },
};

static void close_cluster(struct provider *provider)
{
    struct cluster *cluster = provider->data;
    kube_mirror_close(cluster);
    child_cancel(cluster->plugin);
    endpoint_free(&cluster->endpoint);
    json_decref(cluster->login);
    json_decref(cluster->followed);
    free(steal(&provider->data));
}

static int open_cluster(struct provider *provider, struct error *err)
{
    struct cluster *cluster = provider->data = NEW(struct cluster);
    cluster->provider = provider;
    cluster->endpoint.name = "Kubernetes";
    cluster->followed = json_object();
    cluster->login = kube_find_login(&provider->settings, NULL, err);
    cluster->namespace = dig_text(cluster->login, "namespace");
    cluster->selector = options_text(&provider->settings, "selector", NULL);
    if (cluster->login && kube_log_in(cluster, err) == 0)
        return 0;
    close_cluster(provider);
    return -1;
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
    .release = kube_release,
    .list = kube_list,
    .inspect = kube_inspect,
    .create = kube_create,
    .connect = kube_connect,
    .destroy = kube_destroy,
    .set = kube_set,
    .follow_main = kube_follow_main,
    .signal_main = kube_signal_main,
};
