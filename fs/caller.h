/* The process behind a request. */
#pragma once

#include "fs/node.h"

/* FUSE names a thread; this gives its process. It is 0 for one in a pid namespace that we cannot
 * see. */
pid_t caller_process(fuse_req_t req);
/* Whether that is its program's name. */
bool caller_is(fuse_req_t req, const char *program);
/* Whether it is git or tar, or a cp, mv or rsync whose destination is known to be outside the
 * mount. */
bool caller_copies_out(fuse_req_t req);
/* Whether it is git, and the user has put this URL or path on its command line. */
bool caller_is_git_given(fuse_req_t req, const char *url);
