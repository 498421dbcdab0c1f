/* What the core's files share, and what fs/ asks of them. Drivers need none of it. */
#pragma once

#include "journal/journal.h"
#include "providers/link/link.h"

/* job.c */

typedef void job_end_fn(void *context, struct job *job, const struct error *err);
struct job *job_new(struct provider *provider, struct sandbox *sandbox, job_end_fn *end,
                    void *context);
/* `end` is never called before this returns, unless with a stream. A deadline of 0 is none. */
void job_run(struct job *job, job_fn *run, const char *what, uint64_t deadline_ms);
/* Empties *slot. `end` is not called. */
void job_cancel(struct job **slot);
void *job_context(struct job *job);

/* config.c: adds the providers of `file`, which may be NULL, and those that need no section. */
int config_load(const char *file, bool detects, struct error *err);

/* provider.c */

/* Splits PROVIDER/NAME. */
struct provider *provider_of_path(const char *path, const char **name, struct error *err);
void provider_set_error(struct provider *provider, const struct error *err);
void provider_run_verb(struct provider *provider, const struct driver_verb *verb,
                       const struct words *words, struct op *op);

/* options.c: options on their way to a sandbox. */

/* KEY=VALUE words for one of this provider's sandboxes. */
int sandbox_options_parse(const struct provider *provider, char *const *words,
                          struct options *options, struct error *err);
/* Refuses what the provider cannot enforce. */
int sandbox_options_check(struct provider *provider, const char *name,
                          const struct options *options, struct error *err);
int sandbox_options_check_changes(const struct sandbox *sandbox, const struct options *changes,
                                  struct error *err);
/* Those of `wanted` that the sandbox lacks; EEXIST if `set` could not change one. */
int sandbox_options_compare(const struct sandbox *sandbox, const struct options *wanted,
                            struct options *changes, struct error *err);
/* An object of the options that are not secret, or of those with `prefix` and without it. */
json_t *sandbox_options_json(const struct options *options, const char *prefix);

/* sandbox.c */

extern const char *const sandbox_state_names[SB_STATES];
/* Listed, and with the listing's reference. */
struct sandbox *sandbox_add(struct provider *provider, const char *name, const char *native_name,
                            enum sandbox_state state);
/* Drops it from the listing and from the records. Its journal stays. */
void sandbox_retire(struct sandbox *sandbox);
/* Its create failed, and whatever that left is gone. */
bool sandbox_was_never_made(const struct sandbox *sandbox);
/* Lets go of it in memory alone, as the daemon ends. */
void sandbox_unload(struct sandbox *sandbox);
void sandbox_enter(struct sandbox *sandbox, enum sandbox_state state, const char *reason);
/* Writes an event if the word in `status` has changed. */
void sandbox_announce(struct sandbox *sandbox);
/* Asks the provider for its state. `op` may be NULL. */
void sandbox_inspect(struct sandbox *sandbox, struct op *op);
/* Made at first need, so that listing a provider writes nothing. */
struct journal *sandbox_journal(struct sandbox *sandbox, struct error *err);
/* A step of its own. Takes the reference to `details`. */
void sandbox_event(struct sandbox *sandbox, const char *type, json_t *details);
/* Passes the outcome on to `op`, with the sandbox named in a failure. */
struct op *op_naming(struct sandbox *sandbox, struct op *op);
const char *sandbox_label(const struct sandbox *sandbox, const char *key);

/* records.c */

/* Below the state directory. The caller frees it. */
char *sandbox_record_dir(const struct provider *provider, const char *name);
void sandboxes_load(struct provider *provider);
/* sandbox_save, with a failure going to the `error` file. */
void sandbox_keep(struct sandbox *sandbox);
void report_damaged_record(const char *path, struct error *why);

/* link.c */

/* Connects, if the sandbox's runs or its driver want a link and there is none. */
void link_wake(struct sandbox *sandbox);
/* Closes the stream and every channel, and does not reconnect until it is needed. */
void link_close(struct sandbox *sandbox, const struct error *why);
void link_free(struct sandbox *sandbox);
/* A link with calls in flight is not idle, and is watched for silence. Gives their number. */
int link_count_call(struct sandbox *sandbox, int change);
/* If the link has not been up since a mark, nothing asked of it since then has been sent. */
uint64_t link_mark(const struct sandbox *sandbox);
bool link_was_up_since(const struct sandbox *sandbox, uint64_t mark);
/* Why the last attempt to reach the guest failed, or NULL. */
const struct error *link_trouble(const struct sandbox *sandbox);

/* call.c */

/* Beyond -o timeout: how long the guest may take over what it can do at once. */
#define ANSWER_GRACE_MS 15000

/* setup.c */

/* The call that opens a session. */
void setup_open(struct sandbox *sandbox, struct mux *mux);
/* Succeeds once the sandbox takes runs. With `env`, its "env." options replace the sandbox's. */
void setup_call(struct sandbox *sandbox, const struct options *env, struct op *op);

/* expiry.c */

/* When its ttl runs out, in nanoseconds since 1970; 0 for never. */
int64_t sandbox_expires_at(const struct sandbox *sandbox);
/* Acts on `ttl` and `idle`, now and when they are next due. */
void sandbox_check_expiry(struct sandbox *sandbox);

/* ensure.c */

/* Takes the options. */
void sandbox_ensure(struct provider *provider, const char *name, struct options *wanted,
                    bool replaces, struct op *op);
/* Each word is PROVIDER/NAME or label.KEY=VALUE. */
void sandboxes_destroy(const struct words *targets, struct op *op);

/* prune.c */

struct pruning {
    uint64_t older_than_ms;
    bool is_dry_run;
    bool is_routine; /* nobody asked: open no link and list no provider */
};

/* The report goes to op->result. */
void prune(struct pruning how, struct op *op);
int sandbox_forget(struct sandbox *sandbox, bool force, struct error *err);
void empty_trash_soon(void);

/* forward.c */

/* *local may be 0, and is then the port that was picked. */
int forward_add(struct sandbox *sandbox, uint16_t *local, uint16_t port, struct error *err);
int forward_remove(struct sandbox *sandbox, uint16_t local, struct error *err);
void forwards_render(const struct sandbox *sandbox, struct buf *out);
json_t *forwards_json(const struct sandbox *sandbox);
void forwards_load(struct sandbox *sandbox, const json_t *saved);
void forwards_close(struct sandbox *sandbox);

/* checkpoint.c */

void checkpoint_take(struct sandbox *sandbox, const char *name, struct op *op);
void checkpoint_restore(struct sandbox *sandbox, const char *name, struct op *op);
void checkpoint_drop(struct sandbox *sandbox, const char *name, struct op *op);
void checkpoint_changes(struct sandbox *sandbox, const char *name, struct op *op);
/* Brings sandbox->checkpoints up to date, since another mount may have changed them. */
void checkpoints_refresh(struct sandbox *sandbox, struct op *op);
bool checkpoint_exists(const struct sandbox *sandbox, const char *name);
