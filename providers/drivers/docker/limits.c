/* A container's limits: asking for them, and checking that the engine kept them. */
#include "providers/drivers/docker/docker.h"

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

void put_nonzero(json_t *object, const char *key, uint64_t number)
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

void put_changeable_limits(json_t *host, const struct options *options, bool is_maximum)
{
    uint64_t pids = options_number(options, "pids", 0);
    put_nonzero(host, "PidsLimit", is_maximum ? MIN(pids, MAXIMUM_PROCESSES) : pids);
    put_nonzero(host, "NanoCpus", MIN(options_number(options, "cpus", 0), INT32_MAX) * 1000000);
    put_nonzero(host, "Memory", options_number(options, "memory", 0));
    /* This is memory and swap together, so the same number allows no swap. */
    put_nonzero(host, "MemorySwap", options_number(options, "memory", 0));
}

void put_limits(json_t *host, const struct options *options, const struct engine *engine)
{
    bool is_maximum = option_is(options, "profile", "maximum");
    uint64_t disk = options_number(options, "disk", 0);
    put_nonzero(host, "PidsLimit", is_maximum ? MAXIMUM_PROCESSES : 0);
    put_changeable_limits(host, options, is_maximum);
    put_nonzero(host, "ShmSize", shared_memory_size(options));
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
int check_cgroups(const struct engine *engine, const json_t *wanted, struct error *err)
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

int check_swap(const json_t *wanted, const json_t *host, struct error *err)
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
