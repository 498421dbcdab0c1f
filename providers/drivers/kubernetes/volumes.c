/* A new pod's volumes: the helper's, the workspace, /dev/shm and the user's claims. */
#include "providers/drivers/kubernetes/kubernetes.h"

#include <ctype.h>

#define SEED_MOUNT GUEST_VOLUME "/workspace"

/*
 * Copies the image's directory $0 into the empty volume that will hide it. It runs again if the
 * node restarts the whole pod, and must then leave the work alone. Only root can keep owners.
 */
#define SEED_SCRIPT                                                                                \
    "[ ! -e " GUEST_VOLUME "/seeded ] || exit 0; "                                                 \
    "for file in \"$0\"/* \"$0\"/.[!.]* \"$0\"/..?*; do "                                          \
    "[ -e \"$file\" ] || [ -h \"$file\" ] || continue; "                                           \
    "cp -a \"$file\" " SEED_MOUNT " 2>/dev/null || cp -RPf \"$file\" " SEED_MOUNT " || exit; "     \
    "done; : >" GUEST_VOLUME "/seeded"

bool kube_parse_claim(const char *text, struct volume_option *volume)
{
    return volume_option_parse(text, volume) && isalnum((unsigned char)*text) &&
           !memchr(text, '/', volume->source.len);
}

/* Gives its mount, which stays the spec's. */
static json_t *add_volume(json_t *spec, const char *path, const char *kind, json_t *source)
{
    json_t *volumes = dig(spec, "volumes");
    json_auto_t *name = json_sprintf("volume-%zu", json_array_size(volumes));
    json_t *mount = json_pack("{s:O, s:s, s:b}", "name", name, "mountPath", path, "readOnly",
                              dig_flag(source, "readOnly"));
    json_array_append_new(dig(spec, "containers.0.volumeMounts"), mount);
    json_array_append_new(volumes, json_pack("{s:O, s:o}", "name", name, kind, source));
    return mount;
}

/* It has the sandbox's image, user and limits, which a quota or a policy may ask of it too. */
static void add_seeding_container(json_t *spec, const json_t *own_mount,
                                  const json_t *workspace_mount)
{
    json_t *container = json_copy(dig(spec, "containers.0"));
    /* clang-format off */
    json_object_update_new(container, json_pack(
        "{s:s, s:s, s:s, s:[s, s, o, o], s:[o, {s:O, s:s}]}",
        "name", SEEDING_CONTAINER,
        "workingDir", "/",
        "terminationMessagePolicy", "FallbackToLogsOnError",
        "command", "/bin/sh", "-c", kube_literal(SEED_SCRIPT),
            kube_literal(dig_text(workspace_mount, "mountPath")),
        "volumeMounts", json_deep_copy(own_mount),
            "name", dig(workspace_mount, "name"), "mountPath", SEED_MOUNT));
    /* clang-format on */
    json_object_set_new(spec, "initContainers", json_pack("[o]", container));
}

void kube_put_volumes(json_t *spec, const struct options *options)
{
    const char *workspace = options_text(options, "workspace", DEFAULT_WORKSPACE);
    bool is_in_image = options_find(options, "workspace");
    /* An idle container may be restarted, and then only a volume keeps its files. */
    bool needs_volume = (!is_in_image || wants_idle_container(options)) && !streq(workspace, "/");
    uint64_t shared_memory = shared_memory_size(options);
    const json_t *own_mount = add_volume(spec, GUEST_VOLUME, "emptyDir", json_object());
    for_each_option (option, options) {
        struct volume_option volume;
        if (!streq(option->key, "volume") || !kube_parse_claim(option->text, &volume))
            continue;
        cleanup_free char *path = xstrndup(volume.path.data, volume.path.len);
        needs_volume &= !is_within(workspace, path);
        shared_memory = streq(path, "/dev/shm") ? 0 : shared_memory;
        add_volume(spec, path, "persistentVolumeClaim",
                   json_pack("{s:s%, s:b}", "claimName", volume.source.data, volume.source.len,
                             "readOnly", volume.is_read_only));
    }
    if (shared_memory)
        add_volume(spec, "/dev/shm", "emptyDir",
                   json_pack("{s:s, s:o}", "medium", "Memory", "sizeLimit",
                             json_sprintf("%ju", (uintmax_t)shared_memory)));
    if (!needs_volume)
        return;
    const json_t *mount = add_volume(spec, workspace, "emptyDir", json_object());
    if (is_in_image)
        add_seeding_container(spec, own_mount, mount);
}
