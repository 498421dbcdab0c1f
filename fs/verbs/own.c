/* A driver's own verbs: NAME/ctl/VERB for a sandbox, and /ctl/PROVIDER.VERB for the provider. */
#include "fs/verbs/verbs.h"

#include <utlist.h>

static int run_own_verb(struct command *command, struct error *err)
{
    const struct place *place = &command->place;
    if (place->sandbox)
        return give_order(command,
                          (struct order){ .own = place->own_verb, .words = &command->words });
    provider_run_verb(place->provider, place->own_verb, &command->words, &command->op);
    return 0;
}

typedef bool visit_fn(void *context, const char *name);

/* Gives the verb at which `visit` says to stop, and its provider. */
static const struct driver_verb *each_own_verb(const struct sandbox *sandbox,
                                               struct provider **owner, visit_fn *visit,
                                               void *context)
{
    DL_FOREACH (providers, *owner) {
        if (sandbox && sandbox->provider != *owner)
            continue;
        for (const struct driver_verb *verb = (*owner)->driver->verbs; verb && verb->name; verb++) {
            cleanup_free char *qualified = xasprintf("%s.%s", (*owner)->name, verb->name);
            if (verb->is_providers == !sandbox && visit(context, sandbox ? verb->name : qualified))
                return verb;
        }
    }
    return NULL;
}

static bool is_named(void *wanted, const char *name)
{
    return streq(wanted, name);
}

static const struct entry *find_own_verb(struct place *place, const char *name)
{
    static const struct entry row = { ORDER(run_own_verb, NULL, VERB_OWN) };
    place->own_verb = each_own_verb(place->sandbox, &place->provider, is_named, (void *)name);
    return place->own_verb ? &row : NULL;
}

static bool add_to_listing(void *listing, const char *name)
{
    listing_add(listing, name, S_IFREG);
    return false;
}

static void list_own_verbs(const struct place *place, struct listing *listing)
{
    each_own_verb(place->sandbox, &(struct provider *){ NULL }, add_to_listing, listing);
}

const struct changing_children own_verbs = { find_own_verb, list_own_verbs };

void render_own_verbs(const struct provider *provider, struct buf *out)
{
    for (const struct driver_verb *verb = provider->driver->verbs; verb && verb->name; verb++)
        if (!verb->is_providers && !provider_lacks(provider, verb->name))
            buf_printf(out, "%s\n", verb->name);
}
