/*
 * All that a driver sees of the core. A driver gives two things: a sandbox's lifecycle, and one
 * byte stream to its helper. Files, runs, journals, deadlines, records, the order of verbs and the
 * rules that keep a remote sandbox from being orphaned are the core's.
 */
#pragma once

#include "common/json.h"
#include "common/options.h"
#include "providers/io/loop.h"
#include "providers/io/stream.h"

struct provider;
struct sandbox;

/* Every sandbox that sbxfs makes has this label, with mount_owner() as its value. */
#define OWNER_LABEL "sbxfs.owner"

/* What profile=maximum allows. */
#define MAXIMUM_OPEN_FILES 1024
#define MAXIMUM_FILE_SIZE GIB
#define MAXIMUM_PROCESSES 100

enum sandbox_state {
    SB_CREATING,
    SB_RUNNING,
    SB_PAUSED,
    SB_STOPPED,
    SB_STANDBY,
    SB_DESTROYING,
    SB_UNCONFIRMED,
    SB_GONE,
    SB_FAILED,
    SB_STATES,
};

/* Jobs. */

/* One call to a driver. The core runs one lifecycle job at a time for a sandbox. */
struct job {
    struct provider *provider;
    struct sandbox *sandbox;       /* NULL for a provider's own jobs */
    struct sandbox *source;        /* fork: what to copy */
    const char *name;              /* snapshot */
    const struct options *changes; /* set: sandbox_options has the old values until it succeeds */
    const struct words *words;     /* a driver's own verb */
    int signal;                    /* signal_main */
    int64_t until;                 /* renew: the expiry to ask for, in nanoseconds since 1970 */
    /* create, where they may be NULL, and make_template: see that member of struct driver */
    const char *template_key, *template_notes;

    struct stream *stream; /* connect: set just before job_done */
    struct buf result;     /* a driver's own verb: what its caller reads back */
    bool made_nothing;     /* a failed create or fork: certainly nothing is left to destroy */
    bool used_template;    /* create: it has the files and the notes of that template */

    /*
     * The driver's own. If the deadline passes or the daemon stops first, `cancel` must drop the
     * work, kill its processes and forget the job: job_done must not follow.
     */
    void *data;
    void (*cancel)(struct job *job);
};

/*
 * Ends the job, with NULL for success; the core acts on it later in this turn of the loop. Codes:
 * EINVAL, EOPNOTSUPP, EACCES (credentials), EHOSTUNREACH, ENODEV (the provider says it is gone),
 * ETIMEDOUT (it may have happened), EDQUOT, EEXIST, or else EREMOTEIO.
 */
void job_done(struct job *job, const struct error *err);

typedef void job_fn(struct job *job);

/* The driver's table. */

/* The standard options that are a driver's work. The core refuses, by name, those that it lacks. */
enum standard_option {
    TAKES_IMAGE = 1 << 0,
    TAKES_FROM = 1 << 1,
    TAKES_COMMAND = 1 << 2,
    TAKES_CPUS = 1 << 3,
    TAKES_MEMORY = 1 << 4,
    TAKES_PIDS = 1 << 5,
    TAKES_DISK = 1 << 6,
    TAKES_NETWORK = 1 << 7,
    TAKES_PROFILE = 1 << 8,
    TAKES_VOLUME = 1 << 9,
};

/* The bit of the option with that key, or 0. */
unsigned standard_option_bit(const char *key);
/* Whether sbxfs itself has an option with that key, so that no driver can. */
bool is_reserved_option(const char *key);

/*
 * What a snapshot or a fork does to a running sandbox. For the last two the core refuses while a
 * run is live, drains it as for a stop, and starts it again afterwards.
 */
enum copying {
    COPY_LEAVES_IT_RUNNING,
    COPY_NEEDS_IT_STOPPED,
    COPY_STOPS_IT,
};

/* A control file of the driver's own: NAME/ctl/VERB, or /ctl/PROVIDER.VERB for the provider. */
struct driver_verb {
    const char *name, *usage;
    bool is_providers;
    job_fn *run;
    bool is_copy; /* so the driver's `copying` applies to it */
};

