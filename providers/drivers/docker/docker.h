/* What the parts of the driver for Docker's Engine API share. Podman serves the same API. */
#pragma once

#include "providers/kit/containers/containers.h"
#include "providers/kit/guest_image.h"
#include "providers/kit/task.h"
#include "providers/sandbox/sandbox.h"

/* Labels of the containers that sbxfs makes. Images inherit labels, so the name must match too. */
#define NAME_LABEL "sbxfs.name"
#define WORKSPACE_LABEL "sbxfs.workspace"

#define GUEST_SUBDIR "guest" /* of GUEST_VOLUME */

#define SNAPSHOT_REPOSITORY "localhost/sbxfs-snapshot"
#define FORK_REPOSITORY "localhost/sbxfs-fork"

struct engine {
    struct endpoint endpoint; /* its URL ends in the version that was agreed */
    struct provider *provider;
    char *root;       /* the URL without it */
    char *config_dir; /* Docker's, with its contexts and logins */
    char *machine;
    bool is_podman;
    json_t *described; /* as keys, the ids of containers with no event since their inspection */
    json_t *followed;  /* as keys, the ids of those whose runs/main is being followed */
    struct http_call *greeting, *events;
    struct timer resubscribe, second_look;
    uint64_t patience_ms; /* before the second look; it grows while no event comes */
};

static inline struct engine *engine_of(const struct task *task)
{
    return task->provider->data;
}

static inline struct endpoint *endpoint_of(const struct provider *provider)
{
    return &((struct engine *)provider->data)->endpoint;
}

job_fn docker_list, docker_inspect, docker_create, docker_connect, docker_destroy, docker_stop,
    docker_start, docker_pause, docker_resume, docker_snapshot, docker_fork, docker_follow_main,
    docker_signal_main;

/* engine.c */
int engine_open(struct provider *provider, struct error *err);
void engine_close(struct provider *provider);
/* For a change that the core would not hear of, since it was busy with that sandbox. */
void look_again_soon(struct engine *engine, const char *id);

/* locate.c */
bool docker_is_present(void);
bool podman_is_present(void);
/* Sets the endpoint, root and config_dir. */
int locate_engine(struct engine *engine, struct error *err);

/* container.c. A `container` is the engine's answer to an inspection. */
const char *label_of(const json_t *container, const char *key);
bool is_made_by_sbxfs(const json_t *container);
uint64_t main_token_of(const json_t *container);
/* The mount that holds `path`, or NULL if the container's own file system does. */
const json_t *mount_holding(const json_t *container, const char *path);
const char *workspace_of(const json_t *container);
void docker_release(struct sandbox *sandbox);
/* Steps. The first notes the sandbox's "container", or fails with ENODEV; the second tells the
 * core what that says. */
step_fn fetch_container, report_container;
json_t *container_of_task(const struct task *task);

/* image.c: steps that note the "image" whose "reference" is noted; the second pulls if need be. */
step_fn fetch_image, obtain_image;
/* REGISTRY/PATH in full, with no tag or digest. */
char *repository_of(const char *reference);

/* login.c: a step that notes the "login" for the "reference", if the user has one. */
step_fn find_login;

/* spec.c */
int docker_check(struct provider *provider, const char *name, const struct options *options,
                 struct error *err);
/* The body of a create, for the noted "image" and, if one is noted, like the "source" container. */
json_t *container_spec(const struct task *task, const struct guest_image *helper);
/* The option of the first limit in `spec` that needs cgroups, or NULL. */
const char *first_limit(const json_t *spec);
/* Engines drop a limit that the machine cannot enforce, with no more than a warning. */
int check_limits(const json_t *spec, const json_t *container, struct error *err);

/* create.c: from the noted "image" to a running container. */
step_fn make_container;

/* upload.c */
/* A step that notes the "uid" and "gid" of the noted container's user. */
step_fn find_user;
/* Adds the directory `name` for that user, with the helper in it if one is given. */
void pack_dir(struct buf *archive, const struct task *task, const char *name,
              const struct guest_image *helper);
/* Ends the archive, and unpacks it in `parent`. */
void upload(struct task *task, const char *parent, struct buf *archive, reply_fn *then);

/* frames.c: both outputs of a process on one connection. */
struct frames {
    unsigned char header[8];
    size_t header_len, left;
};

enum frame_kind {
    FRAME_STDOUT = 1,
    FRAME_STDERR,
    FRAME_TROUBLE, /* the engine's own complaint */
};

/* Takes the next piece of a payload off `input`. Gives its kind, 0 at the end, or -1 for nonsense.
 */
int frames_next(struct frames *frames, struct span *input, struct span *piece);
/* An exec's standard input and output. Its last words on standard error explain its end. */
struct stream *exec_stream(struct stream *upgraded);
