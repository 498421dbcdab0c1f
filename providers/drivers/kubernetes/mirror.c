/*
 * Listing. The pods are read once, a page at a time, and a watch then keeps a summary of each up to
 * date. So a later listing costs the API one small request, however many pods there are.
 */
#include "providers/drivers/kubernetes/kubernetes.h"

#include <uthash.h>

#define PAGE_SIZE_TEXT "500" /* parsing a page holds up the loop, and takes ten times its size */
#define WATCH_SECONDS "60"

enum {
    WATCH_SILENCE_MS = 75000,
    WATCH_LEAST_MS = 1000, /* from the start of one to the start of the next */
    RECOVERY_MS = 500,
    RELISTS_MAX = 3,
    FIRST_REPORT_AGAIN_MS = 100,
    LAST_REPORT_AGAIN_MS = 30000,
    EXIT_STATUS_MS = 5000,
};

struct mirrored_pod {
    char *name;
    struct pod_summary summary;
    uint64_t heard_at;
    bool is_deleted, is_known_gone, is_unreported;
    UT_hash_handle hh;
};

static struct mirrored_pod *find(struct cluster *cluster, const char *name)
{
    struct mirrored_pod *pod;
    HASH_FIND_STR(cluster->pods, name, pod);
    return pod;
}

static void drop(struct cluster *cluster, struct mirrored_pod *pod)
{
    HASH_DEL(cluster->pods, pod);
    kube_summary_free(&pod->summary);
    free(pod->name);
    free(pod);
}

static void drop_all(struct cluster *cluster)
{
    struct mirrored_pod *pod, *next;
    HASH_ITER (hh, cluster->pods, pod, next)
        drop(cluster, pod);
}

void kube_mirror_note_gone(struct cluster *cluster, const char *name, const char *uid)
{
    struct mirrored_pod *pod = find(cluster, name);
    if (pod && streq(pod->summary.uid, uid))
        pod->is_known_gone = true;
}

static struct mirrored_pod *update(struct cluster *cluster, json_t *object)
{
    const char *name = dig_text(object, "metadata.name"), *uid = dig_text(object, "metadata.uid");
    struct mirrored_pod *pod = find(cluster, name);
    if (!pod) {
        pod = NEW(struct mirrored_pod);
        pod->name = xstrdup(name);
        HASH_ADD_KEYPTR(hh, cluster->pods, pod->name, strlen(name), pod);
    }
    pod->is_known_gone = pod->is_known_gone && streq(pod->summary.uid, uid);
    pod->is_deleted = false;
    pod->heard_at = monotonic_ms();
    kube_summary_free(&pod->summary);
    kube_summarize(object, &pod->summary);
    if (json_object_get(cluster->followed, uid))
        json_object_set(cluster->followed, uid, object);
    return pod;
}

/* A pod that is gone does not become a sandbox, and no pod takes the name of a newer one. */
static bool is_ignored(const struct cluster *cluster, const struct mirrored_pod *pod)
{
    const struct sandbox *holder = sandbox_find(cluster->provider, pod->name);
    if (!holder)
        return pod->summary.state == SB_GONE;
    if (!sandbox_id(holder) || streq(sandbox_id(holder), pod->summary.uid))
        return false;
    return pod->summary.state == SB_GONE || kube_version_reported(holder) > pod->summary.version;
}

/* False if it has to be tried again. */
static bool try_to_report(struct cluster *cluster, const struct mirrored_pod *pod)
{
    if (pod->is_known_gone || is_ignored(cluster, pod))
        return true;
    /* The core takes no exit status for runs/main once it knows the pod to be gone. */
    bool must_wait = pod->summary.state == SB_GONE &&
                     json_object_get(cluster->followed, pod->summary.uid) &&
                     monotonic_ms() - pod->heard_at < EXIT_STATUS_MS;
    struct sandbox *sandbox = provider_saw(cluster->provider, pod->name, pod->summary.uid);
    if (!sandbox || must_wait)
        return false;
    kube_report(sandbox, &pod->summary);
    return true;
}

