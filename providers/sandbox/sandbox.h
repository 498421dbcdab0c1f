/* A sandbox: what is known of it, and the record that keeps that across mounts. */
#pragma once

#include "providers/link/link.h"
#include "providers/sandbox/helper.h"
#include "providers/sandbox/provider.h"

#include <uthash.h>

struct sandbox {
    struct provider *provider;
    char *name;        /* as listed */
    char *native_name; /* as the provider has it; the same unless it had to be escaped */
    char *path;        /* PROVIDER/NAME */
    enum sandbox_state state;
    /* With its provider's defaults. Secret ones are here only until it has been created. */
    struct options options;
    char *workspace; /* its absolute path inside, once the helper has said */

    /* The driver keeps these, through driver.h. */
    char *id;
    json_t *memo;
    void *data;

    /* From the driver's last report; struct sandbox_report says what each means. */
    json_t *facts; /* all that `info` shows of it */
    char *default_workspace;
    uint64_t main_token;
    bool is_in_transit, can_restart, starts_only_helper;
    bool provider_enforces_ttl;

    /* What keeps it from being orphaned or ended too soon: see home.h, job.c and lease.h. */
    char *home;
    char *original_state;      /* the state directory that has it, if this one is a copy of that */
    bool is_create_sent;       /* and has had no answer */
    uint64_t may_appear_until; /* monotonic; set once a deletion has begun to watch for it */
    struct {
        int64_t expires_at;
        uint64_t used_at, renewed_at; /* monotonic */
        struct timer look;
        struct job *renewal;
    } lease;

    /* While it is being created: see template.h. */
    char *template_key, *template_notes;
    bool is_from_template;

    /* Each of these belongs to a part, and only that part looks inside it. */
    struct roster *roster;
    struct forward *forwards;
    struct sandbox_gateway *gateway;
    struct checkpoints *checkpoints;
    struct workspace *files;
    struct project *project;
    bool has_unsaved_work; /* the last stop or destroy of a project went on without saving it */

    /* The rest is this folder's own. */
    unsigned references, users;
    bool is_listed, is_recorded, is_journal_full;
    enum {
        INTENT_NONE,
        INTENT_CREATE,
        INTENT_DESTROY
    } intent;              /* recorded before it is acted on */
    const char *announced; /* the status in its last event */
    struct job *inspection;
    struct op *inspectors;
    struct error *unseen; /* why the last inspection failed; NULL if it did not */
    struct error reason;  /* for its state */
    struct error last_error;
    int64_t created_at, observed_at;
    uint64_t changed_at, used_at; /* monotonic */
    uint64_t seen_in;             /* the number of the last listing that had it */
    json_t *isolation;
    struct helper helper;
    struct journal *journal;
    struct link *link;
    struct job *dialling;
    struct transition *transitions; /* the verb under way, then those that wait for it */
    struct timer expiry, retry;
    uint64_t retry_ms;
    UT_hash_handle hh;
};

struct sandbox *sandbox_ref(struct sandbox *sandbox);
void sandbox_unref(struct sandbox *sandbox);

/* An open file or a forwarded connection: while there is one, the sandbox is not idle. */
void sandbox_use(struct sandbox *sandbox);
void sandbox_unuse(struct sandbox *sandbox);
/* A use that holds nothing open, such as the start or the end of a run. */
void sandbox_note_use(struct sandbox *sandbox);

/* The word in `status`. */
const char *sandbox_status(const struct sandbox *sandbox);
json_t *sandbox_info(const struct sandbox *sandbox);

extern const char *const sandbox_state_names[SB_STATES];
/* Whether the provider has it and it can be used, at once or after a start or a resume. */
static inline bool state_is_settled(enum sandbox_state state)
{
    return state == SB_RUNNING || state == SB_PAUSED || state == SB_STOPPED || state == SB_STANDBY;
}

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
/* Passes the outcome on to `op`, with the sandbox named in a failure. */
struct op *op_naming(struct sandbox *sandbox, struct op *op);
const char *sandbox_label(const struct sandbox *sandbox, const char *key);
