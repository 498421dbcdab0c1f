/* All the extended attributes of an open file, as bytes that are equal when the attributes are. */
#pragma once

#include "common/buf.h"

/* Each gives 0, or -1 with errno set. */
int xattrs_read(int fd, struct buf *out);
/* Leaves it exactly these, but for those that only the system may set. */
int xattrs_write(int fd, struct span xattrs);
