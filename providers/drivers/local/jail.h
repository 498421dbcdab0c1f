/*
 * A jail is a command for bubblewrap, built in the child that will exec it. Under root, bubblewrap
 * runs as a user with no rights on the host, who could reach none of the files it is to mount: so
 * they are first put where it can, in a mount namespace that ends with it.
 */
#pragma once

#include "providers/drivers/local/box.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

struct jail {
    struct words argv;
    struct words staged; /* where bubblewrap finds each path of the host */
    int *trees;          /* under root, a detached mount of each */
    uid_t uid;
    const char *files; /* where bubblewrap finds the box's files */
};

/* The host's uid for a new sandbox: under root one that no account has, or else the daemon's. */
uid_t choose_user(void);
/* Gives a file to the user, if we are root. */
int give_to(uid_t uid, int dir, const char *path);

/* For root: what this process mounts from now on does not show on the host. */
int enter_own_mounts(struct error *err);

/* Starts it with its own users, mounts, processes, IPC and host name, as the owner of the box's
 * files. */
int jail_begin(struct jail *jail, const struct box *box, struct error *err);
/* After jail_begin; `version` is such as "0.7". */
bool bwrap_is_at_least(const char *version);
#define jail_add(jail, ...) jail_add_all(jail, (const char *const[]){ __VA_ARGS__, NULL })
void jail_add_all(struct jail *jail, const char *const *words);
/*
 * The path by which bubblewrap reaches the host's `path`, or NULL. With `as_owner`, what belongs to
 * the owner of `path` belongs to the jail's user there, if the file system can do that.
 */
const char *jail_reach(struct jail *jail, const char *path, bool as_owner, struct error *err);
/* Binds it at `inside`; `how` is "--bind" or "--ro-bind". */
int jail_bind(struct jail *jail, const char *how, const char *path, const char *inside,
              struct error *err);
/* Passes the bytes in a descriptor, and gives its number as pass_fd does, or NULL. */
const char *jail_data(struct span bytes, struct error *err);
/* The host's programs and libraries, read-only. */
void jail_show_programs(struct jail *jail);
/* Whether `path` is in one of the directories that jail_show_programs shows. */
bool is_among_programs(const char *path);
/* Changes to the jail's user. After this, jail_reach and jail_bind cannot be called. */
int jail_seal(struct jail *jail, struct error *err);
int jail_exec(struct jail *jail, struct error *err);
/* Adds the cure to an error that quotes bubblewrap, where one is known. */
int jail_explain(struct error *err);

/* apparmor.c */
bool apparmor_restricts_namespaces(void);
/* Replaces the error with the command that lifts the restriction for this program. Gives -1. */
int apparmor_explain(struct error *err);
