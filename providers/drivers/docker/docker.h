/* What the parts of the driver for Docker's Engine API share. Podman serves the same API. */
#pragma once

#include "providers/kit/containers/containers.h"
#include "providers/kit/guest_image.h"
#include "providers/kit/task.h"

/* Labels of the containers that sbxfs makes. Images inherit labels, so the name must match too. */
#define NAME_LABEL "sbxfs.name"
#define WORKSPACE_LABEL "sbxfs.workspace"

#define GUEST_SUBDIR "guest" /* of GUEST_VOLUME */

#define LOGINS_VARIABLE "DOCKER_AUTH_CONFIG"

#define SNAPSHOT_REPOSITORY "localhost/sbxfs-snapshot"
#define FORK_REPOSITORY "localhost/sbxfs-fork"

/* Podman's own API, for what its copy of Docker's lacks. It follows engine->root. */
#define LIBPOD "/v4.0.0/libpod"

enum {
    CPU_PERIOD_US = 100000 /* the engines' default */
};

struct engine {
    struct endpoint endpoint; /* its URL ends in the version that was agreed */
    struct provider *provider;
    char *root;       /* the URL without it */
    char *address;    /* as DOCKER_HOST would give it */
    char *config_dir; /* Docker's, with its contexts and logins */
    char *machine;
    bool is_podman;
    long major_version;
    json_t *info; /* its account of itself; NULL until fetch_engine_info has had one */
    struct error info_failure;
    json_t *described; /* as keys, the ids of containers with no event since their inspection */
    json_t *followed;  /* as keys, the ids of those whose runs/main is being followed */
    struct http_call *greeting, *events;
    struct timer resubscribe, second_look;
    uint64_t patience_ms; /* before the second look; it grows while no event comes */
};

static inline struct engine *engine_of(const struct task *task)
{
    return provider_data(task->provider);
}

static inline struct endpoint *endpoint_of(const struct provider *provider)
{
    return &((struct engine *)provider_data(provider))->endpoint;
}

job_fn docker_list, docker_inspect, docker_create, docker_connect, docker_destroy, docker_stop,
    docker_start, docker_pause, docker_resume, docker_snapshot, docker_fork, docker_follow_main,
    docker_signal_main, docker_set;

/* engine.c */
int engine_open(struct provider *provider, struct error *err);
void engine_close(struct provider *provider);
char *engine_home(const struct provider *provider, const struct sandbox *sandbox);
/* Lists again after a pause, for a change that the core declined while busy with that sandbox. */
void look_again_soon(struct engine *engine, const char *id);

/* locate.c */
bool docker_is_present(void);
bool podman_is_present(void);
/* Sets the endpoint, root, address and config_dir. */
int locate_engine(struct engine *engine, struct error *err);

/* container.c. A `container` is the engine's answer to an inspection. */
const char *without_slash(const char *name);
const char *label_of(const json_t *container, const char *key);
bool is_made_by_sbxfs(const json_t *container);
/* Whether it has processes, paused or not. */
bool is_alive(const json_t *container);
/* Whether its first process is the helper, doing nothing. */
bool is_idle(const json_t *container);
uint64_t main_token_of(const json_t *container);
/* The innermost mount that holds `path`, or NULL if the container's own file system does. */
const json_t *mount_holding(const json_t *container, const char *path);
const char *workspace_of(const json_t *container);
/* A step that keeps the sandbox's container for the steps after it, or fails with ENODEV. */
step_fn fetch_container;
void keep_container(struct task *task, json_t *container);
json_t *container_of_task(const struct task *task);

/* report.c: telling the core. */
void report_state(struct sandbox *sandbox, const json_t *state);
void report_inspection(struct sandbox *sandbox, const json_t *container);
/* A step that does so for the container that is kept. */
step_fn report_container;
bool docker_has_option(const struct sandbox *sandbox, const struct option_value *option);

/* image.c */
struct image_search {
    char *reference;
    json_t *inspection; /* once the engine has the image */
    char *login;        /* the value of X-Registry-Auth, if the user has one for the image */
    uint64_t progress_said_at;
};

struct image_search *image_of(const struct task *task);
/* Steps that inspect the image of that reference. The second pulls it if need be. */
step_fn fetch_image, obtain_image;

/* login.c: a step that finds the image's login. */
step_fn find_login;

/* proxies.c: adds to a container's Env the proxies that no option overrides. */
void put_proxies(json_t *env, const struct options *options, struct engine *engine);