static void report_again(struct timer *timer);

static void report(struct cluster *cluster, struct mirrored_pod *pod)
{
    pod->is_unreported = !try_to_report(cluster, pod);
    if (!pod->is_unreported && pod->is_deleted) {
        drop(cluster, pod);
    } else if (pod->is_unreported && (!cluster->report_again.handle || !cluster->report_again_ms)) {
        cluster->report_again_ms =
            MIN(MAX(2 * cluster->report_again_ms, FIRST_REPORT_AGAIN_MS), LAST_REPORT_AGAIN_MS);
        timer_start(&cluster->report_again, cluster->report_again_ms, report_again);
    }
}

static void report_again(struct timer *timer)
{
    struct cluster *cluster = container_of(timer, struct cluster, report_again);
    struct mirrored_pod *pod, *next;
    HASH_ITER (hh, cluster->pods, pod, next)
        if (pod->is_unreported)
            report(cluster, pod);
}

static void report_all(struct cluster *cluster)
{
    struct mirrored_pod *pod, *next;
    HASH_ITER (hh, cluster->pods, pod, next)
        report(cluster, pod);
}

/* The watcher. */

struct pod_watch {
    char *version; /* that the mirror has reached */
};

static void release_watch(struct pod_watch *watch)
{
    free(watch->version);
}

static TASK_VARIABLES(watch_of, struct pod_watch, release_watch);

static step_fn read_all_pods, watch_pods;
static step_fn *const watcher_plan[] = { read_all_pods, watch_pods, NULL };

static void take_listed(struct task *task, json_t *item)
{
    if (*dig_text(item, "metadata.name") && *dig_text(item, "metadata.uid"))
        update(cluster_of(task), item);
    else
        task_fail(task, EREMOTEIO, "Kubernetes listed a pod with no name or uid");
}

/* 410 means that the first page is too old to go on from. */
static void on_all_read(struct task *task, struct http_reply *reply)
{
    struct cluster *cluster = cluster_of(task);
    if (reply->status == 410 && task_repeats(task) < RELISTS_MAX) {
        task_repeat(task);
    } else if (reply->status == 410) {
        task_fail(task, EREMOTEIO, "Kubernetes answered 410: %s", reply->message.text);
    } else {
        set_string(&watch_of(task)->version, dig_text(reply->json, "metadata.resourceVersion"));
        cluster->is_current = true;
        op_finish_all(&cluster->awaiting_mirror, NULL);
    }
}

static void read_all_pods(struct task *task)
{
    static const struct paging paging = { "items", "metadata.continue", "continue",
                                          .each = take_listed };
    struct cluster *cluster = cluster_of(task);
    struct http_request request = {
        .query = PAIRS("limit", PAGE_SIZE_TEXT, "labelSelector", cluster->selector),
        .rules = { { 410 }, { 400, EINVAL } },
    };
    drop_all(cluster);
    task_list(task, &request, &paging, on_all_read, "GET " PODS, cluster->namespace);
}

/* A pod that only leaves the selector is reported as deleted too: the core then asks after it. */
static void take_deletion(struct cluster *cluster, struct mirrored_pod *pod, const json_t *object)
{
    if (cluster->selector && !dig(object, "metadata.deletionTimestamp")) {
        drop(cluster, pod);
        provider_changed(cluster->provider);
        return;
    }
    if (pod->summary.state != SB_GONE)
        set_string(&pod->summary.reason, "the pod was deleted");
    pod->summary.state = SB_GONE;
    pod->is_deleted = true;
    report(cluster, pod);
}

