/*
 * A driver gives two things: a sandbox's lifecycle, and one byte stream to its guest. Files, runs,
 * journals, deadlines, records and the order of verbs are the core's.
 */
#pragma once

#include "common/json.h"
#include "common/options.h"
#include "providers/io/loop.h"
#include "providers/io/stream.h"

struct provider;
struct sandbox;

/* One call to a driver. The core runs one lifecycle job at a time for a sandbox. */
struct job {
    struct provider *provider;
    struct sandbox *sandbox;       /* NULL for a provider's own jobs */
    struct sandbox *source;        /* fork: what to copy */
    const char *name;              /* snapshot */
    const struct options *changes; /* set: sandbox->options has the old values until it succeeds */
    const struct words *words;     /* a driver's own verb */
    int signal;                    /* signal_main */

    struct stream *stream; /* connect: set just before job_done */
    struct buf result;     /* a driver's own verb: what its caller reads back */
    bool made_nothing;     /* a failed create or fork: certainly nothing is left to destroy */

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

/* A control file of the driver's own: NAME/ctl/VERB, or /ctl/PROVIDER.VERB for the provider. */
struct driver_verb {
    const char *name, *usage;
    bool is_providers;
    job_fn *run;
};

struct driver {
    const char *name;
    bool is_always_there;    /* mounted under its own name, whatever the configuration says */
    bool stays_linked;       /* a link costs nothing, so hold one to every running sandbox */
    bool is_on_this_host;    /* its stream cannot go silent, so an idle one needs no heartbeat */
    bool starts_only_helper; /* so one that died unseen may be started to fetch its spools */
    uint64_t idle_link_ms;   /* close a link that nothing has used for this long; 0 for never */

    /* The standard options that it enforces, of "image from command cpus memory pids disk network
     * profile volume", separated by spaces. The core refuses the others by name. */
    const char *enforces;
    const struct option_def *options;  /* its own sandbox options */
    const struct option_def *settings; /* keys of its configuration section */
    const struct driver_verb *verbs;   /* ends with an empty row */

    /* Whether its usual settings are present, so that it mounts with no configuration. */
    bool (*detect)(void);
    /* Reads provider->settings and sets provider->data. It must not block. */
    int (*open)(struct provider *provider, struct error *err);
    void (*close)(struct provider *provider);
    /* Refuses a name or options, before anything is recorded. */
    int (*check)(struct provider *provider, const char *name, const struct options *options,
                 struct error *err);
    /* Frees sandbox->data; the sandbox itself is not touched. */
    void (*release)(struct sandbox *sandbox);

    /* Calls provider_saw for every sandbox there is. NULL: only those on record exist. */
    job_fn *list;
    /* Calls sandbox_observe with what the provider says now, SB_GONE included. Wakes nothing. */
    job_fn *inspect;
    /* Makes a running sandbox, labelled with every "label." option. */
    job_fn *create;
    /* Gives a stream on which the guest will greet, putting the helper there first if need be.
     * It must not start a stopped sandbox. */
    job_fn *connect;
    /* Succeeds, or gives ENODEV, only once the provider confirms it gone. It is also called after
     * a create that was cut short at any point, when the name and owner label are all there is. */
    job_fn *destroy;

    /* Capabilities: NULL makes the core refuse the verb. Each ends when the provider confirms. */
    job_fn *stop, *start, *pause, *resume, *snapshot, *fork;
    /* Whether this server is known not to offer one of those verbs. It may be NULL. */
    bool (*lacks)(const struct provider *provider, const char *verb);
    /* NULL: labels, ttl and idle still change, in the record alone. */
    job_fn *set;

    /* For runs/main, where sandbox->main_token is set. follow_main has no deadline: it gives
     * main_output that process's whole log from the first byte, then main_ended. If it fails with
     * anything but ENODEV it is tried again. */
    job_fn *follow_main, *signal_main;
};

/* `stream` is STDOUT or STDERR. */
void main_output(struct job *job, int stream, struct span bytes);
/* `exit` is what the provider observed, or -1 for lost; `reason` may be NULL. job_done follows. */
void main_ended(struct job *job, int exit, const char *reason);
