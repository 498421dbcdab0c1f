#include "providers/sandbox/lease.h"

#include "providers/sandbox/expiry.h"
#include "providers/sandbox/job.h"
#include "providers/sandbox/part.h"

#define UNMOUNTED_LEASE_NS (24 * 3600 * INT64_C(1000000000))

enum {
    LOOKS_PER_LEASE = 8,
    LOOK_MOST_MS = 5000, /* timers stand still while a laptop sleeps, and an expiry does not */
};

static void look(struct timer *timer);

static void look_later(struct sandbox *sandbox)
{
    uint64_t ms = MIN(sandbox->provider->lease_ms / LOOKS_PER_LEASE, LOOK_MOST_MS);
    timer_start(&sandbox->lease.look, MAX(ms, 1), look);
}

static void on_renewed(void *context, struct job *job, const struct error *err)
{
    struct sandbox *sandbox = context;
    sandbox->lease.renewal = NULL;
    if (err)
        sandbox_set_error(sandbox, ERROR(err->code, "its expiry was not renewed: %s", err->text));
    else
        sandbox->lease.renewed_at = monotonic_ms();
    if (err && err->code == ENODEV)
        sandbox_inspect(sandbox, NULL);
    look_later(sandbox);
}

/* One that is only looked at, or that has been left, expires and is no longer billed. */
static bool is_wanted(const struct sandbox *sandbox)
{
    return sandbox->users || sandbox_is_busy(sandbox) || sandbox->transitions ||
           sandbox->lease.used_at > sandbox->lease.renewed_at;
}

static void look(struct timer *timer)
{
    struct sandbox *sandbox = container_of(timer, struct sandbox, lease.look);
    const struct driver *driver = sandbox->provider->driver;
    int64_t now = realtime_ns(), lease = (int64_t)sandbox->provider->lease_ms * 1000000;
    int64_t ttl_ends = sandbox_expires_at(sandbox);
    if (!sandbox->lease.expires_at || sandbox->lease.renewal)
        return;

    /* A ttl is the life that the user chose, so the sandbox is kept until then, and no longer. */
    int64_t until = ttl_ends ? MIN(now + lease, ttl_ends) : now + lease;
    bool is_due = sandbox->lease.expires_at < MIN(now + lease / 2, until) &&
                  sandbox->state == SB_RUNNING && (ttl_ends > now || is_wanted(sandbox));
    /* The end of the lease would break the link, and mending that would wake the sandbox again. */
    if (!is_due && !ttl_ends && sandbox->lease.expires_at < now + lease / 2)
        link_close_if_idle(sandbox->link, sandbox->provider->lease_ms / (2 * LOOKS_PER_LEASE));
    if (is_due) {
        sandbox->lease.renewal = job_new(sandbox->provider, sandbox, on_renewed, sandbox);
        sandbox->lease.renewal->until = until;
        job_run(sandbox->lease.renewal, driver->renew, "renewal", link_timeout_ms);
    } else if (sandbox->lease.expires_at > now) {
        look_later(sandbox);
    }
}

void lease_note(struct sandbox *sandbox, int64_t expires_at)
{
    sandbox->lease.expires_at = expires_at;
    if (sandbox->provider->driver->renew && sandbox->is_listed && !sandbox->lease.look.handle)
        look_later(sandbox);
}

void lease_check(struct sandbox *sandbox)
{
    sandbox->lease.used_at = monotonic_ms();
    if (sandbox->provider->driver->renew && sandbox->is_listed)
        timer_start(&sandbox->lease.look, 1, look);
}

static void on_last_renewal(void *op, struct job *job, const struct error *err)
{
    op_finish(op, err);
}

void lease_wind_down(struct sandbox *sandbox, struct op *op)
{
    const struct driver *driver = sandbox->provider->driver;
    if (!driver->expiry_ends_runs || sandbox->state != SB_RUNNING || !sandbox_is_busy(sandbox)) {
        op_finish(op, NULL);
        return;
    }
    struct job *job = job_new(sandbox->provider, sandbox, on_last_renewal, op);
    job->until = sandbox_expires_at(sandbox) ?: realtime_ns() + UNMOUNTED_LEASE_NS;
    job_run(job, driver->renew, "renewal", link_timeout_ms);
}

void lease_close(struct sandbox *sandbox)
{
    job_cancel(&sandbox->lease.renewal);
    timer_stop(&sandbox->lease.look);
}
