/* ctl/set of a container's limits. */
#include "providers/drivers/docker/docker.h"

/* In a sandbox's memo: limits that Podman enforces and does not record. See remember_limits. */
#define REMEMBERED "updated_limits"

struct limit_change {
    json_t *wanted; /* fields of HostConfig */
};

static void release_limit_change(struct limit_change *change)
{
    json_decref(change->wanted);
}

static TASK_VARIABLES(change_of, struct limit_change, release_limit_change);

static bool is_same_start(const json_t *remembered, const json_t *container)
{
    return streq(dig_text(remembered, "started_at"), dig_text(container, "State.StartedAt"));
}

/* One that is stopped gets them back when ctl/start starts it. */
void add_remembered_limits(const struct sandbox *sandbox, json_t *container)
{
    const json_t *remembered = json_object_get(sandbox_memo(sandbox), REMEMBERED);
    if (remembered && (!is_alive(container) || is_same_start(remembered, container)))
        json_object_update(dig(container, "HostConfig"), dig(remembered, "limits"));
}

static bool has_limits(const json_t *container, json_t *wanted)
{
    const json_t *host = dig(container, "HostConfig");
    const char *key;
    json_t *value;
    json_object_foreach (wanted, key, value)
        if (!streq(key, "MemorySwap") && !json_equal(value, json_object_get(host, key)))
            return false;
    return true;
}

/* Podman before 5.1 changes only the live cgroup: an inspection and a restart have the old limits.
 */
static void remember_limits(struct task *task)
{
    json_t *container = container_of_task(task), *wanted = change_of(task)->wanted;
    struct error err;
    if (!engine_of(task)->is_podman || has_limits(container, wanted))
        return;
    json_object_set_new(sandbox_memo(task->sandbox), REMEMBERED,
                        json_pack("{s:s, s:O}", "started_at",
                                  dig_text(container, "State.StartedAt"), "limits", wanted));
    add_remembered_limits(task->sandbox, container);
    if (sandbox_save(task->sandbox, &err) < 0)
        task_end(task, &err);
}

/* Some versions of Podman replace all of a container's resources, so this names the others too. */
static json_t *oci_resources(const json_t *container, json_t *wanted)
{
    json_auto_t *host = json_object();
    inherit_limits(host, dig(container, "HostConfig"));
    json_object_update(host, wanted);
    json_t *cpu = json_pack("{s:O*, s:O*, s:O*, s:O*, s:O*}", "shares", dig(host, "CpuShares"),
                            "cpus", dig(host, "CpusetCpus"), "mems", dig(host, "CpusetMems"),
                            "quota", dig(host, "CpuQuota"), "period", dig(host, "CpuPeriod"));
    uint64_t nanos = (uint64_t)dig_number(wanted, "NanoCpus", 0);
    put_nonzero(cpu, "quota", nanos / (1000000000 / CPU_PERIOD_US));
    put_nonzero(cpu, "period", nanos ? CPU_PERIOD_US : 0);
    return json_pack(
        "{s:o, s:{s:O*, s:O*, s:O*}, s:o*}", "cpu", cpu, "memory", "limit", dig(host, "Memory"),
        "swap", dig(host, "MemorySwap"), "reservation", dig(host, "MemoryReservation"), "pids",
        dig(host, "PidsLimit") ? json_pack("{s:O}", "limit", dig(host, "PidsLimit")) : NULL);
}

static void on_updated(struct task *task, struct http_reply *reply)
{
    bool is_podman = engine_of(task)->is_podman;
    if (is_podman && reply->status == 404 && !json_is_object(reply->json))
        task_fail(task, EOPNOTSUPP, "Podman can change a container's limits only from 4.3 on");
    else if (is_podman && reply->status == 500 && !is_alive(container_of_task(task)))
        return; /* before 5.1 there is nothing to change until it starts */
    else if (reply->error.code)
        task_end(task, &reply->error);
}

