/* The mounted files, as every subcommand but `mount` uses them. */
#pragma once

#include "common/json.h"
#include "tools/sbxfs/mount_table.h"

/* A place in a mount, whether or not anything is there yet. */
struct mount_place {
    struct mount_line mount;
    char path[PATH_MAX];  /* absolute */
    const char *in_mount; /* the end of `path`, such as PROVIDER/NAME */
};

/* `name` is a path that leads into a mount, or else is relative to mount_find's. */
int find_place(const char *name, struct mount_place *place, struct error *err);
/* The same, for PROVIDER/NAME of a provider that exists. */
int find_sandbox_place(const char *name, struct mount_place *sandbox, struct error *err);
/* The same, for a sandbox that exists. */
int find_sandbox(const char *name, struct mount_place *sandbox, struct error *err);
/* The rest of find_sandbox, for a caller that has used find_place already. */
int check_sandbox(const char *name, const struct mount_place *sandbox, struct error *err);

/*
 * After a call on DIR/FILE has failed and set errno: the sentence in DIR/error if the daemon wrote
 * one for that kind of failure, and otherwise the path and errno's. Gives -1.
 */
int explain_failure(const char *dir, const char *file, struct error *err);

/* Each works on DIR/FILE. */
int open_in(const char *dir, const char *file, int flags, struct error *err);
/* The contents without the final newline, or NULL. */
char *read_value(const char *dir, const char *file, struct error *err);
json_t *read_json(const char *dir, const char *file, struct error *err);
/* The RFC 3339 time under `key`, in milliseconds since 1970, or 0. */
int64_t time_at(const json_t *object, const char *key);
int write_value(const char *dir, const char *file, struct span value, struct error *err);
/* Gives a control file one command. `result` may be NULL. After EINTR the command goes on. */
int control(const char *dir, const char *file, const char *command, struct buf *result,
            struct error *err);

/*
 * The same as open_in and control, where `held` is a descriptor of DIR or else -1. The kernel may
 * not cache the name of a sandbox or a run, so each use of a whole path costs two more requests.
 */
int open_at(int held, const char *dir, const char *file, int flags, struct error *err);
int control_at(int held, const char *dir, const char *file, const char *command, struct buf *result,
               struct error *err);
