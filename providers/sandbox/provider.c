/* The providers of a mount, from its start to its end. */
#include "providers/sandbox/job.h"
#include "providers/sandbox/lease.h"
#include "providers/sandbox/lifecycle.h"
#include "providers/sandbox/part.h"
#include "providers/sandbox/records.h"

#include <utlist.h>

enum {
    VERB_MS = 120000
};

struct provider *providers;
struct error mount_error;
uint64_t destroy_timeout_ms;

struct provider *provider_add(const char *name, const struct driver *driver)
{
    struct provider *provider = NEW(struct provider);
    provider->name = xstrdup(name);
    provider->driver = driver;
    provider->idle_link_ms = driver->idle_link_ms;
    provider->lease_ms = driver->lease_ms;
    DL_APPEND(providers, provider);
    return provider;
}

struct provider *provider_find(const char *name)
{
    struct provider *provider;
    DL_FOREACH (providers, provider)
        if (streq(provider->name, name))
            break;
    return provider;
}

struct provider *provider_of_path(const char *path, const char **name, struct error *err)
{
    const char *slash = strchr(path, '/');
    if (!slash) {
        error_format(err, EINVAL,
                     "'%.80s' lacks its provider: write PROVIDER/NAME, such as local/demo", path);
        return NULL;
    }
    cleanup_free char *wanted = xstrndup(path, (size_t)(slash - path));
    struct nearest nearest = { .typed = wanted };
    struct provider *provider;
    *name = slash + 1;
    DL_FOREACH (providers, provider) {
        if (streq(provider->name, wanted))
            return provider;
        nearest_offer(&nearest, provider->name);
    }
    error_format(err, EINVAL, "unknown provider '%.80s'; the nearest known is '%s'", wanted,
                 nearest.best);
    return NULL;
}

void provider_set_error(struct provider *provider, const struct error *err)
{
    mount_error = provider->last_error = *err;
}

const char *provider_state(const struct provider *provider)
{
    if (!provider->is_open)
        return "unusable";
    if (!provider->trouble.code)
        return "ready";
    return provider->trouble.code == EACCES ? "refused" : "unreachable";
}

static void on_verb_done(void *context, struct job *job, const struct error *err)
{
    struct op *op = context;
    buf_add_span(&op->result, buf_span(&job->result));
    op_finish(op, err);
}

void provider_run_verb(struct provider *provider, const struct driver_verb *verb,
                       const struct words *words, struct op *op)
{
    struct job *job = job_new(provider, NULL, on_verb_done, op);
    job->words = words;
    job_run(job, verb->run, verb->name, VERB_MS);
}

void providers_start(struct op *op)
{
    struct gather *gather = gather_begin(op);
    struct provider *provider;
    DL_FOREACH (providers, provider) {
        const struct driver *driver = provider->driver;
        provider->is_open = !driver->open || driver->open(provider, &provider->trouble) == 0;
        if (provider->is_open)
            provider->trouble.code = 0;
        sandboxes_load(provider);
        struct sandbox *sandbox, *next;
        HASH_ITER (hh, provider->sandboxes, sandbox, next)
            lifecycle_reconcile(sandbox);
        provider_refresh(provider, gather_part(gather));
    }
    gather_end(gather);
}

void providers_wind_down(struct op *op)
{
    struct gather *gather = gather_begin(op);
    struct provider *provider;
    DL_FOREACH (providers, provider) {
        struct sandbox *sandbox, *next;
        HASH_ITER (hh, provider->sandboxes, sandbox, next) {
            if (options_number(&sandbox->options, "auto-remove", false)) {
                lifecycle_order(sandbox, &(struct order){ VERB_DESTROY, .persists = true },
                                op_naming(sandbox, gather_part(gather)));
            } else {
                lease_wind_down(sandbox, op_naming(sandbox, gather_part(gather)));
                sandbox_flush(sandbox, op_naming(sandbox, gather_part(gather)));
            }
        }
    }
    gather_end(gather);
}

void providers_stop(void)
{
    struct provider *provider;
    DL_FOREACH (providers, provider) {
        bool was_open = provider->is_open;
        provider->is_open = false;
        error_format(&provider->trouble, EHOSTUNREACH, "sbxfs is being unmounted");
        job_cancel(&provider->listing);
        while (provider->sandboxes)
            sandbox_unload(provider->sandboxes);
        jobs_abandon(provider, &provider->trouble);
        provider_stop_listing(provider);
        if (was_open && provider->driver->close)
            provider->driver->close(provider);
    }
}
