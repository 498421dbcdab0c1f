/* Replacing the processes that the helper of an earlier release has left running. */
#pragma once

#include "common/base.h"

/*
 * Ends the supervisor of guest.dir if it lacks features of this build and nothing depends on it.
 * All that it stored is in its directory, from which the next supervisor takes it up.
 */
void end_older_supervisor(void);

/*
 * Ends the WebSocket server that holds `lock`, if it is older, since it would start supervisors of
 * its own kind. The connections that it has accepted go on.
 */
void end_older_server(int lock);
/* For the server that has just taken `lock`. */
void mark_server_version(int lock);
