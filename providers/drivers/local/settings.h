/* What a sandbox without an image sees of the host's /etc and /var. */
#pragma once

#include "providers/drivers/local/jail.h"

/* settings.c. `taken` has the paths at which the caller will put something else. */
int settings_show(struct jail *jail, struct words *taken, struct error *err);

/*
 * shipped.c: brings `copy` up to date with the files of /etc that are still as their packages
 * shipped them. Anyone can download those, so they hold no secret of this machine. It is a copy
 * so that a password which is written into one of them later stays outside.
 */
int shipped_settings_copy(const char *copy, struct error *err);
