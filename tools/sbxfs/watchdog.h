/*
 * A daemon that is killed while a thread is inside an invalidation never finishes dying: that
 * thread waits for a client, which waits for the daemon. The watchdog aborts the connection,
 * freeing both.
 */
#pragma once

#include "common/error.h"

/* Call it on the thread that serves the mount. Gives the watchdog's process id. */
pid_t watchdog_start(const char *mountpoint, struct error *err);
void watchdog_stop(pid_t watchdog);
