/* An executable sbxfs-provider-NAME on PATH is a driver. docs/plugins.md has the protocol. */
#pragma once

#include "providers/driver.h"

/*
 * These turn the loop for up to 3 s while plug-ins describe themselves, so they are for start-up:
 * after any fork, and before anything else is on the loop.
 */

/* NULL if there is no such program. One that cannot describe itself is a driver that takes any
 * key, and whose `open` fails with the reason. */
const struct driver *plugin_find(const char *name);
/* Adds the NAME of each one on PATH. */
void plugin_names(struct words *names);