/* spec.c */
int docker_check(struct provider *provider, const char *name, const struct options *options,
                 struct error *err);
/* The body of a create, for the task's image and, in a fork, like its original. */
json_t *container_spec(const struct task *task, const struct guest_image *helper);

/* limits.c. `host` and `wanted` are in the form of a container's HostConfig. */
/* Whether a field holds more than the zero or empty value with which an engine says "none". */
bool is_set(const json_t *value);
void put_nonzero(json_t *object, const char *key, uint64_t number);
/* Only those that ctl/set can change. */
void put_changeable_limits(json_t *host, const struct options *options, bool is_maximum);
void put_limits(json_t *host, const struct options *options, const struct engine *engine);
void inherit_limits(json_t *host, const json_t *original);
/* Refuses a container that lacks one of the limits that were asked for. */
int check_limits(const struct engine *engine, const json_t *wanted, const json_t *container,
                 struct error *err);
/* Two of the checks that that makes. */
int check_cgroups(const struct engine *engine, const json_t *wanted, struct error *err);
int check_swap(const json_t *wanted, const json_t *host, struct error *err);

/* set.c */
/* Podman 4 forgets what ctl/set has changed. The first of these corrects an inspection, and the
 * second is a step that applies the changes again after a start. */
void add_remembered_limits(const struct sandbox *sandbox, json_t *container);
step_fn restore_limits;

/* runtime.c */
enum overlay {
    OVERLAY_NONE,
    OVERLAY_ROOT,       /* changes outside volumes last only as long as the container runs */
    OVERLAY_EVERYTHING, /* so do those in volumes */
};

/* Steps. The second puts the runtime's true name in the kept container's HostConfig.Runtime. */
step_fn fetch_engine_info, fetch_runtime;
/* `runtime` is "" for the engine's default. */
enum overlay overlay_of(const struct engine *engine, const char *runtime);
int check_runtime(const struct engine *engine, const char *wanted, const json_t *container,
                  struct error *err);
/* These refuse a verb that would lose the files in an overlay. The second knows only what the last
 * report said, but comes before any run is ended. */
int check_runtime_for_copy(const struct engine *engine, const json_t *container, struct error *err);
int docker_check_verb(const struct sandbox *sandbox, const char *verb, struct error *err);
int check_runtime_for_stop(const struct engine *engine, const json_t *container,
                           const char *workspace, struct error *err);

/* create.c */
struct container_creation {
    json_t *original;    /* the container that is being copied, or NULL */
    json_t *changed_env; /* see fetch_changed_variables */
    json_t *spec;
};

struct container_creation *creation_of(const struct task *task);
/* A step that goes from the task's image to a running container. */
step_fn make_container;

/* copy.c: what a fork takes from its original, before its own options are applied and after. */
void inherit_confinement(const struct task *task, json_t *host);
void inherit_mounts(const struct task *task, json_t *mounts);

/* checkpoints.c: a step that gives a fork its original's checkpoints. */
step_fn carry_checkpoints;

/* workspace.c: a step that lets a new container's user write its workspace. */
step_fn provide_workspace;

/* places.c */
struct helper_places {
    char *name; /* of the helper's directory, in any of them */
    struct helper_place {
        char *parent, *dir;
        bool needs_shell, outlives_container;
    } * at;
    size_t count;
};

void helper_places_find(struct helper_places *places, const json_t *container, bool is_podman);
void helper_places_free(struct helper_places *places);

/* helper_files.c. Its steps act on the kept container. */
/* A step that finds the variables which ctl/set has given the helper, and the container lacks. */
step_fn fetch_changed_variables;
/* Those of the NAME=VALUE `variables` that the Env of a container or an image does not have. */
json_t *variables_missing_from(const json_t *inspection, const json_t *variables);
/* A step that removes the helper's files, which hold its runs' output, from a user's volume. */
step_fn erase_helper;

/* archive.c */
struct archive_member {
    bool is_directory;
    unsigned mode;
    struct span contents; /* as much of them as there is */
};

/* False if the bytes, which may be only the start of an archive, end before that member. */
bool archive_member(struct span archive, int index, struct archive_member *member);

/* upload.c */
struct container_user {
    unsigned uid, gid;
};

struct container_user *user_of(const struct task *task);
/* A step that finds those numbers for the kept container. */
step_fn find_user;
/* Adds the directory `name` for that user, with the helper in it. */
void pack_helper(struct buf *archive, const struct task *task, const char *name,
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
