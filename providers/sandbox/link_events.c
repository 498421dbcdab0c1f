/* The sandbox's side of its link: what the link asks, and what follows from its reports. */
#include "providers/sandbox/link_events.h"

#include "common/gateway.h"
#include "common/projects.h"
#include "providers/link/owner.h"
#include "providers/sandbox/job.h"
#include "providers/sandbox/lifecycle.h"
#include "providers/sandbox/part.h"
#include "providers/sandbox/setup.h"

static bool is_being_made(const struct sandbox *sandbox)
{
    return sandbox->state == SB_CREATING;
}

static bool wants_link(const struct sandbox *sandbox)
{
    return sandbox->provider->is_open &&
           (sandbox->provider->driver->stays_linked || sandbox_is_busy(sandbox));
}

static bool is_in_use(const struct sandbox *sandbox)
{
    return sandbox->users || sandbox_is_busy(sandbox);
}

static uint64_t changed_at(const struct sandbox *sandbox)
{
    return sandbox->changed_at;
}

/* Anything that the create itself does not need would meet a project that is only half there. */
static bool must_wait(const struct sandbox *sandbox, const char *service)
{
    static const char *const of_create[] = { SERVICE_SETUP,  SERVICE_INDEX,   SERVICE_GATEWAY,
                                             SERVICE_ACCEPT, SERVICE_PROJECT, SERVICE_CHECKPOINTS };
    return is_being_made(sandbox) && word_index(service, of_create, ARRAY_LEN(of_create)) < 0;
}

static void on_dialled(void *context, struct job *job, const struct error *err)
{
    struct sandbox *sandbox = context;
    sandbox->dialling = NULL;
    if (err)
        link_attempt_failed(sandbox->link, err);
    else
        link_take_stream(sandbox->link, job->stream);
}

static void dial(struct sandbox *sandbox)
{
    sandbox->dialling = job_new(sandbox->provider, sandbox, on_dialled, sandbox);
    job_run(sandbox->dialling, sandbox->provider->driver->connect, "connection", 0);
}

static void stop_dialling(struct sandbox *sandbox)
{
    job_cancel(&sandbox->dialling);
}

static void can_open_channels(struct sandbox *sandbox)
{
    tell_parts(link_up, sandbox);
}

static void came_up(struct sandbox *sandbox)
{
    free(steal(&sandbox->unseen));
    if (sandbox->state == SB_STANDBY)
        sandbox_observe(sandbox, SB_RUNNING, NULL);
    sandbox_announce(sandbox);
}

/* If the sandbox has stopped or gone, the inspection will say so, which is more than "unreachable".
 */
static void attempt_failed(struct sandbox *sandbox, const struct error *why)
{
    bool may_be_down =
        sandbox->provider->driver->is_on_this_host || why->code == ENODEV || why->code == EHOSTDOWN;
    sandbox_inspect(sandbox, NULL);
    if (!may_be_down)
        sandbox_announce(sandbox);
}

static void went_silent(struct sandbox *sandbox)
{
    sandbox_inspect(sandbox, NULL);
    sandbox_announce(sandbox);
}

struct link *sandbox_new_link(struct sandbox *sandbox)
{
    static const struct link_events events = {
        .ref = sandbox_ref,
        .unref = sandbox_unref,
        .reach = lifecycle_reach,
        .is_being_made = is_being_made,
        .wants_link = wants_link,
        .is_in_use = is_in_use,
        .changed_at = changed_at,
        .must_wait = must_wait,
        .dial = dial,
        .stop_dialling = stop_dialling,
        .session_is_new = setup_open,
        .can_open_channels = can_open_channels,
        .came_up = came_up,
        .attempt_failed = attempt_failed,
        .went_silent = went_silent,
        .gave_up = sandbox_set_error,
        .trouble_changed = sandbox_announce,
    };
    return link_new(&(struct link_spec){
        .sandbox = sandbox,
        .events = &events,
        .name = sandbox->path,
        .idle_ms = sandbox->provider->idle_link_ms,
        .is_never_silent = sandbox->provider->driver->is_on_this_host,
    });
}
