/* The process behind a request. */
#pragma once

#include "fs/node.h"

/* FUSE names a thread; this gives its process. It is 0 for one in a pid namespace that we cannot
 * see. */
pid_t caller_process(fuse_req_t req);
