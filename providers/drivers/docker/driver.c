#include "providers/drivers/docker/docker.h"

static const struct option_def settings[] = {
    { "socket" }, { "host" }, { "context" }, { "certificates" }, { "config-dir" }, { 0 },
};

static const struct option_def options[] = {
    { "user" },
    { "runtime" },
    { "pull", OPTION_CHOICE, .choices = "missing|always|never" },
    { "image-command", OPTION_FLAG },
    { 0 },
};

#define ENGINE_DRIVER                                                                              \
    .enforces = TAKES_IMAGE | TAKES_FROM | TAKES_COMMAND | TAKES_CPUS | TAKES_MEMORY |             \
                TAKES_PIDS | TAKES_DISK | TAKES_NETWORK | TAKES_PROFILE | TAKES_VOLUME,            \
    .options = options, .settings = settings, .open = engine_open, .close = engine_close,          \
    .check = docker_check, .release = docker_release, .list = docker_list,                         \
    .inspect = docker_inspect, .create = docker_create, .connect = docker_connect,                 \
    .destroy = docker_destroy, .stop = docker_stop, .start = docker_start, .pause = docker_pause,  \
    .resume = docker_resume, .snapshot = docker_snapshot, .fork = docker_fork,                     \
    .follow_main = docker_follow_main, .signal_main = docker_signal_main

/* They differ only in where they look for an engine. */
const struct driver docker_driver = { "docker", .detect = docker_is_present, ENGINE_DRIVER };
const struct driver podman_driver = { "podman", .detect = podman_is_present, ENGINE_DRIVER };