struct driver {
    const char *name;
    bool is_always_there;    /* mounted under its own name, whatever the configuration says */
    bool stays_linked;       /* a link costs nothing, so hold one to every running sandbox */
    bool is_on_this_host;    /* its stream cannot go silent, so an idle one needs no heartbeat */
    bool shares_loopback;    /* its sandboxes have no network namespace, so other users are there */
    bool enforces_ttl;       /* the provider does, counting from the created_at that it reports */
    bool has_unique_ids;     /* so a server that has a sandbox's id is its home, at any address */
    bool starts_only_helper; /* as in a report, for all of its sandboxes */
    uint64_t idle_link_ms;   /* close a link that nothing has used for this long; 0 for never */
    enum copying copying;
    bool forks_take_options; /* `fork` heeds the copy's options where they differ from its source's
                              */

    unsigned enforces;                 /* bits of enum standard_option */
    unsigned changes;                  /* those of them that `set` changes in place */
    const struct option_def *options;  /* its own sandbox options */
    const struct option_def *settings; /* keys of its configuration section */
    const struct driver_verb *verbs;   /* ends with an empty row */
    /* The variables that may hold its credentials, ending in NULL. env_text reads them as usual,
     * but no child of the daemon inherits them unless its child_spec names them. */
    const char *const *credential_variables;

    /* Whether its usual settings are present, so that it mounts with no configuration. */
    bool (*detect)(void);
    /* Reads provider_settings and calls provider_set_data. It must not block. */
    int (*open)(struct provider *provider, struct error *err);
    void (*close)(struct provider *provider);
    /* Refuses a name or options, before anything is recorded. */
    int (*check)(struct provider *provider, const char *name, const struct options *options,
                 struct error *err);
    /* Refuses a verb, such as "stop", for this sandbox, before the core has touched its runs. */
    int (*check_verb)(const struct sandbox *sandbox, const char *verb, struct error *err);
    /* For ctl/ensure: whether the sandbox has that option although the core cannot see it, as when
     * one image has two names. */
    bool (*has_option)(const struct sandbox *sandbox, const struct option_value *option);
    /* Frees sandbox_data; the sandbox itself is not touched. */
    void (*release)(struct sandbox *sandbox);

    /*
     * Names the server and account that a call about `sandbox` would reach now, or that a listing
     * would if that is NULL. The caller frees it. The core records each sandbox's home, and runs no
     * job for one whose home this no longer is, since another server's "not found" proves nothing.
     */
    char *(*home)(const struct provider *provider, const struct sandbox *sandbox);
    const char *home_advice; /* ends that refusal: "set url back" */
    const char
        *home_memo_key; /* where a record that has no home of its own keeps it, if anywhere */

    /* Calls provider_saw for every sandbox there is. NULL: only those on record exist. */
    job_fn *list;
    /* Calls sandbox_report with what the provider says now, SB_GONE included. Wakes nothing. */
    job_fn *inspect;
    /* Makes a running sandbox, labelled with every "label." option. */
    job_fn *create;
    /* Gives a stream on which the helper will greet, putting it there first if need be. It must not
     * start a stopped sandbox. */
    job_fn *connect;
    /* Succeeds only once the provider confirms it gone, and gives ENODEV if it was not there. It is
     * also called after a create that was cut short at any point, when the name and the owner label
     * are all there is. */
    job_fn *destroy;

    /* Capabilities: NULL makes the core refuse the verb. Each ends when the provider confirms. */
    job_fn *stop, *start, *pause, *resume, *snapshot, *fork;
    /* Whether this server is known not to offer one of those verbs. It may be NULL. */
    bool (*lacks)(const struct provider *provider, const char *verb);
    /* NULL: labels, ttl and idle still change, in the record alone. */
    job_fn *set;

