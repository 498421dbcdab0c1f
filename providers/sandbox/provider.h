/* A provider is a driver with its settings: one directory at the top of the mount. */
#pragma once

#include "providers/driver.h"

struct provider {
    char *name;
    const struct driver *driver;
    struct options settings; /* the driver's `settings` keys of its section */
    struct options defaults; /* the sandbox options of its section */
    void *data;              /* the driver's */
    uint64_t idle_link_ms;   /* the driver's, unless its `open` sets another */
    uint64_t lease_ms;       /* likewise */
    uint64_t create_doubt_ms;

    /* The rest is the core's. */
    struct sandbox *sandboxes; /* by name */
    struct error trouble;      /* why it cannot be used or reached now */
    struct error last_error;
    bool is_open, is_listing, must_relist;
    struct job *listing;
    struct managed_job *jobs; /* all that are under way */
    uint64_t listed_at, listing_began, listing_number;
    struct words destroyed; /* since the listing under way began */
    struct op *listers;
    struct timer relist, patience;
    struct provider *prev, *next;
};

extern struct provider *providers;

/* The bound on draining a sandbox, and on deleting it: -o destroy-timeout. */
extern uint64_t destroy_timeout_ms;

/* The folder `secrets` beside the configuration file, once that is known. */
extern char *secrets_dir;

/* The last failure anywhere, for the `error` file at the top. */
extern struct error mount_error;

struct provider *provider_add(const char *name, const struct driver *driver);
struct provider *provider_find(const char *name);
/* Opens every driver and takes up the sandboxes on record. */
void providers_start(struct op *op);
/* At a clean unmount: destroys what is marked auto-remove. */
void providers_wind_down(struct op *op);
void providers_stop(void);

/* Finishes `op` once the listing is fresh, or is known not to be had. */
void provider_refresh(struct provider *provider, struct op *op);
/* Answers those who wait for a listing, and asks for no more. */
void provider_stop_listing(struct provider *provider);
/* "ready", "unreachable", "refused" or "unusable". */
const char *provider_state(const struct provider *provider);

/* Splits PROVIDER/NAME. */
struct provider *provider_of_path(const char *path, const char **name, struct error *err);
void provider_run_verb(struct provider *provider, const struct driver_verb *verb,
                       const struct words *words, struct op *op);
