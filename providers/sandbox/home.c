#include "providers/sandbox/home.h"

#include "journal/state.h"
#include "providers/sandbox/records.h"

static char *current_home(const struct provider *provider, const struct sandbox *sandbox)
{
    return provider->is_open && provider->driver->home ? provider->driver->home(provider, sandbox)
                                                       : NULL;
}

void home_adopt(struct sandbox *sandbox)
{
    if (sandbox->home || !(sandbox->home = current_home(sandbox->provider, sandbox)))
        return;
    if (sandbox->is_recorded)
        sandbox_keep(sandbox);
}

int home_check(const struct sandbox *sandbox, struct error *err)
{
    const struct driver *driver = sandbox->provider->driver;
    /* Such a driver finds its sandboxes by the state directory's path. */
    if (driver->is_on_this_host && state_check_unmoved(err) < 0)
        return -1;
    if (sandbox->original_state)
        return error_set(err, EHOSTUNREACH,
                         "it belongs to the state directory %.200s, of which this one is a copy: "
                         "mount that one, or remove it and mount this one again",
                         sandbox->original_state);
    cleanup_free char *current = sandbox->home ? current_home(sandbox->provider, sandbox) : NULL;
    if (!current || streq(current, sandbox->home))
        return 0;
    return error_set(err, EHOSTUNREACH, "it is at %.160s, but the provider is now %.160s: %s",
                     sandbox->home, current, driver->home_advice ?: "change that back");
}

static void move_home(struct sandbox *sandbox)
{
    free(steal(&sandbox->home));
    home_adopt(sandbox);
}

bool home_can_be_probed(const struct sandbox *sandbox)
{
    return sandbox->provider->driver->has_unique_ids && sandbox->intent == INTENT_NONE &&
           !sandbox->original_state;
}

bool home_confirms(struct sandbox *sandbox, enum sandbox_state state)
{
    if (home_check(sandbox, &(struct error){ 0 }) == 0)
        return true;
    if (state == SB_GONE || !home_can_be_probed(sandbox))
        return false;
    move_home(sandbox);
    return true;
}

bool home_is_listed(struct sandbox *sandbox, const char *id)
{
    if (sandbox->original_state)
        return false;
    cleanup_free char *listed = sandbox->home ? current_home(sandbox->provider, NULL) : NULL;
    if (!listed || streq(listed, sandbox->home))
        return true;
    if (!sandbox->provider->driver->has_unique_ids || !id || !sandbox->id ||
        !streq(id, sandbox->id))
        return false;
    move_home(sandbox);
    return true;
}
