/* What the drivers of containers share, so that an option means the same on each. */
#pragma once

#include "providers/driver.h"

#define DEFAULT_IMAGE "docker.io/library/debian:stable-slim"
#define DEFAULT_WORKSPACE "/workspace"
/* In a container that sbxfs makes, the helper has a volume, which keeps it out of snapshots. */
#define GUEST_VOLUME "/.sbxfs"

/* options.c */

struct volume_option {
    struct span source, path; /* parts of the text; the second has no slash at its end */
    bool is_read_only;
};

/* Whether the text is SOURCE:/PATH[:ro]. What SOURCE may be is the driver's to say. */
bool volume_option_parse(const char *text, struct volume_option *volume);
bool option_is(const struct options *options, const char *key, const char *value);
/* An object of the options in a family, such as "label.", but for any that are not UTF-8. */
json_t *options_with_prefix(const struct options *options, const char *prefix);
/* Whether the container is to have no process of its own. */
bool wants_idle_container(const struct options *options);
/* Whether its own process is to run below an init, which passes SIGTERM on and reaps orphans. An
 * image's command may be an init itself, as s6-overlay is, and then insists on being the first. */
bool wants_init(const struct options *options);
/* The size of /dev/shm: `shm`, or else half of `memory`, or else 0 for the provider's own. */
uint64_t shared_memory_size(const struct options *options);
/* For ctl/ensure: whether the option spells out a default that depends on the other options. */
bool has_container_default(const struct sandbox *sandbox, const struct option_value *option);
/* The file that a key of the configuration names, to be freed; NULL unless it is there and its
 * path is absolute or starts with "~/". */
char *configured_path(const char *key, const char *text, struct error *err);
typedef int option_check_fn(const struct option_value *option, struct error *err);
/* Refuses what no container can take, and then what `check` refuses. */
int check_container_options(const struct options *options, option_check_fn *check,
                            struct error *err);

/* images.c */

/* REGISTRY/PATH in full, with no tag or digest. */
char *repository_of(const char *reference);
/* Whether two names, such as "debian" and "docker.io/library/debian:latest", are of one image. */
bool is_same_image(const char *one, const char *other);

/* copies.c */

struct sandbox_mount {
    const char *path, *kind; /* the kind is a noun for people, such as "volume" */
    bool is_read_only;
    bool is_users; /* a host path or a named volume, whose files outlive the sandbox */
};

/* Whether `path` is `dir` or below it. */
bool is_within(const char *path, const char *dir);
/* Refuses a snapshot or a fork that, because of this mount, would lack files of the workspace or
 * would write into the original's. */
int check_mount_for_copy(const struct sandbox_mount *mount, const char *workspace, bool is_fork,
                         struct error *err);

/* log.c: runs/main. */

/* A sandbox's main_token, for a text that differs at each start of its process; 0 for "". */
uint64_t main_token_from(const char *start);

/* One stream of a log that can be read only from its first byte, and may be rotated meanwhile. */
struct log_cursor {
    uint64_t passed, passed_hash; /* what the journal has been given */
    uint64_t read, read_hash;     /* how much of that this reading has come through */
    bool is_astray;               /* this reading is not of the same log */
};

void log_rewind(struct log_cursor *cursor);
/* Gives main_output whatever of `bytes` is new. */
void log_pass_on(struct log_cursor *cursor, struct job *job, int stream, struct span bytes);
/* Whether this reading has been through all that was passed on, so that it can have added to it. */
bool log_has_caught_up(const struct log_cursor *cursor);