    /*
     * A template is the workspace and checkpoints with which a sandbox started, kept for later
     * creates to share. make_template is the last job of a create, and is given a sandbox that
     * nobody has used. It may start that one again, or decline by doing nothing. The template is
     * named template_key, and keeps the regular files of the host's directory template_notes. A
     * create that finds the template puts those back in its own template_notes. A template must be
     * deleted with the last sandbox that needs it. Both members may be NULL.
     */
    bool (*suits_templates)(const struct sandbox *sandbox);
    job_fn *make_template;

    /*
     * For a provider that ends a sandbox at its reported expires_at unless asked for more time.
     * While the sandbox is used, the core keeps that at least half of `lease_ms` ahead. `renew`
     * asks for job->until, and reports what was granted.
     */
    job_fn *renew;
    uint64_t lease_ms;
    bool expiry_ends_runs; /* so an unmount asks for as long as can be had, if a run is live */

    /* For runs/main, where a report has a main_token. follow_main has no deadline: it gives
     * main_output that process's whole log from the first byte, then main_ended. If it fails with
     * anything but ENODEV it is tried again. */
    job_fn *follow_main, *signal_main;
};

/* `stream` is STDOUT or STDERR. */
void main_output(struct job *job, int stream, struct span bytes);
/* `exit` is what the provider observed, or -1 for lost; `reason` may be NULL. job_done follows. */
void main_ended(struct job *job, int exit, const char *reason);

/* What a driver tells the core. */

/* Those that are in force. 0 or NULL is none, or not known. */
struct limits {
    uint64_t millicpus, memory, pids, disk;
    const char *network, *profile;
    const json_t *others; /* an object of further ones, which are only shown */
};

/*
 * What the provider says of a sandbox. The core copies it. A pointer that is NULL, a time that is 0
 * and limits that are all empty leave what is known as it is. While a verb is under way, everything
 * but the state is taken.
 */
struct sandbox_report {
    enum sandbox_state state;
    const char *reason;
    bool is_passing;    /* the provider's word says too little to replace a state that is known */
    bool is_in_transit; /* `stopped`, but on its way up or down: a stop must still be confirmed */
    bool can_restart;   /* `failed`, but with its files, and `start` may bring it back */

    const char *image;
    int64_t created_at; /* in nanoseconds since 1970 */
    int64_t expires_at; /* likewise; here 0 means never */
    struct limits limits;
    const json_t *labels;
    const json_t *record; /* the provider's own, without secrets, for `info` */

    const char *default_workspace; /* if it is not the directory that the helper starts in */
    uint64_t main_token; /* not 0 if it has a process of its own; differs at each start of that */
    bool starts_only_helper; /* so one that died unseen may be started to fetch its runs' ends */
};

void sandbox_report(struct sandbox *sandbox, const struct sandbox_report *report);
/* A report without its state, from a job that has not asked for that. */
void sandbox_describe(struct sandbox *sandbox, const struct sandbox_report *report);
/* A report of the state alone; `reason` may be NULL. */
void sandbox_observe(struct sandbox *sandbox, enum sandbox_state state, const char *reason);
/* A line of progress for people, in journal/output. */
void sandbox_say(struct sandbox *sandbox, const char *format, ...) printf_like(2, 3);
/* Each puts the sentence in the `error` file of that level and those above it. */
void sandbox_set_error(struct sandbox *sandbox, const struct error *err);
void provider_set_error(struct provider *provider, const struct error *err);

/*
 * From `list` or an event stream: the provider has this sandbox. Gives it, made if it is new, for
 * sandbox_report. Gives NULL if there is nothing to tell the core: a verb is under way on it, the
 * report is older than what the core knows, or the sandbox of that name has another home.
 */
struct sandbox *provider_saw(struct provider *provider, const char *native_name, const char *id);
/* Something has changed there, so list again now. */
void provider_changed(struct provider *provider);

/*
 * Call the first just before sending what may make the sandbox, and the second when the provider
 * has answered; an id counts as an answer. If none comes, the core believes no ENODEV from
 * `destroy` until the provider's create_doubt_ms has passed, and calls it again. The first saves
 * the record.
 */
int sandbox_create_is_sent(struct sandbox *sandbox, struct error *err);
void sandbox_create_is_answered(struct sandbox *sandbox);

