/* A container's limits: asking for them, checking that the engine kept them, and changing them. */
#include "providers/drivers/docker/docker.h"

/* In a sandbox's memo: limits that Podman enforces and does not record. See remember_limits. */
#define REMEMBERED "updated_limits"

/* The fields of HostConfig that limit a container. An engine may drop any with only a warning. */
static const struct limit_field {
    const char *key, *name;
    bool needs_cgroups;
} fields[] = {
    { "Memory", "memory", true },
    { "NanoCpus", "cpus", true },
    { "PidsLimit", "pids", true },
    { "CpuQuota", "--cpu-quota", true },
    { "CpuShares", "--cpu-shares", true },
    { "CpusetCpus", "--cpuset-cpus", true },
    { "CpusetMems", "--cpuset-mems", true },
    { "CpuRealtimeRuntime", "--cpu-rt-runtime", true },
    { "MemoryReservation", "--memory-reservation", true },
    { "BlkioWeight", "--blkio-weight", true },
    { "BlkioWeightDevice", "--blkio-weight-device", true },
    { "BlkioDeviceReadBps", "--device-read-bps", true },
    { "BlkioDeviceWriteBps", "--device-write-bps", true },
    { "BlkioDeviceReadIOps", "--device-read-iops", true },
    { "BlkioDeviceWriteIOps", "--device-write-iops", true },
    { "ShmSize", "shm" },
    { "StorageOpt", "disk" },
};

bool is_set(const json_t *value)
{
    return json_integer_value(value) > 0 || json_string_length(value) || json_array_size(value) ||
           json_object_size(value) || json_is_true(value);
}

static void put_number(json_t *object, const char *key, uint64_t number)
{
    if (number)
        json_object_set_new(object, key, json_integer((json_int_t)number));
}

void inherit_limits(json_t *host, const json_t *original)
{
    for_each_row (field, fields)
        if (is_set(json_object_get(original, field->key)))
            json_object_set(host, field->key, json_object_get(original, field->key));
    /* These mean something only beside another field, and -1 is a value of the first. */
    if (dig(host, "Memory"))
        json_object_set(host, "MemorySwap", dig(original, "MemorySwap"));
    if (dig(host, "CpuQuota"))
        json_object_set(host, "CpuPeriod", dig(original, "CpuPeriod"));
    if (dig(host, "CpuRealtimeRuntime"))
        json_object_set(host, "CpuRealtimePeriod", dig(original, "CpuRealtimePeriod"));
}

/* The limits that can be changed later. */
static void put_changeable(json_t *host, const struct options *options, bool is_maximum)
{
    uint64_t pids = options_number(options, "pids", 0);
    put_number(host, "PidsLimit", is_maximum ? MIN(pids, MAXIMUM_PROCESSES) : pids);
    put_number(host, "NanoCpus", MIN(options_number(options, "cpus", 0), INT32_MAX) * 1000000);
    put_number(host, "Memory", options_number(options, "memory", 0));
    /* This is memory and swap together, so the same number allows no swap. */
    put_number(host, "MemorySwap", options_number(options, "memory", 0));
}

void put_limits(json_t *host, const struct options *options, const struct engine *engine)
{
    bool is_maximum = option_is(options, "profile", "maximum");
    uint64_t disk = options_number(options, "disk", 0);
    put_number(host, "PidsLimit", is_maximum ? MAXIMUM_PROCESSES : 0);
    put_changeable(host, options, is_maximum);
    put_number(host, "ShmSize", shared_memory_size(options));
    if (disk)
        json_object_set_new(host, "StorageOpt",
                            json_pack("{s:o}", "size", json_sprintf("%ju", (uintmax_t)disk)));
    /* Podman describes one limit in both ways, and neither engine takes both. */
    if (dig(host, "NanoCpus")) {
        json_object_del(host, "CpuQuota");
        json_object_del(host, "CpuPeriod");
    }
    /* A kernel that cannot count swap can still be told, in cgroup v1, to use none for a group. */
    if (dig(host, "Memory") && json_is_false(dig(engine->info, "SwapLimit")) &&
        !streq(dig_text(engine->info, "CgroupVersion"), "2"))
        json_object_set_new(host, "MemorySwappiness", json_integer(0));
}

/* A rootless engine with no cgroups takes limits, shows them, and drops them at the start. */
static int check_cgroups(const struct engine *engine, const json_t *wanted, struct error *err)
{
    for_each_row (field, fields) {
        if (!field->needs_cgroups || !is_set(json_object_get(wanted, field->key)))
            continue;
        if (!engine->info)
            return error_set(err, EREMOTEIO, "cannot tell whether the engine enforces %s: %s",
                             field->name, engine->info_failure.text);
        if (streq(dig_text(engine->info, "CgroupDriver"), "none"))
            return error_set(err, EOPNOTSUPP, "the engine has no cgroups, so it cannot enforce %s",
                             field->name);
    }
    return 0;
}

static int check_swap(const json_t *wanted, const json_t *host, struct error *err)
{
    if (dig_number(wanted, "MemorySwap", 0) <= 0 || dig_number(host, "MemorySwap", 0) > 0 ||
        dig_number(host, "MemorySwappiness", -1) == 0)
        return 0;
    return error_set(err, EOPNOTSUPP,
                     "the engine cannot enforce memory, since it cannot limit swap: boot its "
                     "machine with swapaccount=1");
}

int check_limits(const struct engine *engine, const json_t *wanted, const json_t *container,
                 struct error *err)
{
    const json_t *host = dig(container, "HostConfig");
    /* These refuse a size that they cannot enforce. containerd's snapshotters ignore it. */
    bool has_quotas = parse_choice(dig_text(container, "Driver"),
                                   "overlay|overlay2|btrfs|zfs|devicemapper", err) >= 0;
    if (dig(wanted, "StorageOpt.size") && !(has_quotas && dig(host, "StorageOpt.size")))
        return error_set(err, EOPNOTSUPP, "the engine's storage cannot enforce disk");
    for_each_row (field, fields)
        if (is_set(json_object_get(wanted, field->key)) &&
            !is_set(json_object_get(host, field->key)))
            return error_set(err, EOPNOTSUPP, "the engine cannot enforce %s on its machine",
                             field->name);
    return check_cgroups(engine, wanted, err) < 0 ? -1 : check_swap(wanted, host, err);
}

/* Changing them. */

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
    put_number(cpu, "quota", nanos / (1000000000 / CPU_PERIOD_US));
    put_number(cpu, "period", nanos ? CPU_PERIOD_US : 0);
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
    put_changeable(wanted, task->job->changes,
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
        put_number(wanted, "CpuQuota", (uint64_t)nanos / (1000000000 / CPU_PERIOD_US));
        put_number(wanted, "CpuPeriod", CPU_PERIOD_US);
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
    static step_fn *const plan[] = { ask_to_update, remember_limits, NULL };
    json_t *limits = dig(sandbox_memo(task->sandbox), REMEMBERED ".limits");
    if (!limits || !is_alive(container_of_task(task)))
        return;
    change_of(task)->wanted = json_incref(limits);
    task_enter(task, plan);
}
