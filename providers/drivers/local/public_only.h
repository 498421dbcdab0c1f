/* Keeps network=outbound to public addresses. The sandbox has no capability with which to undo it.
 */
#pragma once

#include "common/error.h"

#include <ifaddrs.h>

#define OUTBOUND_DEVICE "tap0"

/* Both act on the network namespace of the caller. */

/* Makes the device for slirp4netns, and closes every other way. `own` has the host's addresses. */
int public_only_begin(const struct ifaddrs *own, struct error *err);
/* Removes the device. */
int public_only_end(struct error *err);
