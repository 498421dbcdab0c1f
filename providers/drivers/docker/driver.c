#include "providers/drivers/docker/docker.h"

static const struct option_def settings[] = {
    { "socket" }, { "host" }, { "context" }, { "certificates" }, { "config-dir" }, { 0 },
};

static const struct option_def options[] = {
    { "user" },
    { "runtime" },
    { "pull", OPTION_CHOICE, OPTION_OF_MAKING, "missing|always|never" },
    { "image-command", OPTION_FLAG },
    { "init", OPTION_FLAG },
    { "shm", OPTION_SIZE, OPTION_POSITIVE },
    { 0 },
};

static const char *const credential_variables[] = { LOGINS_VARIABLE, NULL };

/* clang-format off */
#define ENGINE_DRIVER                                                                              \
    .has_unique_ids = true, .forks_take_options = true,                                            \
    .enforces = TAKES_IMAGE | TAKES_FROM | TAKES_COMMAND | TAKES_CPUS | TAKES_MEMORY |             \
                TAKES_PIDS | TAKES_DISK | TAKES_NETWORK | TAKES_PROFILE | TAKES_VOLUME,            \
    .changes = TAKES_CPUS | TAKES_MEMORY | TAKES_PIDS,                                             \
    .options = options, .settings = settings, .credential_variables = credential_variables,        \
    .open = engine_open, .close = engine_close,                                                    \
    .check = docker_check, .check_verb = docker_check_verb, .has_option = docker_has_option,       \
    .home = engine_home, .home_advice = "set its context or socket back",                          \
    .list = docker_list, .inspect = docker_inspect, .connect = docker_connect,                     \
    .create = docker_create, .destroy = docker_destroy, .set = docker_set,                         \
    .stop = docker_stop, .start = docker_start, .pause = docker_pause, .resume = docker_resume,    \
    .snapshot = docker_snapshot, .fork = docker_fork,                                              \
    .follow_main = docker_follow_main, .signal_main = docker_signal_main
/* clang-format on */

/* They differ only in where they look for an engine. */
const struct driver docker_driver = { "docker", .detect = docker_is_present, ENGINE_DRIVER };
const struct driver podman_driver = { "podman", .detect = podman_is_present, ENGINE_DRIVER };
