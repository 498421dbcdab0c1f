/* Keeps the list of a provider's sandboxes true. */
#include "providers/sandbox/home.h"
#include "providers/sandbox/job.h"

#include <ctype.h>

enum {
    FRESH_MS = 1000,
    RELIST_MS = 30000,
    RETRY_MS = 2000,
    SHORT_WAIT_MS = 1000, /* for a provider that has just failed, or one sick sandbox */
    SANDBOXES_MAX = 100000,
};

/* Every byte outside a name's alphabet becomes %XX, and so does the first of a reserved name. */
static char *escape_name(const char *native)
{
    struct error unfit;
    if (check_name("sandbox", native, &unfit) == 0)
        return xstrdup(native);
    cleanup_buf struct buf name = { 0 };
    for (const char *at = native; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        if (isalnum(byte) || (at != native && strchr("._-", byte)))
            buf_putc(&name, *at);
        else
            buf_printf(&name, "%%%02X", byte);
    }
    if (name.len <= NAME_LIMIT && streq(buf_string(&name), native))
        return xasprintf("%%%02X%s", native[0], native + 1);
    return xstrdup(buf_string(&name));
}

/* A listing shows the past: what has happened here since it began counts for more. */
static bool is_overtaken(const struct provider *provider, const struct sandbox *sandbox,
                         const char *name)
{
    if (sandbox)
        return sandbox->transitions ||
               (provider->is_listing && sandbox->changed_at >= provider->listing_began);
    for (size_t i = 0; i < provider->destroyed.count; i++)
        if (streq(provider->destroyed.word[i], name))
            return true;
    return false;
}

struct sandbox *provider_saw(struct provider *provider, const char *native_name, const char *id)
{
    cleanup_free char *name = escape_name(native_name);
    struct sandbox *sandbox = sandbox_find(provider, name);
    if (sandbox && sandbox->state != SB_GONE && !home_is_listed(sandbox, id))
        return NULL;
    if (sandbox)
        sandbox->seen_in = provider->listing_number;
    if (is_overtaken(provider, sandbox, name))
        return NULL;
    /* Of a create that was cut short, only the driver's destroy can tell its own from a namesake.
     */
    if (sandbox && id && !sandbox->id && sandbox->intent != INTENT_NONE)
        return NULL;
    bool takes_over =
        sandbox && id && (sandbox->id ? !streq(sandbox->id, id) : sandbox_was_never_made(sandbox));
    if (takes_over) {
        sandbox_ref(sandbox);
        sandbox_enter(sandbox, SB_GONE, "another sandbox has taken its name");
        sandbox_retire(sandbox);
        sandbox_unref(steal(&sandbox));
    }
    if (!sandbox && (!*name || strlen(name) > NAME_MAX - 8 ||
                     HASH_COUNT(provider->sandboxes) >= SANDBOXES_MAX)) {
        provider_set_error(provider, ERROR(EREMOTEIO,
                                           "%s/%.80s is not listed: its name is too long, or "
                                           "there are over %d sandboxes",
                                           provider->name, name, SANDBOXES_MAX));
        return NULL;
    }
    if (!sandbox)
        sandbox = sandbox_add(provider, name, native_name, SB_RUNNING);
    sandbox->seen_in = provider->listing_number;
    if (!sandbox->id)
        set_string(&sandbox->id, id);
    home_adopt(sandbox);
    return sandbox;
}

static void begin_listing(struct provider *provider);

static void on_relist(struct timer *timer)
{
    begin_listing(container_of(timer, struct provider, relist));
}

static void release_listers(struct provider *provider)
{
    timer_stop(&provider->patience);
    op_finish_all(&provider->listers, provider->trouble.code ? &provider->trouble : NULL);
}

static void end_listing(struct provider *provider)
{
    provider->is_listing = false;
    provider->listed_at = monotonic_ms();
    words_free(&provider->destroyed);
    bool has_records = false;
    for (struct sandbox *sandbox = provider->sandboxes; sandbox; sandbox = sandbox->hh.next)
        has_records |= sandbox->is_recorded;
    if (provider->must_relist)
        timer_start(&provider->relist, 1, on_relist);
    else if (provider->driver->list && has_records)
        timer_start(&provider->relist, provider->trouble.code ? RETRY_MS : RELIST_MS, on_relist);
    release_listers(provider);
}

static void on_inspected(void *context, const struct error *err, struct span result)
{
    end_listing(context);
}

/* Asks after each sandbox that no listing and no link vouches for. */
static void inspect_unseen(struct provider *provider)
{
    struct gather *gather = gather_begin(op_then(on_inspected, provider));
    struct sandbox *sandbox, *next;
    HASH_ITER (hh, provider->sandboxes, sandbox, next) {
        bool is_vouched_for = sandbox->seen_in == provider->listing_number ||
                              (!provider->driver->list && link_is_up(sandbox->link));
        if (is_vouched_for || is_overtaken(provider, sandbox, sandbox->name) ||
            sandbox->state == SB_GONE)
            continue;
        if (sandbox->is_recorded)
            sandbox_inspect(sandbox, gather_part(gather));
        else
            sandbox_observe(sandbox, SB_GONE, "the provider no longer lists it");
    }
    gather_end(gather);
}

static void on_listed(void *context, struct job *job, const struct error *err)
{
    struct provider *provider = context;
    provider->listing = NULL;
    provider->trouble = err ? *err : (struct error){ 0 };
    if (err && err->code == ETIMEDOUT) /* nothing is in doubt but the provider's health */
        provider->trouble.code = EHOSTUNREACH;
    for (struct sandbox *sandbox = provider->sandboxes; sandbox; sandbox = sandbox->hh.next)
        sandbox_announce(sandbox);
    if (err) {
        provider_set_error(provider, err);
        end_listing(provider);
    } else {
        inspect_unseen(provider);
    }
}

static void begin_listing(struct provider *provider)
{
    if (provider->is_listing)
        return;
    timer_stop(&provider->relist);
    provider->is_listing = true;
    provider->must_relist = false;
    provider->listing_began = monotonic_ms();
    provider->listing_number++;
    if (provider->driver->list) {
        provider->listing = job_new(provider, NULL, on_listed, provider);
        job_run(provider->listing, provider->driver->list, "listing", link_timeout_ms);
    } else {
        inspect_unseen(provider);
    }
}

void provider_changed(struct provider *provider)
{
    provider->must_relist = true;
    provider->listed_at = 0;
    if (!provider->is_listing)
        timer_start(&provider->relist, 1, on_relist);
}

static void on_impatience(struct timer *timer)
{
    release_listers(container_of(timer, struct provider, patience));
}

void provider_refresh(struct provider *provider, struct op *op)
{
    bool is_fresh = provider->listed_at && monotonic_ms() - provider->listed_at < FRESH_MS;
    bool is_stuck = provider->is_listing && (provider->trouble.code || !provider->driver->list) &&
                    monotonic_ms() - provider->listing_began >= SHORT_WAIT_MS;
    if (is_fresh || is_stuck || !provider->is_open) {
        op_finish(op, provider->trouble.code ? &provider->trouble : NULL);
        return;
    }
    if (!provider->listers)
        timer_start(&provider->patience,
                    provider->trouble.code || !provider->driver->list
                        ? SHORT_WAIT_MS
                        : link_timeout_ms + SHORT_WAIT_MS,
                    on_impatience);
    op_wait(&provider->listers, op);
    begin_listing(provider);
}

void provider_stop_listing(struct provider *provider)
{
    release_listers(provider);
    timer_stop(&provider->relist);
}
