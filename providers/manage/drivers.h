/* The list of drivers: those that are built in, and plug-ins on PATH. */
#pragma once

#include "providers/driver.h"

/* The driver called `name`, built in or a plug-in; NULL and an error if there is none. */
const struct driver *driver_find(const char *name, struct error *err);
/* Those that need no section: the ones that are always there and, with `detects`, the plug-ins and
 * those whose usual settings are present. */
void each_present_driver(bool detects, void (*visit)(const struct driver *driver));
/* Before any child is started: keeps each built-in driver's credentials from the others' children.
 */
void drivers_withhold_credentials(void);
