/*
 * A provider lists sandboxes that sbxfs did not make, such as every container on the machine. To
 * read their files the helper must be put into them, which only a user who names one may cause. A
 * program that walks the tree goes wherever a listing leads, so the way in is left out of listings.
 */
#include "fs/crawlers.h"

#include "providers/link/link.h"

bool may_be_crawled(const struct place *place)
{
    const struct sandbox *sandbox = place->sandbox;
    /* The root has /proc and /sys, with files that block a reader or never end. */
    if (sandbox->workspace && streq(sandbox->workspace, "/"))
        return false;
    bool was_made_here = options_find(&sandbox->options, "label." OWNER_LABEL);
    return was_made_here || (sandbox->workspace && link_is_up(sandbox->link));
}