static void on_event(void *owner, json_t *event)
{
    struct task *task = owner;
    struct cluster *cluster = cluster_of(task);
    const char *type = dig_text(event, "type");
    json_t *object = dig(event, "object");
    if (streq(type, "ERROR")) {
        task_fail(task, dig_number(object, "code", 0) == 410 ? ESTALE : EREMOTEIO, "%s",
                  dig_text(object, "message"));
        return;
    }
    set_string(&watch_of(task)->version, dig_text(object, "metadata.resourceVersion"));
    if (!*dig_text(object, "metadata.uid")) /* a bookmark */
        return;
    cluster->report_again_ms = 0;
    if (streq(type, "DELETED"))
        take_deletion(cluster, update(cluster, object), object);
    else
        report(cluster, update(cluster, object));
}

static void on_watching(void *owner)
{
    cluster_of(owner)->was_watching = true;
}

static void pause_briefly(struct task *task)
{
    task_sleep(task, WATCH_LEAST_MS);
}

static void on_watch_end(struct task *task, struct http_reply *reply)
{
    static step_fn *const again[] = { pause_briefly, watch_pods, NULL };
    task_switch(task, again + (task_step_ms(task) >= WATCH_LEAST_MS));
}

static void watch_pods(struct task *task)
{
    const struct cluster *cluster = cluster_of(task);
    struct http_request request = {
        .query = PAIRS("resourceVersion", watch_of(task)->version, "timeoutSeconds", WATCH_SECONDS,
                       "labelSelector", cluster->selector),
        .rules = { { 410, ESTALE } },
        .on_open = on_watching,
        .on_line = on_event,
        .silence_ms = WATCH_SILENCE_MS,
    };
    task_call(task, &request, on_watch_end, "GET " PODS "?watch=1&allowWatchBookmarks=true",
              cluster->namespace);
}

static void recover(struct timer *timer)
{
    provider_changed(container_of(timer, struct cluster, recovery)->provider);
}

/* Where watching is refused, each listing reads all the pods, so the driver starts none itself. */
static void on_watcher_end(struct task *task, const struct error *err)
{
    struct cluster *cluster = cluster_of(task);
    if (cluster->was_watching || (err && err->code == ESTALE))
        timer_start(&cluster->recovery, RECOVERY_MS, recover);
    else if (err && cluster->is_current)
        provider_set_error(cluster->provider, ERROR(err->code, "cannot watch pods: %s", err->text));
    cluster->watcher = NULL;
    cluster->is_current = cluster->was_watching = false;
    op_finish_all(&cluster->awaiting_mirror, err);
}

void kube_mirror_close(struct cluster *cluster)
{
    if (cluster->watcher)
        task_cancel(steal(&cluster->watcher));
    timer_stop(&cluster->report_again);
    timer_stop(&cluster->recovery);
    drop_all(cluster);
}

/* The `list` job. The watcher outlives it, so a first reading can take longer than its deadline. */

struct lister {
    struct op op;
    struct task *task;
};

static void on_mirror_current(struct op *op, const struct error *err)
{
    cleanup_free struct lister *lister = container_of(op, struct lister, op);
    if (!err)
        report_all(cluster_of(lister->task));
    task_resume(lister->task, task_end, err);
}

static void stop_listing(void *what)
{
    cleanup_free struct lister *lister = what;
    op_leave(&cluster_of(lister->task)->awaiting_mirror, &lister->op);
}

/* A quiet watch does not show that the server has gone, so each listing makes one small request. */
static void probe(struct task *task)
{
    const struct cluster *cluster = cluster_of(task);
    if (cluster->is_current)
        task_call(task, NULL, NULL, "GET " PODS "?limit=1", cluster->namespace);
}

static void report_mirror(struct task *task)
{
    struct cluster *cluster = cluster_of(task);
    if (cluster->is_current) {
        report_all(cluster);
        return;
    }
    struct lister *lister = NEW(struct lister);
    *lister = (struct lister){ { on_mirror_current }, task };
    op_wait(&cluster->awaiting_mirror, &lister->op);
    task_wait(task, stop_listing, lister);
    if (!cluster->watcher)
        cluster->watcher =
            task_background(task->provider, task->endpoint, watcher_plan, on_watcher_end);
}

JOB(kube_list, probe, report_mirror)