/* What a driver may ask of a sandbox. */

struct provider *sandbox_provider(const struct sandbox *sandbox);
const char *sandbox_name(const struct sandbox *sandbox);        /* as listed */
const char *sandbox_native_name(const struct sandbox *sandbox); /* as the provider has it */
const char *sandbox_path(const struct sandbox *sandbox);        /* PROVIDER/NAME */
enum sandbox_state sandbox_state(const struct sandbox *sandbox);
/* With its provider's defaults. Secret ones are there only until it has been created. */
const struct options *sandbox_options(const struct sandbox *sandbox);
/* Its absolute path inside, or NULL until the helper has said. */
const char *sandbox_workspace(const struct sandbox *sandbox);
int64_t sandbox_created_at(const struct sandbox *sandbox);
uint64_t sandbox_main_token(const struct sandbox *sandbox);
/* The `record` of the last report, or NULL. */
const json_t *sandbox_provider_record(const struct sandbox *sandbox);
/* False once the core has let go of it, after which `release` is not called again. */
bool sandbox_is_listed(const struct sandbox *sandbox);
bool sandbox_is_linked(const struct sandbox *sandbox);
/* In a destroy: whether it is a project whose work could not be saved on the host. */
bool sandbox_has_unsaved_work(const struct sandbox *sandbox);
/* If the last attempt to link failed, makes the next call try afresh and not get that failure. */
void sandbox_retry_link(struct sandbox *sandbox);

/* The provider's id for it, or NULL. */
const char *sandbox_id(const struct sandbox *sandbox);
void sandbox_set_id(struct sandbox *sandbox, const char *id);
/* An object of the driver's own. It is kept in the record, so it must hold no secret. */
json_t *sandbox_memo(const struct sandbox *sandbox);
/* Replaces its record, after a change to either of those. */
int sandbox_save(struct sandbox *sandbox, struct error *err);
void *sandbox_data(const struct sandbox *sandbox);
void sandbox_set_data(struct sandbox *sandbox, void *data);

/* What a driver may ask of its provider. */

const char *provider_name(const struct provider *provider);
const struct driver *provider_driver(const struct provider *provider);
/* The `settings` keys of its section, and the sandbox options there. */
const struct options *provider_settings(const struct provider *provider);
const struct options *provider_defaults(const struct provider *provider);
void *provider_data(const struct provider *provider);
void provider_set_data(struct provider *provider, void *data);
/* For `open`: in place of the driver's idle_link_ms. */
void provider_set_idle_link_ms(struct provider *provider, uint64_t ms);
/* For `open`: in place of the driver's lease_ms. */
void provider_set_lease_ms(struct provider *provider, uint64_t ms);
/* For `open`: how long after an unanswered create the sandbox may still appear. */
void provider_set_create_doubt_ms(struct provider *provider, uint64_t ms);
struct sandbox *sandbox_find(struct provider *provider, const char *name);

/*
 * Where a key may go. One that the provider's section gives goes to that section's URL. One from
 * the environment or a login belongs to the URL that came with it, or else to the service's usual
 * one, and may be sent to `url` only if that has the same scheme, host and port.
 */
bool key_may_go_to(const char *url, const char *url_of_key);
/* The section's `setting` if it has one, else `variable` if key_may_go_to allows that, else NULL.
 */
const char *provider_key(const struct provider *provider, const char *setting, const char *variable,
                         const char *url, const char *url_of_variable);

/* For a driver's `check`: refuses an `image` that `from` would override, unless it is a default. */
int check_image_beside_from(const struct provider *provider, const struct options *options,
                            struct error *err);

/* The state directory's id, and its absolute path. */
const char *mount_owner(void);
const char *mount_state_path(void);
/* Moves a tree of the state directory to its trash, from any process. It gives 0, or -1 with errno
 * set. The second function is for the daemon, which then deletes the tree in the background. */
int mount_discard(int dir, const char *path);
void mount_empty_trash(void);
/* The folder of the files of secrets, which may not exist. No sandbox may see it. */
const char *mount_secrets_path(void);