static void ask_to_update(struct task *task)
{
    const struct engine *engine = engine_of(task);
    json_t *wanted = change_of(task)->wanted;
    struct http_request request = {
        .base = engine->is_podman ? engine->root : NULL,
        .json = engine->is_podman ? oci_resources(container_of_task(task), wanted)
                                  : json_incref(wanted),
        .is_repeatable = true,
        .takes_any_body = true,
        .takes_failure = true,
        .rules = { { 400, EINVAL }, { 404, ENODEV }, { 409, EINVAL } },
    };
    if (engine->is_podman)
        task_call(task, &request, on_updated, "POST " LIBPOD "/containers/%s/update",
                  sandbox_id(task->sandbox));
    else
        task_call(task, &request, on_updated, "POST /containers/%s/update",
                  sandbox_id(task->sandbox));
}

static void choose_limits(struct task *task)
{
    json_t *wanted = change_of(task)->wanted = json_object();
    put_changeable_limits(wanted, task->job->changes,
                          option_is(sandbox_options(task->sandbox), "profile", "maximum"));
    if (!json_object_size(wanted))
        task_end(task, NULL);
}

static void adapt_limits(struct task *task)
{
    const struct engine *engine = engine_of(task);
    const json_t *host = dig(container_of_task(task), "HostConfig");
    json_t *wanted = change_of(task)->wanted;
    int64_t nanos = dig_number(wanted, "NanoCpus", 0);
    struct error err;
    /* Docker cannot go from one way of limiting the CPU to the other. */
    if (nanos && !engine->is_podman &&
        (is_set(dig(host, "CpuQuota")) || is_set(dig(host, "CpuPeriod")))) {
        json_object_del(wanted, "NanoCpus");
        put_nonzero(wanted, "CpuQuota", (uint64_t)nanos / (1000000000 / CPU_PERIOD_US));
        put_nonzero(wanted, "CpuPeriod", CPU_PERIOD_US);
    }
    json_object_update_missing(wanted, dig(sandbox_memo(task->sandbox), REMEMBERED ".limits"));
    bool drops_swap_limit = json_is_false(dig(engine->info, "SwapLimit"));
    if (check_cgroups(engine, wanted, &err) < 0 ||
        (drops_swap_limit && check_swap(wanted, host, &err) < 0))
        task_end(task, &err);
}

/* The second is the name in cgroup v1. */
static void compare_with_use(struct task *task, struct http_reply *reply)
{
    const json_t *stats = dig(reply->json, "memory_stats.stats");
    int64_t used = dig_number(stats, "anon", dig_number(stats, "total_rss", 0)) +
                   dig_number(stats, "shmem", 0);
    if (used > dig_number(change_of(task)->wanted, "Memory", 0))
        task_fail(
            task, EINVAL,
            "cannot change memory: its runs are using more than that: end some of them first");
}

/* With cgroup v2 the kernel would kill processes until the rest fit. */
static void check_room(struct task *task)
{
    int64_t now = dig_number(container_of_task(task), "HostConfig.Memory", 0);
    int64_t wanted = dig_number(change_of(task)->wanted, "Memory", 0);
    if (wanted && (now <= 0 || wanted < now) && is_alive(container_of_task(task)))
        task_call(task, NULL, compare_with_use, "GET /containers/%s/stats?stream=0&one-shot=1",
                  sandbox_id(task->sandbox));
}

static void verify_update(struct task *task)
{
    if (!has_limits(container_of_task(task), change_of(task)->wanted))
        task_fail(task, EOPNOTSUPP, "the engine cannot enforce those limits on its machine");
}

JOB(docker_set, choose_limits, fetch_engine_info, fetch_container, adapt_limits, check_room,
    ask_to_update, fetch_container, remember_limits, report_container, verify_update)

void restore_limits(struct task *task)
{
    static step_fn *const plan[] = { ask_to_update, remember_limits, report_container, NULL };
    const json_t *remembered = json_object_get(sandbox_memo(task->sandbox), REMEMBERED);
    const json_t *container = container_of_task(task);
    if (!remembered || !is_alive(container) || is_same_start(remembered, container))
        return;
    change_of(task)->wanted = json_incref(dig(remembered, "limits"));
    task_enter(task, plan);
}
